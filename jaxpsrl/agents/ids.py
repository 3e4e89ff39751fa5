"""Information-directed sampling, for bandits."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl import Trajectory, compiled
from jaxpsrl.agents import Agent, Belief, Plan, Task, count, optional_prior
from jaxpsrl.priors import Prior


@dataclass(frozen=True, eq=False)
class IDS(Agent):
    """Information-directed sampling in its variance form (Russo and Van Roy 2018), from `samples` posterior draws.

    It plays the distribution over arms with the least (expected gap)² / (expected information), or greedily if no arm
    is informative. An arm's information is the variance of its posterior mean, given which arm is best.
    """

    prior: Prior | None = optional_prior()
    samples: int = count(1000, least=2)

    def init(self, task: Task) -> Belief:
        return Belief.of(task.require_bandit(self), self.prior)

    def draws(self, belief: Belief, key: Array) -> tuple[Array, Array]:
        """Joint draws of the arms' means on the unit scale, (samples, A), and numbers in their exact order."""
        mdps = jax.vmap(belief.sample)(jax.random.split(key, self.samples))
        means = belief.task.to_unit(mdps.rewards.reshape(self.samples, -1))
        return means, means if mdps.reward_logits is None else mdps.reward_logits.reshape(means.shape)

    @compiled
    def plan(self, belief: Belief, key: Array) -> Plan:
        draws, ranks = self.draws(belief, key)
        allowed = belief.task.allowed.reshape(-1)
        draws, ranks = jnp.where(allowed, draws, draws.min()), jnp.where(allowed, ranks, -jnp.inf)
        is_best = (ranks == ranks.max(1, keepdims=True)).astype(jnp.float32)
        is_best /= is_best.sum(1, keepdims=True)
        # Measured from the first draw, an arm that is known has exactly no information.
        shifted = draws - draws[0]
        gaps, mean, wins = (draws.max(1, keepdims=True) - draws).mean(0), shifted.mean(0), is_best.mean(0)
        joint = is_best.T @ (shifted - mean) / self.samples
        information = (joint**2 / jnp.maximum(wins, 1e-30)[:, None]).sum(0)
        policy = _least_ratio(gaps, information, allowed)
        return Plan(policy[None, None], belief.task.total_from_unit((policy * (draws[0] + mean)).sum()))

    def update(self, belief: Belief, trajectory: Trajectory) -> Belief:
        return belief.update(trajectory)


def _least_ratio(gaps: Array, information: Array, allowed: Array) -> Array:
    """The distribution over allowed arms with the least (π . gaps)² / (π . information). Two arms always suffice."""
    g_i, g_j, v_i, v_j = gaps[:, None], gaps[None], information[:, None], information[None]
    # Any finite guess does where a denominator is 0, because the pairs (i, i) cover both ends.
    share = jnp.clip(jnp.nan_to_num(g_j / (g_i - g_j) - 2 * v_j / (v_i - v_j)), 0, 1)
    gap, gain = g_j + share * (g_i - g_j), v_j + share * (v_i - v_j)
    ratio = jnp.where(information.max() > 0, jnp.where(gap > 0, gap**2 / gain, 0), gap)
    ratio = jnp.where(allowed[:, None] & allowed, ratio, jnp.inf)
    # Averaging over equally good pairs makes ties uniform.
    chosen = ((ratio == ratio.min()) & allowed[:, None] & allowed).astype(jnp.float32)
    policy = (chosen * share).sum(1) + (chosen * (1 - share)).sum(0)
    return policy / policy.sum()
