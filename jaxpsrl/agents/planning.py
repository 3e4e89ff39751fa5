"""From an agent's own backup to its plan. Rewards here are on the unit scale, and arrays end in a run axis."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import at_stage, fold, settle
from jaxpsrl.agents.base import Plan
from jaxpsrl.agents.task import Task
from jaxpsrl.planning.backup import Backup, Stage, maximise, soften, stages_of
from jaxpsrl.planning.choice import Ties
from jaxpsrl.random._stream import Stream

AgentBackup = Callable[..., Array]
"""`backup(values, stage, *tables)`: from V_{h+1} (S, runs) and this stage's tables to Q_h (S, A, runs).

Both are less `stage.level`, which matters only to a backup that compares them with a fixed number.
"""


def greedy_plan(
    task: Task,
    backup: AgentBackup,
    tables: tuple[Any, ...],
    staged: bool,
    ties: Stream | Ties,
    cap: float = jnp.inf,
    **options: Any,
) -> Plan:
    """Backward induction with V = min(cap, max Q). The tables have a stage axis if `staged`.

    A stream breaks ties uniformly. The options are those of `maximise`.
    """

    def capped(values: Array, stage: Stage, *tables: Any) -> Array:
        return backup(values if cap == jnp.inf else settle(jnp.minimum(values, cap - stage.level)), stage, *tables)

    ties = Ties.of(ties, task.states, task.actions) if isinstance(ties, Stream) else ties
    stages, last = stages_of(task.horizon), jnp.zeros((task.states, len(task.reward_scale)), jnp.float32)
    best = maximise(_by_action(capped, tables, staged), stages, last, task.actions, ties, **options)
    return _plan(task, best.policy, jnp.minimum(best.values, cap))


def soft_plan(task: Task, backup: AgentBackup, tables: tuple[Any, ...], staged: bool, temperature: Array) -> Plan:
    """Backward induction with V = τ logsumexp(Q / τ), and the Boltzmann policy."""
    shape = task.horizon, task.actions, task.states, len(task.reward_scale)
    values, policy = soften(_by_action(backup, tables, staged), shape, temperature)
    return _plan(task, policy, values)


def steps_left(task: Task, stage: Stage) -> Array:
    """H - h for each run: the most that the rest of the episode can pay."""
    return settle(jnp.full_like(task.reward_scale, task.horizon - stage.number))


def _by_action(backup: AgentBackup, tables: tuple[Any, ...], staged: bool) -> Backup:
    return lambda values, stage: settle(backup(values, stage, *at_stage(tables, stage.number, staged))).swapaxes(0, 1)


def _plan(task: Task, policy: Array, values: Array) -> Plan:
    return Plan(policy, task.total_from_unit(fold(jnp.add, task.initial * values, 0)))
