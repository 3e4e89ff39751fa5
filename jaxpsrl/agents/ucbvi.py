"""Upper confidence bound value iteration."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxpsrl import Trajectory
from jaxpsrl.agents import Agent, Experience, Plan, Stage, Task, greedy_plan, number, variance

BONUSES = ("hoeffding", "bernstein")


@dataclass(frozen=True, eq=False)
class UCBVI(Agent):
    """UCBVI (Azar, Osband and Munos 2017) with the practical bonuses of Tiapkin et al.

    Q_h = min(H - h, r̂ + p̂ . V + b), and H - h for an unvisited pair. The bonus is capped at H - h too.
    "hoeffding": b = scale (H - h) / 2√n. "bernstein": b = scale (√(Var V / n) + (H - h) / n).
    """

    bonus: str = "hoeffding"
    scale: float = number(1.0)

    def __post_init__(self) -> None:
        if self.bonus not in BONUSES:
            raise ValueError(f"bonus must be one of {BONUSES}, not {self.bonus!r}.")
        super().__post_init__()

    def init(self, task: Task) -> Experience:
        return Experience.of(task)

    def plan(self, experience: Experience, key: Array) -> Plan:
        def backup(values: Array, stage: Stage) -> Array:
            seen = experience.at(stage)
            p, inverse_n = seen.transitions, 1 / jnp.maximum(seen.visits, 1)
            future = p @ values
            if self.bonus == "hoeffding":
                bonus = stage.steps_left / 2 * jnp.sqrt(inverse_n)
            else:
                bonus = jnp.sqrt(variance(p, values, future) * inverse_n) + stage.steps_left * inverse_n
            q = seen.rewards + future + jnp.minimum(stage.steps_left, self.scale * bonus)
            return jnp.minimum(stage.ceiling, q + jnp.where(seen.visits == 0, jnp.inf, 0))

        return greedy_plan(experience.task, backup, key)

    def update(self, experience: Experience, trajectory: Trajectory) -> Experience:
        return experience.update(trajectory)
