"""Posterior sampling with Gaussian noise."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl import Trajectory, random
from jaxpsrl.agents import Agent, Belief, Plan, Stage, Task, greedy_plan, number, optional_prior
from jaxpsrl.priors import Conjugate, Prior


@dataclass(frozen=True, eq=False)
class GaussianPSRL(Agent):
    """Gaussian PSRL (Osband and Van Roy 2017) in TabulaRL's form: the posterior-mean MDP with noisy rewards.

    On the unit scale the noise is scale (σ z₁ + (H - 1 - h) z₂ / √a₀), where σ is the posterior deviation of the mean
    reward, a₀ is the total of the pair's Dirichlet parameters, and z₁ and z₂ are drawn once for each pair and episode.
    """

    prior: Prior | None = optional_prior()
    scale: float = number(1.0)

    def init(self, task: Task) -> Belief:
        return Belief.of(task, self.prior).require(self, Conjugate)

    def plan(self, belief: Belief, key: Array) -> Plan:
        for_rewards, for_slopes, for_ties = jax.random.split(key, 3)
        task, posterior, mean = belief.task, belief.posterior, belief.mean()
        # Drawn on the problem's scale, a known reward does not move with the prior's range.
        rewards = random.normal(for_rewards, mean.rewards, self.scale * posterior.rewards.deviation())
        slopes = random.normal(for_slopes, 0, self.scale * task.reward_scale / jnp.sqrt(posterior.transitions.totals()))

        def backup(values: Array, stage: Stage) -> Array:
            reward, slope, transitions = belief.at(stage, rewards, slopes, mean.table)
            if task.horizon == 1 and task.setting.terminal_rewards is None:
                return task.to_unit(reward)
            return task.to_unit(reward) + transitions @ values + (stage.steps_left - 1) * (slope / task.reward_scale)

        return greedy_plan(task, backup, for_ties)

    def update(self, belief: Belief, trajectory: Trajectory) -> Belief:
        return belief.update(trajectory)
