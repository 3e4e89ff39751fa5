"""Agents for bandits, the MDPs with one state and one step. `PSRL` is Thompson sampling there, and `Greedy` greedy."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import fold, settle
from jaxpsrl.agents.base import ChunkAgent, Plan, count, number, require_bounded_rewards
from jaxpsrl.agents.bayesian import BayesianAgent, Belief
from jaxpsrl.agents.counting import CountingAgent, Experience
from jaxpsrl.agents.planning import greedy_plan
from jaxpsrl.agents.task import Task
from jaxpsrl.mdp import MDP
from jaxpsrl.priors import Conjugate, Prior
from jaxpsrl.priors.base import sample_runs
from jaxpsrl.priors.rewards import Beta, NormalGamma
from jaxpsrl.random._functions import log1p
from jaxpsrl.random._stream import Stream

KL_STEPS = 18
UNTRIED = 1e30


class BanditAgent(ChunkAgent):
    def init(self, task: Task) -> Any:
        if (task.states, task.horizon) != (1, 1):
            raise ValueError(f"{type(self).__name__} plays bandits, with 1 state and horizon 1, not {task.sizes}.")
        return super().init(task)  # type: ignore[safe-super]


@dataclass(frozen=True, eq=False)
class UCB1(BanditAgent, CountingAgent):
    """UCB1 (Auer, Cesa-Bianchi and Fischer 2002): each arm once, then the greatest r̂ + scale √(2 log t / n)."""

    scale: Any = number(1.0)

    def plan_runs(self, state: Experience, stream: Stream) -> Plan:
        bonus = self.scale * jnp.sqrt(2 * settle(jnp.log(state.time)) / jnp.maximum(state.visits, 1))
        return _untried_first(state, state.rewards + bonus, stream)


@dataclass(frozen=True, eq=False)
class KLUCB(BanditAgent, CountingAgent):
    """KL-UCB (Garivier and Cappé 2011): each arm once, then the greatest q with n kl(r̂, q) <= scale log t."""

    scale: Any = number(1.0)

    def check(self, problem: MDP | Prior) -> None:
        require_bounded_rewards("KLUCB", problem)

    def plan_runs(self, state: Experience, stream: Stream) -> Plan:
        p = settle(jnp.clip(state.rewards, 0, 1))
        budget = self.scale * settle(jnp.log(state.time)) / jnp.maximum(state.visits, 1)

        def refine(i: Array, share: Array) -> Array:
            # q = p + trial (1 - p). Written in the step from p, the divergence keeps its digits at large n.
            trial = settle(share + jnp.exp2(-1.0 - i))
            kl = -p * log1p(trial * (1 - p) / jnp.maximum(p, 1e-30)) - (1 - p) * log1p(-trial)
            return jnp.where(kl <= budget, trial, share)

        return _untried_first(state, p + (1 - p) * lax.fori_loop(0, KL_STEPS, refine, jnp.zeros_like(p)), stream)


@dataclass(frozen=True, eq=False)
class BayesUCB(BanditAgent, BayesianAgent):
    """Bayes-UCB (Kaufmann, Cappé and Garivier 2012): the greatest 1 - 1/t quantile of a Beta or Normal posterior."""

    accepts = (Conjugate,)

    def init(self, task: Task) -> Belief:
        state = super().init(task)
        if isinstance(state.posterior.rewards, NormalGamma):
            raise ValueError("BayesUCB needs Beta or Normal rewards in its prior, not Normal-Gamma.")
        return state

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        task, rewards = state.task, state.posterior.rewards
        tail, begun = 1 / jnp.maximum(state.steps.astype(jnp.float32) + 1, 2), state.steps > 0
        # The quantile 0 of the first round is the same for every arm.
        if not isinstance(rewards, Beta):
            return pull_best(task, jnp.where(begun, task.to_unit(rewards.upper_quantile(tail)), 0), stream)
        logits = settle(rewards.upper_logit(tail))  # the quantiles themselves round to 1
        quantile = jax.nn.sigmoid(fold(jnp.maximum, logits.reshape(task.actions, -1), 0))
        plan = pull_best(task, jnp.where(begun, logits, 0), stream)
        return plan.replace(value=jnp.where(begun, quantile, task.reward_range[0]))


@dataclass(frozen=True, eq=False)
class IDS(BanditAgent, BayesianAgent):
    """Information-directed sampling in its variance form (Russo and Van Roy 2018), from `samples` posterior draws.

    It plays the distribution over arms with the least (expected gap)² / (expected information), or greedily if no arm
    is informative. An arm's information is the variance of its posterior mean, given which arm is best.
    """

    samples: int = count(1000, least=2)

    def tables_per_plan(self) -> int:
        return self.samples

    def draws(self, state: Belief, stream: Stream) -> tuple[Array, Array]:
        """Joint draws of the arms' means on the unit scale, (samples, A, runs), and numbers in their exact order."""

        def draw(number: Array) -> tuple[Array, Array | None]:
            mdp = sample_runs(state.posterior, stream.child(number))
            return mdp.rewards[0], None if mdp.reward_logits is None else mdp.reward_logits[0]

        means, logits = jax.vmap(draw)(jnp.arange(self.samples, dtype=jnp.int32))
        means = settle(state.task.to_unit(means))
        return means, means if logits is None else settle(logits)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        draws, ranks = self.draws(state, stream)
        best = settle(fold(jnp.maximum, draws, 1))[:, None]
        is_best = (ranks == settle(fold(jnp.maximum, ranks, 1))[:, None]).astype(jnp.float32)
        is_best = settle(is_best / settle(fold(jnp.add, is_best, 1))[:, None])
        # Measured from the first draw, an arm that is known has exactly no information.
        shifted = settle(draws - draws[0])
        gaps, mean, wins = (settle(fold(jnp.add, x, 0) / self.samples) for x in (best - draws, shifted, is_best))
        joint = jnp.einsum("mbr,mar->bar", is_best, shifted - mean, precision="highest") / self.samples
        information = fold(jnp.add, joint**2 / jnp.maximum(wins, 1e-30)[:, None], 0)
        policy = _least_ratio(gaps, settle(information))
        value = fold(jnp.add, policy * (draws[0] + mean), 0)
        return Plan(policy[None, None], state.task.total_from_unit(value))


