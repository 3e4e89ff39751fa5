"""Playing a bandit by Gittins indices."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import MDP, Trajectory
from jaxpsrl.adaptive import MOST_DISCOUNT, gittins_bonus
from jaxpsrl.agents import Agent, Belief, Plan, Task, number, optional_prior, pull_best
from jaxpsrl.priors import Beta, Prior

EXACT_COUNTS = 24
FINE_RATIO, FINE_UNTIL = 1.15, 500
COARSE_RATIO = 4.0  # with so many counts the bonus is small, and close to a power of them


class IndexTable(NamedTuple):
    """Gittins bonuses in units of the posterior's deviation, on a grid of Beta parameters."""

    log_alphas: Array
    log_betas: Array
    log_bonuses: Array


@dataclass(frozen=True, eq=False)
class Gittins(Agent):
    """Pulls the arm with the greatest Gittins index (Gittins 1979), under a Beta prior.

    That is Bayes-optimal for an infinite discounted run, not for a finite one. Indices are interpolated in a table.
    """

    prior: Prior | None = optional_prior()
    discount: float = number(0.99, 0, MOST_DISCOUNT)
    table: IndexTable | None = field(default_factory=lambda: None, init=False, repr=False)

    def prepare(self, problem: MDP | Prior, episodes: int) -> Gittins:
        rewards = getattr(Task.of(problem, episodes).belief(self.prior), "rewards", None)
        if not isinstance(rewards, Beta):
            raise ValueError("Gittins needs a Beta prior: a Bernoulli bandit, or prior=jp.priors.beta_bernoulli(arms).")
        alphas, betas = (_axis(np.asarray(x)) for x in rewards.posterior)
        alpha, beta = np.meshgrid(alphas, betas, indexing="ij")
        deviation = np.sqrt(alpha * beta / (alpha + beta + 1)) / (alpha + beta)
        bonuses = np.maximum(gittins_bonus(alpha, beta, self.discount) / deviation, 1e-30)
        return self.replace(table=IndexTable(*(jnp.float32(np.log(x)) for x in (alphas, betas, bonuses))))

    def init(self, task: Task) -> Belief:
        if self.table is None:
            raise ValueError("To step Gittins by hand, use agent.prepare(problem, episodes).")
        return Belief.of(task.require_bandit(self), self.prior)

    def plan(self, belief: Belief, key: Array) -> Plan:
        assert self.table is not None
        rewards, (log_alphas, log_betas, log_bonuses) = belief.posterior.rewards, self.table
        place = [
            jnp.interp(jnp.log(x), axis, jnp.arange(len(axis), dtype=jnp.float32))
            for x, axis in zip(rewards.posterior, (log_alphas, log_betas), strict=True)
        ]
        bonus = jnp.exp(jax.scipy.ndimage.map_coordinates(log_bonuses, place, order=1, mode="nearest"))
        return pull_best(belief.task, belief.task.to_unit(rewards.expected().means + bonus * rewards.deviation()), key)

    def update(self, belief: Belief, trajectory: Trajectory) -> Belief:
        return belief.update(trajectory)


def _axis(start: np.ndarray) -> np.ndarray:
    """Beta parameters for arms with these priors: the least one's first counts, and then ever wider steps."""
    least, most = float(start.min()), float(start.max())
    counts = least + np.arange(EXACT_COUNTS)
    first = counts[-1] if least == most else least
    fine = first * FINE_RATIO ** np.arange(1, np.log(FINE_UNTIL / first) / np.log(FINE_RATIO))
    last = fine.max(initial=first)
    coarse = last * COARSE_RATIO ** np.arange(1, 1 + np.log((most + 2**31) / last) / np.log(COARSE_RATIO))
    return np.exp(np.unique(np.float32(np.log(np.concatenate([counts, fine, coarse])))).astype(float))
