"""Randomised value functions."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl import Trajectory, random
from jaxpsrl.agents import Agent, Experience, Plan, Stage, Task, greedy_plan, number


@dataclass(frozen=True, eq=False)
class RLSVI(Agent):
    """Tabular randomised least-squares value iteration (Osband, Van Roy and Wen 2016), with rlberry's noise.

    Q_h = r̂ + p̂ . V + (scale / √(n + 1) + (H - h) / (n + 1)) z, with a fresh z for each stage, pair and episode.
    The estimates start from one pseudo-visit, with reward 0 and a uniform next state. V is capped at H.
    """

    scale: float = number(1.0)

    def init(self, task: Task) -> Experience:
        return Experience.of(task)

    def plan(self, experience: Experience, key: Array) -> Plan:
        for_noise, for_ties = jax.random.split(key)
        task, share = experience.task, 1 / (experience.visits + 1)
        steps_left = task.steps_left[:-1, None, None]
        noise = random.normal(for_noise, 0, self.scale * jnp.sqrt(share) + steps_left * share)

        def backup(values: Array, stage: Stage) -> Array:
            seen = experience.at(stage)
            pseudo_share = 1 / (seen.visits + 1)
            estimate = (1 - pseudo_share) * (seen.rewards + seen.transitions @ values) + pseudo_share * values.mean()
            return estimate + noise[stage.number]

        return greedy_plan(task, backup, for_ties, cap=task.greatest_value)

    def update(self, experience: Experience, trajectory: Trajectory) -> Experience:
        return experience.update(trajectory)
