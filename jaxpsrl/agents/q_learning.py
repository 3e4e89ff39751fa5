"""Model-free optimism."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxpsrl import Log, Trajectory
from jaxpsrl.agents import Agent, Plan, Task, greedy_plan, number


class QTable(NamedTuple):
    """Values on the unit scale and visits, both (H, S, A)."""

    q: Array
    visits: Array
    task: Task


@dataclass(frozen=True, eq=False)
class OptimisticQLearning(Agent):
    """Q-learning with an upper confidence bonus (Jin et al. 2018), with rlberry's practical bonus.

    Q_h starts at H - h. At the nth visit it moves by (H + 1) / (H + n) towards r + V_{h+1} + b, where
    b = min(H - h, scale / √n + (H - h) / n) and V_h = min(H - h, max Q_h).
    """

    scale: float = number(1.0)

    def init(self, task: Task) -> QTable:
        shape = task.horizon, task.states, task.actions
        most = task.steps_left[:-1, None, None]
        return QTable(jnp.broadcast_to(most, shape), jnp.zeros(shape, jnp.int32), task.summary())

    def plan(self, table: QTable, key: Array) -> Plan:
        task = table.task
        return greedy_plan(task, lambda _, stage: table.q[stage.number] - stage.level, key, cap=task.greatest_value)

    def update(self, table: QTable, trajectory: Trajectory) -> QTable:
        steps, horizon = trajectory.checked(table.task.sizes), table.task.horizon
        if isinstance(steps, Log) or len(steps.rewards) != horizon:
            raise ValueError(f"OptimisticQLearning takes whole episodes of {horizon} steps, one at a time.")
        # Each step reads a stage that the episode has not yet updated, so all can be done at once.
        played = steps.stages, steps.states, steps.actions
        task, following = table.task, jnp.minimum(steps.stages + 1, horizon - 1)
        steps_left, later = task.steps_left[:-1], task.steps_left[1:]
        best = jnp.minimum(later, task.setting.restricted(table.q)[following, steps.next_states].max(-1))
        terminal = 0 if (paid := task.unit_setting.terminal_rewards) is None else paid[steps.next_states]
        future = task.discount * jnp.where(steps.stages < horizon - 1, best, terminal)
        visits = table.visits.at[played].add(1)
        n, old = visits[played].astype(jnp.float32), table.q[played]
        bonus = jnp.minimum(steps_left, self.scale / jnp.sqrt(n) + steps_left / n)
        target = task.to_unit(steps.rewards) + future + bonus
        return QTable(table.q.at[played].set(old + (horizon + 1) / (horizon + n) * (target - old)), visits, task)
