"""Agents that play a Boltzmann policy. Formulas are for rewards on the unit scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl import Trajectory
from jaxpsrl.agents import Agent, Belief, Plan, Stage, Task, minimise, number, optional_prior, soft_plan
from jaxpsrl.priors import Conjugate, Mixture, Prior

COLDEST = 1e-9
SEARCH_FROM, SEARCH_TO = 1e-6, 100.0  # temperatures; the second is for each step of the horizon


@dataclass(frozen=True, eq=False)
class SoftQLearning(Agent):
    """ "RL as inference": the soft Bellman equation of the posterior-mean MDP, at a fixed temperature.

    It ignores uncertainty, which makes it the foil of `KLearning` (O'Donoghue, Osband and Ionescu 2020).
    """

    prior: Prior | None = optional_prior()
    temperature: float = number(0.01, COLDEST)

    def init(self, task: Task) -> Belief:
        return Belief.of(task, self.prior)

    def plan(self, belief: Belief, key: Array) -> Plan:
        rewards, transitions = belief.mean_model()

        def backup(values: Array, stage: Stage) -> Array:
            r, p = belief.at(stage, rewards, transitions)
            return r + p @ values

        return soft_plan(belief.task, backup, self.temperature)

    def update(self, belief: Belief, trajectory: Trajectory) -> Belief:
        return belief.update(trajectory)


@dataclass(frozen=True, eq=False)
class KLearning(Agent):
    """K-learning (O'Donoghue 2021): soft Q-learning with an uncertainty bonus, at the temperature τ that minimises V_0.

    The bonus is scale (v + (H - 1 - h)² / max(n, 1)) / 2τ. v is the reward noise's variance over max(n, 1), or the
    posterior variance of the mean reward if that is larger; a Bernoulli reward's noise has variance 1/4. With a mixture
    prior that bound is replaced by what it bounds, τ log E[exp((r + p . V) / τ)] less the mean.

    V_0 bounds the mean of V* from above at every τ. The agent plays at `temperature` times the τ of the tightest bound.
    """

    prior: Prior | None = optional_prior()
    scale: float = number(1.0)
    temperature: float = number(1.0, COLDEST)

    def init(self, task: Task) -> Belief:
        return Belief.of(task, self.prior).require(self, Conjugate, Mixture)

    def plan(self, belief: Belief, key: Array) -> Plan:
        plan_at = self._with_cumulant(belief) if isinstance(belief.posterior, Mixture) else self._with_bonus(belief)
        coldest, hottest = math.log(SEARCH_FROM), math.log(SEARCH_TO * belief.task.horizon)
        best = minimise(lambda log_tau: jnp.asarray(plan_at(jnp.exp(log_tau)).value), coldest, hottest)
        return plan_at(self.temperature * jnp.exp(best))

    def update(self, belief: Belief, trajectory: Trajectory) -> Belief:
        return belief.update(trajectory)

    def _with_bonus(self, belief: Belief) -> Callable[[Array], Plan]:
        task, rewards = belief.task, belief.posterior.rewards
        inverse_n = 1 / jnp.maximum(rewards.visits, 1)
        noise = (0.5 if rewards.bernoulli else rewards.expected().noise_std) / task.reward_scale
        variance = jnp.maximum(noise**2 * inverse_n, (rewards.deviation() / task.reward_scale) ** 2)
        tables = *belief.mean_model(), variance, inverse_n

        def plan_at(tau: Array) -> Plan:
            def backup(values: Array, stage: Stage) -> Array:
                r, p, variance, inverse_n = belief.at(stage, *tables)
                return r + p @ values + self.scale / (2 * tau) * (variance + (stage.steps_left - 1) ** 2 * inverse_n)

            return soft_plan(task, backup, tau)

        return plan_at

    def _with_cumulant(self, belief: Belief) -> Callable[[Array], Plan]:
        members, log_weights = belief.posterior.members, jax.nn.log_softmax(belief.posterior.log_weights)[:, None, None]
        rewards, transitions = belief.task.to_unit(members.rewards), members.table

        def plan_at(tau: Array) -> Plan:
            def backup(values: Array, stage: Stage) -> Array:
                def of_member(rewards: Array, transitions: Array) -> Array:
                    r, p = belief.at(stage, rewards, transitions)
                    return r + p @ values

                q = jax.vmap(of_member)(rewards, transitions)
                mean = (jnp.exp(log_weights) * q).sum(0)
                # Measured from the best member that is left, the slope by τ keeps its digits when τ is small.
                best = lax.stop_gradient(jnp.where(jnp.isfinite(log_weights), q, -jnp.inf).max(0))
                cumulant = best + tau * jax.nn.logsumexp(log_weights + (q - best) / tau, axis=0)
                return mean + self.scale * (cumulant - mean)

            return soft_plan(belief.task, backup, tau)

        return plan_at
