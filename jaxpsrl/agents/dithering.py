"""Agents that explore, if at all, by acting at random. Formulas are for rewards on the unit scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import settle
from jaxpsrl.agents.base import Plan, number
from jaxpsrl.agents.bayesian import BayesianAgent, Belief
from jaxpsrl.agents.planning import soft_plan, steps_left
from jaxpsrl.planning.backup import Stage
from jaxpsrl.planning.choice import one_hot
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.planning.induction import solve_runs
from jaxpsrl.priors import Conjugate, Mixture
from jaxpsrl.priors.base import mean_runs
from jaxpsrl.random._stream import Stream

COLDEST = 1e-9
SEARCH_FROM, SEARCH_TO = 1e-6, 100.0  # temperatures; the second is for each step of the horizon
HALVINGS = 13


@dataclass(frozen=True, eq=False)
class Greedy(BayesianAgent):
    """Follows an optimal policy of the posterior-mean MDP, planned as if epsilon were 0.

    At each step, with probability `epsilon`, it picks uniformly among all actions instead.
    """

    epsilon: Any = number(0.0, 0, 1)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        best, actions = solve_runs(mean_runs(state.posterior), stream), state.task.actions
        greedy = one_hot(best.policy[:, :, None], jnp.arange(actions, dtype=jnp.int32)[:, None])
        return Plan((1 - self.epsilon) * greedy + self.epsilon / actions, best.value)


@dataclass(frozen=True, eq=False)
class SoftQLearning(BayesianAgent):
    """ "RL as inference": the soft Bellman equation of the posterior-mean MDP, at a fixed temperature.

    It ignores uncertainty, which makes it the foil of `KLearning` (O'Donoghue, Osband and Ionescu 2020).
    """

    temperature: Any = number(0.01, COLDEST)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        def backup(values: Array, _: Stage, rewards: Array, dynamics: Dynamics) -> Array:
            return rewards + dynamics.mean(values)

        return soft_plan(state.task, backup, state.mean_model(), state.staged, self.temperature)


@dataclass(frozen=True, eq=False)
class KLearning(BayesianAgent):
    """K-learning (O'Donoghue 2021): soft Q-learning with an uncertainty bonus, at the temperature τ that minimises V_0.

    The bonus is scale (v + (H - 1 - h)² / max(n, 1)) / 2τ. v is the reward noise's variance over max(n, 1), or the
    posterior variance of the mean reward if that is larger; a Bernoulli reward's noise has variance 1/4. With a mixture
    prior that bound is replaced by what it bounds, τ log E[exp((r + p . V) / τ)] less the mean.

    V_0 bounds the mean of V* from above at every τ. The agent plays at `temperature` times the τ of the tightest bound.
    """

    scale: Any = number(1.0)
    temperature: Any = number(1.0, COLDEST)

    accepts = (Conjugate, Mixture)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        plan_at = self._with_cumulant(state) if isinstance(state.posterior, Mixture) else self._with_bonus(state)
        coldest = jnp.full_like(state.task.reward_scale, math.log(SEARCH_FROM))
        reach = math.log(SEARCH_TO * state.task.horizon / SEARCH_FROM)
        best = _minimise(lambda log_tau: plan_at(settle(jnp.exp(log_tau))).value, coldest, reach)
        return plan_at(settle(self.temperature * jnp.exp(best)))

    def _with_bonus(self, state: Belief) -> Callable[[Array], Plan]:
        task, belief = state.task, state.posterior.rewards
        inverse = 1 / jnp.maximum(belief.visits, 1)
        noise = (0.5 if state.posterior.bernoulli else belief.expected().noise_std) / task.reward_scale
        variance = jnp.maximum(noise**2 * inverse, (belief.deviation() / task.reward_scale) ** 2)
        tables = *state.mean_model(), settle(variance), settle(inverse)

        def plan_at(tau: Array) -> Plan:
            weight = settle(self.scale / (2 * tau))

            def backup(values: Array, stage: Stage, r: Array, p: Dynamics, variance: Array, inverse: Array) -> Array:
                return r + p.mean(values) + weight * (variance + (steps_left(task, stage) - 1) ** 2 * inverse)

            return soft_plan(task, backup, tables, state.staged, tau)

        return plan_at

    def _with_cumulant(self, state: Belief) -> Callable[[Array], Plan]:
        members, log_weights = state.posterior.members, state.posterior.log_weights[:, None, None]
        tables = state.task.to_unit(members.rewards), members.transitions
        by_stage = tuple(x.swapaxes(0, 1) for x in tables) if state.staged else tables

        def plan_at(tau: Array) -> Plan:
            def backup(values: Array, _: Stage, rewards: Array, transitions: Array) -> Array:
                q = rewards + jax.vmap(lambda p: Dynamics.of(p).mean(values))(transitions)
                mean = (jnp.exp(log_weights) * q).sum(0)
                # Measured from the best member that is left, the slope by τ keeps its digits when τ is small.
                best = lax.stop_gradient(jnp.where(jnp.isneginf(log_weights), -jnp.inf, q).max(0))
                cumulant = best + tau * jax.nn.logsumexp(log_weights + (q - best) / tau, axis=0)
                return mean + self.scale * (cumulant - mean)

            return soft_plan(state.task, backup, by_stage, state.staged, tau)

        return plan_at


def _minimise(function: Callable[[Array], Array], low: Array, reach: float) -> Array:
    """Where each run's function stops falling, within `reach` above `low`, by bisection on its slope.

    Interpolating the last two slopes makes the result continuous in the function, so regret keeps its gradient.
    """

    def halve(carry: tuple[Array, Array, Array], step: Array) -> tuple[tuple[Array, Array, Array], None]:
        low, slope_below, slope_above = carry
        slope = settle(jax.jvp(function, (low + step,), (jnp.ones_like(low),))[1])
        falls = slope < 0
        return (low + falls * step, jnp.where(falls, slope, slope_below), jnp.where(falls, slope_above, slope)), None

    steps = jnp.array([reach / 2**i for i in range(1, HALVINGS + 1)], jnp.float32)
    (low, below, above), _ = lax.scan(halve, (low, -jnp.ones_like(low), jnp.ones_like(low)), steps)
    return low + steps[-1] * below / (below - above)
