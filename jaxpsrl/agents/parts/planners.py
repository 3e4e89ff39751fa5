"""From an agent's own backup to its plan. Rewards here are on the unit scale.

A backup is a function `backup(values, stage)` from V_{h+1} (S,) to Q_h (S, A). Both are less `stage.level`, which keeps
float32's digits, and matters only where values are compared with a fixed number: see `Stage.ceiling`. Whatever does
not depend on the values or the stage is computed once, wherever it is written. The planners see to the task's allowed
actions, discount and terminal rewards.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl import _checks
from jaxpsrl._compiler import compiled, continuous
from jaxpsrl._precision import in_float32
from jaxpsrl.agents.parts.base import Plan
from jaxpsrl.agents.parts.experience import Experience
from jaxpsrl.agents.parts.task import Task
from jaxpsrl.planning.backup import TOLERANCE, Backup, Induction, Stage, maximise, soften, stages_of
from jaxpsrl.planning.choice import Ties
from jaxpsrl.planning.confidence import Sets
from jaxpsrl.planning.models import last_values

HALVINGS = 13


def greedy_plan(
    task: Task, backup: Backup, key: Array, cap: Array | float | None = None, logits: Array | None = None
) -> Plan:
    """Backward induction with V = min(cap, max Q). Ties are broken uniformly, or by the rewards' `logits` (S, A)."""

    def capped(values: Array, stage: Stage) -> Array:
        return backup(values if cap is None else jnp.minimum(values, task.discount * cap - stage.level), stage)

    @compiled
    def plan() -> Plan:
        odds = None if logits is None else task.setting.restricted(logits)
        best = _maximise(task, capped, Ties.of(key, task.actions, (task.states,), odds))
        return _plan(task, best.policy, best.values if cap is None else jnp.minimum(best.values, cap))

    return plan()


def soft_plan(task: Task, backup: Backup, temperature: Array | float) -> Plan:
    """Backward induction with V = τ logsumexp(Q / τ), and the Boltzmann policy."""

    @compiled
    def plan() -> Plan:
        setting = task.unit_setting
        last = last_values(setting, task.states)
        values, policy = soften(_checked(task, backup), setting, task.horizon, last, temperature)
        return _plan(task, policy, values)

    return plan()


def optimistic_plan(seen: Experience, confidence_sets: Callable[[Experience], Any], key: Array) -> Plan:
    """Extended value iteration: the policy that is best over all policies and all MDPs in the confidence sets."""
    task = seen.task

    @compiled
    def plan() -> Plan:
        fixed = None if task.sizes.stage_dependent else in_float32(confidence_sets(seen))

        def backup(values: Array, stage: Stage) -> Array:
            sets = in_float32(confidence_sets(seen.at(stage))) if fixed is None else fixed
            if _ignores_level(sets):
                return sets.rewards + sets.best_mean(values)
            return sets.maximise(values + stage.level) - stage.level

        # A reward of up to 1 and a deficit can cancel, and then their rounding is not that of their sum.
        ties = Ties.of(key, task.actions, (task.states,)).replace(size=1.0)
        best = _maximise(task, backup, ties, TOLERANCE if _ignores_level(fixed) else None, jnp.max)
        return _plan(task, best.policy, best.values)

    return plan()


def best_action(scores: Array, key: Array) -> Array:
    """A uniform choice among the actions with the greatest of the scores (A,), or -1 if any is NaN."""
    return Ties.of(key, len(scores)).choose(scores, scores.max(), jnp.int32(0))


def pull_best(task: Task, index: Array, key: Array) -> Plan:
    """On a bandit, the allowed arm with the greatest index. That is also the value that the agent imagines."""
    index = task.setting.restricted(index.reshape(1, task.actions)).reshape(task.actions)
    return Plan(best_action(index, key).reshape(1, 1), task.total_from_unit(index.max()))


def minimise(function: Callable[[Array], Array], low: float, high: float) -> Array:
    """Where a function of one number stops falling, by bisection on its slope.

    Interpolating the last two slopes makes the result continuous in the function, so regret keeps its gradient.
    """

    def halve(carry: tuple[Array, Array, Array], step: Array) -> tuple[tuple[Array, Array, Array], None]:
        x, slope_below, slope_above = carry
        slope = jax.jvp(function, (x + step,), (jnp.float32(1),))[1]
        falls = slope < 0
        return (x + falls * step, jnp.where(falls, slope, slope_below), jnp.where(falls, slope_above, slope)), None

    @compiled
    @continuous
    def search() -> Array:
        steps = jnp.array([(high - low) / 2**i for i in range(1, HALVINGS + 1)], jnp.float32)
        (x, below, above), _ = lax.scan(halve, (jnp.float32(low), jnp.float32(-1), jnp.float32(1)), steps)
        return x + steps[-1] * below / (below - above)

    return search()


def _maximise(task: Task, backup: Backup, ties: Ties, *options: Any) -> Induction:
    setting, horizon = task.unit_setting, task.horizon
    last = last_values(setting, task.states)
    return maximise(_checked(task, backup), setting, horizon, stages_of(horizon), last, ties, *options)


def _ignores_level(sets: Any) -> bool:
    """Any other `maximise` may cap the values."""
    return getattr(type(sets), "maximise", None) is Sets.maximise


def _checked(task: Task, backup: Backup) -> Backup:
    def checked(values: Array, stage: Stage) -> Array:
        q = backup(values, stage)
        _checks.shape("The backup's Q", q, (task.states, task.actions), "Return a value for each state and action.")
        return q.astype(jnp.float32)

    return checked


def _plan(task: Task, policy: Array, values: Array) -> Plan:
    return Plan(policy, task.total_from_unit((task.initial * values).sum()))
