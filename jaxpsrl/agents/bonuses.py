"""Optimism by a bonus in the backup. Formulas are for rewards on the unit scale."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import fold, settle
from jaxpsrl.agents.base import Plan, number
from jaxpsrl.agents.bayesian import BayesianAgent, Belief
from jaxpsrl.agents.counting import CountingAgent, Experience
from jaxpsrl.agents.planning import greedy_plan, steps_left
from jaxpsrl.planning.backup import Stage
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.priors import Conjugate
from jaxpsrl.random._stream import Stream

BONUSES = ("hoeffding", "bernstein")


@dataclass(frozen=True, eq=False)
class UCBVI(CountingAgent):
    """UCBVI (Azar, Osband and Munos 2017) with the practical bonuses of Tiapkin et al.

    Q_h = min(H - h, r̂ + p̂ . V + b), and H - h for an unvisited pair. The bonus is capped at H - h too.
    "hoeffding": b = scale (H - h) / 2√n. "bernstein": b = scale (√(Var V / n) + (H - h) / n).
    """

    bonus: str = "hoeffding"
    scale: Any = number(1.0)

    def __post_init__(self) -> None:
        if self.bonus not in BONUSES:
            raise ValueError(f"bonus must be one of {BONUSES}, not {self.bonus!r}.")
        super().__post_init__()

    def plan_runs(self, state: Experience, stream: Stream) -> Plan:
        def backup(
            values: Array, stage: Stage, rewards: Array, dynamics: Dynamics, inverse: Array, new: Array
        ) -> Array:
            most = steps_left(state.task, stage)
            future = settle(dynamics.mean(values))
            if self.bonus == "hoeffding":
                bonus = most * jnp.sqrt(inverse) / 2
            else:
                bonus = jnp.sqrt(dynamics.variance(values, future) * inverse) + most * inverse
            cap = most - stage.level
            return jnp.minimum(cap, rewards + future + jnp.minimum(most, self.scale * bonus) + new * (1 + abs(cap)))

        new = (state.visits == 0).astype(jnp.float32)
        tables = state.rewards, state.dynamics(), 1 / jnp.maximum(state.visits, 1), new
        return greedy_plan(state.task, backup, tables, state.task.sizes.stage_dependent, stream)


@dataclass(frozen=True, eq=False)
class BEB(BayesianAgent):
    """The Bayesian exploration bonus (Kolter and Ng 2009): the posterior-mean MDP, paying 2.5 scale / (1 + a₀) extra.

    a₀ is the total of the pair's Dirichlet parameters. The paper's proof needs 2H² in place of 2.5, which is the value
    in the code of Guez, Silver and Dayan (2012).
    """

    scale: Any = number(1.0)

    accepts = (Conjugate,)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        rewards, dynamics = state.mean_model()
        tables = rewards + 2.5 * self.scale / (1 + state.posterior.row_totals), dynamics
        return greedy_plan(state.task, lambda values, _, r, p: r + p.mean(values), tables, state.staged, stream)


@dataclass(frozen=True, eq=False)
class BOLT(BayesianAgent):
    """Bayesian optimistic local transitions (Araya, Thomas and Buffet 2012).

    It plans on the posterior mean after η = scale H imagined steps, each of which pays 1 and moves to the best next
    state. The paper takes rewards as known; if the prior does too, imagined ones change nothing.
    """

    scale: Any = number(1.0)

    accepts = (Conjugate,)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        def backup(values: Array, _: Stage, rewards: Array, dynamics: Dynamics, real_share: Array) -> Array:
            best = settle(fold(jnp.maximum, values, 0))
            return rewards + best + real_share * (dynamics.mean(values) - best)

        (rewards, dynamics), imagined = state.mean_model(), self.scale * state.task.horizon
        rewards += state.posterior.rewards.share_of(imagined) * (1 - rewards)
        totals = state.posterior.row_totals
        tables = rewards, dynamics, totals / (totals + imagined)
        return greedy_plan(state.task, backup, tables, state.staged, stream)
