"""Agents that explore by planning on a random model. Formulas are for rewards on the unit scale."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import at_stage, fold, in_one_kernel, settle
from jaxpsrl.agents.base import Plan, number
from jaxpsrl.agents.bayesian import BayesianAgent, Belief
from jaxpsrl.agents.counting import CountingAgent, Experience
from jaxpsrl.agents.planning import greedy_plan, steps_left
from jaxpsrl.planning.backup import Stage
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.planning.induction import solve_runs
from jaxpsrl.priors import Conjugate
from jaxpsrl.priors.base import sample_runs
from jaxpsrl.priors.sticks import Sticks, most_error
from jaxpsrl.random._draws import normal
from jaxpsrl.random._stream import Stream, split


@dataclass(frozen=True, eq=False)
class PSRL(BayesianAgent):
    """Posterior sampling (Osband and Van Roy 2017, Algorithm 2); on a bandit, Thompson sampling.

    Before each episode it draws one MDP from its posterior, and follows an optimal policy of that MDP.
    TabulaRL's PSRL drops the last transition of each episode, so its regret differs from this one's.
    """

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        posterior, (for_mdp, for_ties) = state.posterior, split(stream)

        def on_table() -> Plan:
            mdp = sample_runs(posterior, for_mdp)
            best = solve_runs(mdp, for_ties)
            return Plan(best.policy, best.value, mdp)

        def on_lists(sticks: Sticks) -> Plan:
            (for_rows, for_rewards), pairs = split(for_mdp), posterior.sizes.pairs
            dynamics = Dynamics.of(*sticks.sample(for_rows, pairs))
            best = solve_runs(posterior.mdp_of(None, posterior.rewards.sample(for_rewards, pairs)), for_ties, dynamics)
            return Plan(best.policy, best.value)

        # Elsewhere a branch is dear: a GPU asks the host which way to go, and `vmap` takes both.
        if not in_one_kernel.value or (sticks := Sticks.of(posterior)) is None:
            return on_table()
        close_enough = sticks.error() <= most_error(posterior.horizon)
        return lax.cond(close_enough, on_lists, lambda _: on_table().replace(draw=None), sticks)


@dataclass(frozen=True, eq=False)
class GaussianPSRL(BayesianAgent):
    """Gaussian PSRL (Osband and Van Roy 2017) in TabulaRL's form: the posterior-mean MDP with noisy rewards.

    The noise is scale (σ z₁ + (H - 1 - h) z₂ / √a₀), where σ is the posterior deviation of the mean reward, a₀ is the
    total of the pair's Dirichlet parameters, and z₁ and z₂ are drawn once for each pair and episode.
    """

    scale: Any = number(1.0)

    accepts = (Conjugate,)

    def spreads(self, state: Belief) -> tuple[Array, Array]:
        """The deviations of the two noises: scale σ, and scale / √a₀."""
        posterior = state.posterior
        of_rewards = posterior.rewards.deviation() / state.task.reward_scale
        return self.scale * of_rewards, self.scale / jnp.sqrt(posterior.row_totals)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        def backup(values: Array, stage: Stage, rewards: Array, dynamics: Dynamics, slope: Array) -> Array:
            return rewards + dynamics.mean(values) + (steps_left(state.task, stage) - 1) * slope

        for_noise, for_ties = split(stream)
        (rewards, dynamics), (of_rewards, of_slope) = state.mean_model(), self.spreads(state)
        z = normal(for_noise, (2, *state.posterior.sizes.pairs))
        tables = rewards + z[0] * of_rewards, dynamics, z[1] * of_slope
        return greedy_plan(state.task, backup, tables, state.staged, for_ties).replace(draw=z)


@dataclass(frozen=True, eq=False)
class RLSVI(CountingAgent):
    """Tabular randomised least-squares value iteration (Osband, Van Roy and Wen 2016), with rlberry's noise.

    Q_h = r̂ + p̂ . V + (scale / √(n + 1) + (H - h) / (n + 1)) z, with a fresh z for each stage, pair and episode.
    The estimates start from one pseudo-visit, with reward 0 and a uniform next state. V is capped at H.
    """

    scale: Any = number(1.0)

    def spread(self, state: Experience) -> Array:
        """The deviation of the noise, (H, S, A, runs)."""
        share = 1 / (state.visits + 1)
        left = jnp.arange(state.task.horizon, 0, -1, dtype=jnp.float32)[:, None, None, None]
        return settle(self.scale * jnp.sqrt(share)) + left * settle(share)

    def plan_runs(self, state: Experience, stream: Stream) -> Plan:
        for_noise, for_ties = split(stream)
        task = state.task
        z = normal(for_noise, (task.horizon, task.states, task.actions))
        noise = settle(self.spread(state) * z)

        def backup(values: Array, stage: Stage, rewards: Array, dynamics: Dynamics, share: Array) -> Array:
            uniform = settle(fold(jnp.add, values, 0) / task.states)
            estimate = (1 - share) * (rewards + dynamics.mean(values)) + share * uniform
            return estimate + settle(at_stage(noise, stage.number))

        tables = state.rewards, state.dynamics(), 1 / (state.visits + 1)
        plan = greedy_plan(task, backup, tables, task.sizes.stage_dependent, for_ties, cap=task.horizon)
        return plan.replace(draw=z)
