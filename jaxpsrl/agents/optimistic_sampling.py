"""Optimism from several posterior draws, with the prior's mass on a pseudo-state that pays the most."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl import Trajectory, random
from jaxpsrl.agents import Agent, Belief, Plan, Stage, Task, count, greedy_plan, number, optional_prior
from jaxpsrl.priors import Conjugate, Prior

SMALLEST = 1e-30


@dataclass(frozen=True, eq=False)
class OptimisticPSRL(Agent):
    """OPSRL (Tiapkin et al. 2022): each backup takes the best of `samples` draws of the pair. V is capped at H.

    A row's posterior is Dirichlet(counts, pseudo_count), and only the rewards follow `prior`.
    TabulaRL's OptimisticPSRL is another agent: it solves each draw apart.
    """

    prior: Prior | None = optional_prior()
    samples: int = count(8)
    pseudo_count: float = number(1.0, SMALLEST)

    def init(self, task: Task) -> Belief:
        return Belief.of(task, self.prior).require(self, Conjugate)

    def plan(self, belief: Belief, key: Array) -> Plan:
        return _plan_on_draws(belief, key, self.samples, self.pseudo_count, lambda draws: draws.max(0))

    def update(self, belief: Belief, trajectory: Trajectory) -> Belief:
        return belief.update(trajectory)


@dataclass(frozen=True, eq=False)
class BayesUCBVI(Agent):
    """Bayes-UCBVI (Tiapkin et al. 2022): each backup takes a quantile of `OptimisticPSRL`'s draws of the pair.

    That is the least draw with at least this share of the draws at or below it. V is capped at H.
    """

    prior: Prior | None = optional_prior()
    samples: int = count(64)
    pseudo_count: float = number(1.0, SMALLEST)
    quantile: float = number(0.85, 0, 1)

    def init(self, task: Task) -> Belief:
        return Belief.of(task, self.prior).require(self, Conjugate)

    def plan(self, belief: Belief, key: Array) -> Plan:
        return _plan_on_draws(belief, key, self.samples, self.pseudo_count, self.summarise)

    def summarise(self, draws: Array) -> Array:
        at_or_below = (draws[:, None] <= draws).sum(0, dtype=jnp.float32)
        # The margin keeps a product such as 0.6 x 5 from rounding up past a whole number.
        return jnp.where(at_or_below >= self.quantile * self.samples * (1 - 2.0**-22), draws, jnp.inf).min(0)

    def update(self, belief: Belief, trajectory: Trajectory) -> Belief:
        return belief.update(trajectory)


def _plan_on_draws(
    belief: Belief, key: Array, samples: int, pseudo_count: float, summarise: Callable[[Array], Array]
) -> Plan:
    """`summarise` makes Q (S, A) from its draws (samples, S, A)."""
    for_transitions, for_rewards, for_ties = jax.random.split(key, 3)
    task, posterior = belief.task, belief.posterior
    counts = posterior.transitions.counts.astype(jnp.float32)
    alpha = jnp.concatenate([counts, jnp.full_like(counts[..., :1], pseudo_count)], -1)
    transitions = random.dirichlet(for_transitions, alpha, (samples, *posterior.sizes.pairs))
    drawn = jax.vmap(posterior.rewards.sample)(jax.random.split(for_rewards, samples))
    # Any axis of stages comes before that of the draws.
    rewards, transitions = jnp.moveaxis(task.to_unit(drawn.means), 0, -3), jnp.moveaxis(transitions, 0, -4)

    def backup(values: Array, stage: Stage) -> Array:
        r, p = belief.at(stage, rewards, transitions)
        return summarise(r + p @ jnp.append(values, stage.ceiling - 1))

    logits = None if drawn.logits is None else summarise(drawn.logits)
    return greedy_plan(task, backup, for_ties, cap=task.greatest_value, logits=logits)