def _least_ratio(gaps: Array, information: Array) -> Array:
    """The distribution (A, runs) with the least (π . gaps)² / (π . information). Two arms always suffice."""
    (g_i, g_j), (v_i, v_j) = ((x[:, None], x[None]) for x in (gaps, information))
    # Any finite guess does where a denominator is 0, because the pairs (i, i) cover both ends.
    share = jnp.clip(jnp.nan_to_num(g_j / (g_i - g_j) - 2 * v_j / (v_i - v_j)), 0, 1)
    gap, gain = g_j + share * (g_i - g_j), v_j + share * (v_i - v_j)
    ratio = jnp.where(gap > 0, gap**2 / gain, 0)
    ratio = settle(jnp.where(fold(jnp.maximum, information, 0) > 0, ratio, gap))
    # Averaging over equally good pairs makes ties uniform.
    chosen = settle((ratio == settle(fold(jnp.minimum, fold(jnp.minimum, ratio, 0), 0))).astype(jnp.float32))
    policy = settle(fold(jnp.add, chosen * share, 1) + fold(jnp.add, chosen * (1 - share), 0))
    return policy / fold(jnp.add, policy, 0)


def pull_best(task: Task, index: Array, stream: Stream) -> Plan:
    return greedy_plan(task, lambda _, __, index: index, (index.reshape(1, task.actions, -1),), False, stream)


def _untried_first(state: Experience, index: Array, stream: Stream) -> Plan:
    plan = pull_best(state.task, jnp.where(state.visits > 0, index, UNTRIED), stream)
    tried = fold(jnp.minimum, state.visits.reshape(state.task.actions, -1), 0) > 0
    return plan.replace(value=jnp.where(tried, plan.value, jnp.inf))
