"""Model-free optimism."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import add_at, fold, set_at, settle, take
from jaxpsrl._record import Record
from jaxpsrl.agents.base import ChunkAgent, Plan, number
from jaxpsrl.agents.planning import greedy_plan
from jaxpsrl.agents.task import Task
from jaxpsrl.mdp import Log, Trajectory
from jaxpsrl.random._stream import Stream


@dataclass(frozen=True, eq=False)
class QTable(Record):
    """Values on the unit scale and visits, both (H, S, A)."""

    q: Array
    visits: Array
    task: Task


@dataclass(frozen=True, eq=False)
class OptimisticQLearning(ChunkAgent):
    """Q-learning with an upper confidence bonus (Jin et al. 2018), with rlberry's practical bonus.

    Q_h starts at H - h. At the nth visit it moves by (H + 1) / (H + n) towards r + V_{h+1} + b, where
    b = min(H - h, scale / √n + (H - h) / n) and V_h = min(H - h, max Q_h).
    """

    scale: Any = number(1.0)

    def init(self, task: Task) -> QTable:
        shape = task.horizon, task.states, task.actions
        most = jnp.arange(task.horizon, 0, -1, dtype=jnp.float32)[:, None, None]
        return QTable(jnp.broadcast_to(most, shape), jnp.zeros(shape, jnp.int32), task.replace(prior=None))

    def plan_runs(self, state: QTable, stream: Stream) -> Plan:
        task = state.task
        return greedy_plan(task, lambda _, stage, q: q - stage.level, (state.q,), True, stream, cap=task.horizon)

    def update_runs(self, state: QTable, trajectory: Trajectory, stream: Stream) -> QTable:
        horizon = state.task.horizon
        if isinstance(trajectory, Log) or len(trajectory.rewards) != horizon:
            raise ValueError(f"OptimisticQLearning takes whole episodes of {horizon} steps, one at a time.")
        # Each step reads a stage that the episode has not yet updated, so all can be done at once.
        visited = stage, _, _ = trajectory.pair_index(state.task.sizes._replace(stage_dependent=True))
        most = (horizon - stage).astype(jnp.float32)
        best = take(
            settle(fold(jnp.maximum, state.q, 2)), (jnp.minimum(stage + 1, horizon - 1), trajectory.next_states)
        )
        future = jnp.where(most > 1, jnp.minimum(most - 1, best), 0)
        visits = add_at(state.visits, visited, 1)
        n, old = take(visits, visited).astype(jnp.float32), take(state.q, visited)
        target = (
            state.task.to_unit(trajectory.rewards) + future + jnp.minimum(most, self.scale / jnp.sqrt(n) + most / n)
        )
        q = set_at(state.q, visited, old + (horizon + 1) / (horizon + n) * (target - old))
        return state.replace(q=q, visits=visits)
