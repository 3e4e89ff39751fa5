"""Agents that explore by planning on a random model. Formulas are for rewards on the unit scale."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import fold, settle
from jaxpsrl.agents.base import Plan, number
from jaxpsrl.agents.bayesian import BayesianAgent, Belief
from jaxpsrl.agents.counting import CountingAgent, Experience
from jaxpsrl.agents.planning import greedy_plan, steps_left
from jaxpsrl.planning import solve
from jaxpsrl.planning.backup import at_stage
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.priors import Conjugate
from jaxpsrl.priors.base import sample_runs
from jaxpsrl.random._draws import normal
from jaxpsrl.random._stream import Stream, split


@dataclass(frozen=True, eq=False)
class PSRL(BayesianAgent):
    """Posterior sampling (Osband and Van Roy 2017, Algorithm 2); on a bandit, Thompson sampling.

    Before each episode it draws one MDP from its posterior, and follows an optimal policy of that MDP.
    TabulaRL's PSRL drops the last transition of each episode, so its regret differs from this one's.
    """

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        for_mdp, for_ties = split(stream)
        best = solve(sample_runs(state.posterior, for_mdp), for_ties)
        return Plan(best.policy, best.value)


@dataclass(frozen=True, eq=False)
class GaussianPSRL(BayesianAgent):
    """Gaussian PSRL (Osband and Van Roy 2017) in TabulaRL's form: the posterior-mean MDP with noisy rewards.

    The noise is scale (σ z₁ + (H - 1 - h) z₂ / √a₀), where σ is the posterior deviation of the mean reward, a₀ is the
    total of the pair's Dirichlet parameters, and z₁ and z₂ are drawn once for each pair and episode.
    """

    scale: Any = number(1.0)

    accepts = (Conjugate,)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        def backup(values: Array, stage: Array, rewards: Array, dynamics: Dynamics, slope: Array) -> Array:
            return rewards + dynamics.mean(values) + (steps_left(state.task, stage) - 1) * slope

        for_noise, for_ties = split(stream)
        posterior, (rewards, dynamics) = state.posterior, state.mean_model()
        z = self.scale * normal(for_noise, (2, *posterior.sizes.pairs))
        rewards += z[0] * posterior.rewards.deviation() / state.task.reward_scale
        tables = rewards, dynamics, z[1] / jnp.sqrt(posterior.row_totals)
        return greedy_plan(state.task, backup, tables, state.staged, for_ties)


@dataclass(frozen=True, eq=False)
class RLSVI(CountingAgent):
    """Tabular randomised least-squares value iteration (Osband, Van Roy and Wen 2016), with rlberry's noise.

    Q_h = r̂ + p̂ . V + (scale / √(n + 1) + (H - h) / (n + 1)) z, with a fresh z for each stage, pair and episode.
    The estimates start from one pseudo-visit, with reward 0 and a uniform next state. V is capped at H.
    """

    scale: Any = number(1.0)

    def plan_runs(self, state: Experience, stream: Stream) -> Plan:
        for_noise, for_ties = split(stream)
        task = state.task
        noise = normal(for_noise, (task.horizon, task.states, task.actions))

        def backup(values: Array, stage: Array, rewards: Array, dynamics: Dynamics, share: Array, std: Array) -> Array:
            uniform = settle(fold(jnp.add, values, 0) / task.states)
            estimate = (1 - share) * (rewards + dynamics.mean(values)) + share * uniform
            return estimate + (std + steps_left(task, stage) * share) * settle(at_stage(noise, stage))

        share = 1 / (state.visits + 1)
        tables = state.rewards, state.dynamics(), share, self.scale * jnp.sqrt(share)
        return greedy_plan(task, backup, tables, task.sizes.stage_dependent, for_ties, cap=task.horizon)
