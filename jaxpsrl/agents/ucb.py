"""Upper confidence bounds for bandits, the MDPs with one state and one step."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl import MDP, Trajectory, compiled
from jaxpsrl.agents import (
    Agent,
    Belief,
    Experience,
    Plan,
    Task,
    number,
    optional_prior,
    pull_best,
    require_bounded_rewards,
)
from jaxpsrl.priors import Beta, Conjugate, Normal, Prior

KL_STEPS = 18


@dataclass(frozen=True, eq=False)
class UCB1(Agent):
    """UCB1 (Auer, Cesa-Bianchi and Fischer 2002): each arm once, then the greatest r̂ + scale √(2 log t / n)."""

    scale: float = number(1.0)

    def init(self, task: Task) -> Experience:
        return Experience.of(task.require_bandit(self))

    def plan(self, seen: Experience, key: Array) -> Plan:
        bonus = self.scale * jnp.sqrt(2 * jnp.log(seen.time) / jnp.maximum(seen.visits, 1))
        return pull_best(seen.task, jnp.where(seen.visits > 0, seen.rewards + bonus, jnp.inf), key)

    def update(self, seen: Experience, trajectory: Trajectory) -> Experience:
        return seen.update(trajectory)


@dataclass(frozen=True, eq=False)
class KLUCB(Agent):
    """KL-UCB (Garivier and Cappé 2011): each arm once, then the greatest q with n kl(r̂, q) <= scale log t."""

    scale: float = number(1.0)

    def check(self, problem: MDP | Prior) -> None:
        require_bounded_rewards("KLUCB", problem)

    def init(self, task: Task) -> Experience:
        return Experience.of(task.require_bandit(self))

    @compiled
    def plan(self, seen: Experience, key: Array) -> Plan:
        p, budget = jnp.clip(seen.rewards, 0, 1), self.scale * jnp.log(seen.time) / jnp.maximum(seen.visits, 1)

        def refine(share: Array, step: Array) -> tuple[Array, None]:
            # q = p + trial (1 - p). Written in the step from p, the divergence keeps its digits at large n.
            trial = share + step
            kl = -p * jnp.log1p(trial * ((1 - p) / jnp.maximum(p, 1e-30))) - (1 - p) * jnp.log1p(-trial)
            return jnp.where(kl <= budget, trial, share), None

        share = lax.scan(refine, jnp.zeros_like(p), jnp.array([0.5**i for i in range(1, KL_STEPS + 1)], p.dtype))[0]
        return pull_best(seen.task, jnp.where(seen.visits > 0, p + (1 - p) * share, jnp.inf), key)

    def update(self, seen: Experience, trajectory: Trajectory) -> Experience:
        return seen.update(trajectory)


@dataclass(frozen=True, eq=False)
class BayesUCB(Agent):
    """Bayes-UCB (Kaufmann, Cappé and Garivier 2012): the greatest 1 - 1/t quantile of a Beta or Normal posterior."""

    prior: Prior | None = optional_prior()

    def init(self, task: Task) -> Belief:
        belief = Belief.of(task.require_bandit(self), self.prior).require(self, Conjugate)
        if not isinstance(belief.posterior.rewards, Beta | Normal):
            raise ValueError("BayesUCB needs Beta or Normal rewards in its prior, not Normal-Gamma or any others.")
        return belief

    def plan(self, belief: Belief, key: Array) -> Plan:
        task, rewards = belief.task, belief.posterior.rewards
        tail = 1 / jnp.maximum(belief.steps.astype(jnp.float32) + 1, 2)
        begun = belief.steps > 0  # the quantile 0 of the first round is the same for every arm
        if isinstance(rewards, Normal):
            return pull_best(task, jnp.where(begun, task.to_unit(rewards.upper_quantile(tail)), 0), key)
        logits = rewards.upper_logit(tail)  # the quantiles themselves round to 1
        policy = pull_best(task, jnp.where(begun, logits, 0), key).policy
        best = task.to_unit(jax.nn.sigmoid(task.setting.restricted(logits).max()))
        return Plan(policy, task.total_from_unit(jnp.where(begun, best, 0)))

    def update(self, belief: Belief, trajectory: Trajectory) -> Belief:
        return belief.update(trajectory)
