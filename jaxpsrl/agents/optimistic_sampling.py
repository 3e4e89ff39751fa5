"""Optimism from several posterior draws, with the prior's mass on a pseudo-state that pays the most."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import fold, ranks, settle
from jaxpsrl._checks import SMALLEST
from jaxpsrl.agents.base import Plan, count, number
from jaxpsrl.agents.bayesian import BayesianAgent, Belief
from jaxpsrl.agents.planning import greedy_plan, steps_left
from jaxpsrl.planning.backup import Stage
from jaxpsrl.planning.choice import Ties
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.priors import Conjugate
from jaxpsrl.random._draws import dirichlet
from jaxpsrl.random._stream import Stream, split


@dataclass(frozen=True, eq=False)
class PseudoStateAgent(BayesianAgent):
    """A row's posterior is Dirichlet(counts, pseudo_count). Only the rewards follow `prior`."""

    samples: int = count(8)
    pseudo_count: Any = number(1.0, SMALLEST)

    accepts = (Conjugate,)

    @abstractmethod
    def summarise(self, draws: Array) -> Array:
        """Q (S, A, runs) from its draws, (samples, S, A, runs)."""

    def tables_per_plan(self) -> int:
        return self.samples

    def rows(self, state: Belief) -> Array:
        """The Dirichlet parameters of every row, with the pseudo-state last."""
        counts = state.posterior.transitions.counts.astype(jnp.float32)
        return jnp.concatenate([counts, jnp.full_like(counts[..., :1, :], self.pseudo_count)], -2)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        for_transitions, for_rewards, for_ties = split(stream, 3)
        posterior, task = state.posterior, state.task
        shape = self.samples, *posterior.sizes.pairs
        p, log_p = dirichlet(for_transitions, self.rows(state), (*shape, task.states + 1))
        drawn = posterior.rewards.sample(for_rewards, shape)
        rewards = task.to_unit(drawn.means)
        if state.staged:
            p, rewards = p.swapaxes(0, 1), rewards.swapaxes(0, 1)
        # The draws of one pair become so many actions, and the pseudo-state one more next state.
        dynamics = Dynamics.of(p.reshape(*p.shape[:-5], 1, -1, *p.shape[-2:]))

        def backup(values: Array, stage: Stage, rewards: Array, dynamics: Dynamics) -> Array:
            values = settle(jnp.concatenate([values, (steps_left(task, stage) - 1 - stage.level)[None]]))
            return self.summarise(settle(rewards + settle(dynamics.expect(values)).reshape(rewards.shape)))

        logits = None if drawn.logits is None else self.summarise(settle(drawn.logits))
        ties = Ties.of(for_ties, task.states, task.actions, logits)
        plan = greedy_plan(task, backup, (rewards, dynamics), state.staged, ties, cap=task.horizon)
        return plan.replace(draw=(log_p, drawn))


@dataclass(frozen=True, eq=False)
class OptimisticPSRL(PseudoStateAgent):
    """OPSRL (Tiapkin et al. 2022): each backup takes the best of `samples` draws of the pair. V is capped at H.

    TabulaRL's OptimisticPSRL is another agent: it solves each draw apart.
    """

    def summarise(self, draws: Array) -> Array:
        return fold(jnp.maximum, draws, 0)


@dataclass(frozen=True, eq=False)
class BayesUCBVI(PseudoStateAgent):
    """Bayes-UCBVI (Tiapkin et al. 2022): each backup takes a quantile of `samples` draws of the pair.

    That is the least draw with at least this share of the draws at or below it. V is capped at H.
    """

    samples: int = count(64)
    quantile: Any = number(0.85, 0, 1)

    def summarise(self, draws: Array) -> Array:
        # The margin keeps a product such as 0.6 x 5 from rounding up past a whole number.
        high_enough = settle(ranks(draws)) >= self.quantile * self.samples * (1 - 2.0**-22)
        return fold(jnp.minimum, settle(jnp.where(high_enough, draws, jnp.inf)), 0)
