"""Agents that explore, if at all, by acting at random. Formulas are for rewards on the unit scale."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import settle
from jaxpsrl.agents.base import Plan, number
from jaxpsrl.agents.bayesian import BayesianAgent, Belief
from jaxpsrl.agents.planning import soft_plan, steps_left
from jaxpsrl.planning import solve
from jaxpsrl.planning.choice import one_hot
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.priors import Conjugate, Mixture
from jaxpsrl.priors.base import mean_runs
from jaxpsrl.random._stream import Stream

COLDEST = 1e-9


@dataclass(frozen=True, eq=False)
class Greedy(BayesianAgent):
    """Follows an optimal policy of the posterior-mean MDP, planned as if epsilon were 0.

    At each step, with probability `epsilon`, it picks uniformly among all actions instead.
    """

    epsilon: Any = number(0.0, 0, 1)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        best, actions = solve(mean_runs(state.posterior), stream), state.task.actions
        greedy = one_hot(best.policy[:, :, None], jnp.arange(actions, dtype=jnp.int32)[:, None])
        return Plan((1 - self.epsilon) * greedy + self.epsilon / actions, best.value)


@dataclass(frozen=True, eq=False)
class SoftQLearning(BayesianAgent):
    """ "RL as inference": the soft Bellman equation of the posterior-mean MDP, at a fixed temperature.

    It ignores uncertainty, which makes it the foil of `KLearning` (O'Donoghue, Osband and Ionescu 2020).
    """

    temperature: Any = number(0.01, COLDEST)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        def backup(values: Array, _: Array, rewards: Array, dynamics: Dynamics) -> Array:
            return rewards + dynamics.mean(values)

        return soft_plan(state.task, backup, state.mean_model(), state.staged, self.temperature)


@dataclass(frozen=True, eq=False)
class KLearning(BayesianAgent):
    """K-learning (O'Donoghue 2021): soft Q-learning with an uncertainty bonus and a falling temperature.

    In episode e, τ = temperature √((1 + H²) X A (1 + log e) / (4 H e log A)), where X is S, or SH if the belief is
    stage-dependent. The bonus is scale (1 + (H - 1 - h)²) / (2 τ max(n, 1)); the 1 is the reward noise's variance.
    With a mixture prior that bound is replaced by what it bounds, τ log E[exp((r + p . V) / τ)] less the mean.
    """

    scale: Any = number(1.0)
    temperature: Any = number(1.0, COLDEST)

    accepts = (Conjugate, Mixture)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        task, posterior = state.task, state.posterior
        horizon, pairs = task.horizon, math.prod(posterior.sizes.pairs)
        episode = (state.steps // horizon + 1).astype(jnp.float32)
        constant = (1 + horizon**2) * pairs / (4 * horizon * math.log(max(task.actions, 2)))
        tau = settle(self.temperature * jnp.sqrt(constant * (1 + jnp.log(episode)) / episode))

        def bounded(values: Array, stage: Array, rewards: Array, dynamics: Dynamics, bonus: Array) -> Array:
            return rewards + dynamics.mean(values) + bonus * (1 + (steps_left(task, stage) - 1) ** 2)

        def exact(values: Array, _: Array, rewards: Array, transitions: Array) -> Array:
            q = rewards + jax.vmap(lambda p: Dynamics.of(p).mean(values))(transitions)
            log_weights = posterior.log_weights[:, None, None]
            mean = (jnp.exp(log_weights) * q).sum(0)
            return mean + self.scale * tau * jax.nn.logsumexp(log_weights + (q - mean) / tau, axis=0)

        if isinstance(posterior, Mixture):
            tables = task.to_unit(posterior.members.rewards), posterior.members.transitions
            return soft_plan(task, exact, tuple(x.swapaxes(0, int(state.staged)) for x in tables), state.staged, tau)
        bonus = self.scale / (2 * tau * jnp.maximum(posterior.rewards.visits, 1))
        return soft_plan(task, bounded, (*state.mean_model(), bonus), state.staged, tau)
