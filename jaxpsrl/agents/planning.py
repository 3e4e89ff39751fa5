"""From an agent's own backup to its plan. Rewards here are on the unit scale, and arrays end in a run axis."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import fold, settle
from jaxpsrl.agents.base import Plan
from jaxpsrl.agents.task import Task
from jaxpsrl.planning.backup import Backup, at_stage, maximise, soften
from jaxpsrl.random._stream import Stream

AgentBackup = Callable[..., Array]
"""`backup(values, stage, *tables)`: from V_{h+1} (S, runs) and this stage's tables to Q_h (S, A, runs)."""


def greedy_plan(
    task: Task,
    backup: AgentBackup,
    tables: tuple[Any, ...],
    staged: bool,
    stream: Stream,
    cap: float = jnp.inf,
    steady: bool = False,
) -> Plan:
    """Backward induction with V = min(cap, max Q) and uniform ties. The tables have a stage axis if `staged`."""

    def capped(values: Array, *rest: Any) -> Array:
        return backup(values if cap == jnp.inf else settle(jnp.minimum(values, cap)), *rest)

    values, _, policy = maximise(_by_action(capped, tables, staged), _shape(task), stream, steady)
    return _plan(task, policy, jnp.minimum(values, cap))


def soft_plan(task: Task, backup: AgentBackup, tables: tuple[Any, ...], staged: bool, temperature: Array) -> Plan:
    """Backward induction with V = τ logsumexp(Q / τ), and the Boltzmann policy."""
    values, policy = soften(_by_action(backup, tables, staged), _shape(task), temperature)
    return _plan(task, policy, values)


def steps_left(task: Task, stage: Array) -> Array:
    """H - h for each run: the most that the rest of the episode can pay."""
    return settle(jnp.full_like(task.reward_scale, task.horizon - stage))


def _by_action(backup: AgentBackup, tables: tuple[Any, ...], staged: bool) -> Backup:
    return lambda values, stage: settle(backup(values, stage, *at_stage(tables, stage, staged))).swapaxes(0, 1)


def _shape(task: Task) -> tuple[int, int, int, int]:
    return task.horizon, task.actions, task.states, len(task.reward_scale)


def _plan(task: Task, policy: Array, values: Array) -> Plan:
    return Plan(policy, task.total_from_unit(fold(jnp.add, task.initial * values, 0)))
