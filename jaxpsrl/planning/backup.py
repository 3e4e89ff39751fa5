"""The Bellman backup and the loop over stages.

Arrays end in a run axis, of length 1 if all runs share them. Rewards and Q put actions before states, (A, S, runs), so
that each action is one long row, which vectorises well at any number of runs. Rewards may have a leading stage axis.

Values grow with the horizon, and would leave float32 no digits for a small gap. So each backup gets them less a level.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import Operation, Sum, at_stage, flatten, fold, in_one_kernel, rows, settle
from jaxpsrl.planning.choice import Ties, chosen_values
from jaxpsrl.planning.dynamics import Dynamics

ROW_STATES = 64  # from here on, the sum along one row of a table vectorises
REUSE_HORIZON, REUSE_STATES = 16, 13  # below these, looking for a backup to reuse costs more than it saves
REUSE_ERROR = 2e-4  # in reward ranges: the most that all of an episode's reused backups may change its values
REUSE_GROWTH = 1e-3  # a value that grows by more than this share of itself is still spreading, however tiny it is


class Stage(NamedTuple):
    """The stage h, and the `level` that has been taken off V_{h+1} in each run."""

    number: Array
    level: Array


Backup = Callable[[Array, Stage], Array]
"""From V_{h+1} (S, runs) to Q_h (A, S, runs), both less the stage's level."""


class Induction(NamedTuple):
    """The first stage's `values` (S, runs), a greedy `policy` (H, S, runs), and `q` (H, A, S, runs) less `levels`."""

    values: Array
    policy: Array
    q: Array
    levels: Array


class _Reusable(NamedTuple):
    """The latest backup, how much it raised the level, and in how many states it changed the value."""

    best: Array
    q: Array
    rise: Array
    changes: Array


def bellman(dynamics: Dynamics, rewards: Array, horizon: int, shaping: Array | None = None) -> Backup:
    """Q_h = r_h + P_h V_{h+1}. Any `shaping` is added to the rewards."""

    def backup(values: Array, stage: Stage) -> Array:
        # With one stage nothing follows, and XLA then drops whatever work made the transitions.
        future = dynamics.at(stage.number).expect(values) if horizon > 1 else values
        paid = at_stage(rewards, stage.number, rewards.ndim == 4)
        return future + (paid if shaping is None else paid + shaping)

    return backup


def maximise(
    backup: Backup,
    stages: Array,
    last: Array,
    actions: int,
    ties: Ties,
    steady_for: int = 0,
    level_by: Operation = jnp.minimum,
) -> Induction:
    """Backward induction over these stages, from the values `last` (S, runs) that follow them.

    Args:
        steady_for: the horizon, if the backup is the same at every stage and ignores the level.
        level_by: which state's value is the level. The least keeps the digits of values that are tiny beside others.
    """
    states, runs = last.shape
    can_branch = runs == 1 and in_one_kernel.value  # anywhere else a branch is dear
    reuses = can_branch and steady_for > 0 and states >= REUSE_STATES and len(stages) >= REUSE_HORIZON

    def back_up(best: Array, level: Sum, number: Array) -> tuple[Array, Array, Array]:
        values, rise = _relative(best.reshape(states, runs), level_by, len(stages))
        q = flatten(backup(values, Stage(number, level.add(rise).value)), 1)
        return settle(fold(jnp.maximum, q, 0)), q, rise

    def check(best: Array, level: Sum, number: Array) -> _Reusable:
        new, q, rise = back_up(best, level, number)
        # Two states may change in opposite ways, and every remaining stage would repeat that.
        allowed = REUSE_ERROR * ties.reward_range / (2 * steady_for)
        changed = abs(new - best) > jnp.minimum(allowed, REUSE_GROWTH * abs(new))
        return _Reusable(new, q, rise, settle(changed.astype(jnp.int32)).sum(dtype=jnp.int32))

    def step(carry: tuple[Array, Sum, Any], number: Array) -> tuple[tuple[Array, Sum, Any], tuple[Array, ...]]:
        best, level, known = carry
        if known is None:
            best, q, rise = back_up(best, level, number)
        else:  # far from the end, relative values stop changing, and then every earlier backup is the same
            best, q, rise, _ = known = lax.cond(known.changes > 0, lambda: check(best, level, number), lambda: known)
        level = level.add(rise)
        return (best, level, known), (settle(ties.choose(q, best, number)), q, level.value)

    level = Sum.zeros((runs,))
    unknown = _Reusable(last.ravel(), jnp.zeros((actions, states), jnp.float32), level.value, jnp.int32(1))
    start = last.ravel(), level, unknown if reuses else None
    (best, level, _), (policy, q, levels) = lax.scan(step, start, stages, reverse=True)
    values = best.reshape(states, runs) + level.value
    return Induction(values, policy.reshape(-1, states, runs), q.reshape(-1, actions, states, runs), levels)


def soften(backup: Backup, shape: tuple[int, ...], temperature: Array) -> tuple[Array, Array]:
    """V_0 and the Boltzmann policy (H, S, A, runs), where V_h = τ logsumexp(Q_h / τ). Q has the given shape."""
    horizon, _, states, runs = shape
    tau = flatten(jnp.broadcast_to(temperature, (states, runs)))

    def step(carry: tuple[Array, Sum], number: Array) -> tuple[tuple[Array, Sum], Array]:
        values, rise = _relative(carry[0].reshape(states, runs), jnp.minimum, horizon)
        level = carry[1].add(rise)
        q = flatten(backup(values, Stage(number, level.value)), 1)
        best = settle(fold(jnp.maximum, lax.stop_gradient(q), 0))
        weights = settle(jnp.exp((q - best) / tau))
        total = settle(fold(jnp.add, weights, 0))
        return (best + tau * jnp.log(total), level), settle(weights / total)

    start = jnp.zeros(states * runs, jnp.float32), Sum.zeros((runs,))
    (values, level), policy = lax.scan(step, start, stages_of(horizon), reverse=True)
    return values.reshape(states, runs) + level.value, policy.reshape(shape).swapaxes(1, 2)


def follower(dynamics: Dynamics, rewards: Array, policy: Array) -> Callable[[Array, Array, Array | None], Array]:
    """From stages, the values that follow them and any shaping, to the values of a policy at the first.

    The policy is actions (H, S, runs) or probabilities (H, S, A, runs). Its values are only added to, never compared,
    so they need no level.
    """
    horizon, states, *_, runs = policy.shape
    # Runs side by side need every action's row of the table. A single run reads only the rows that it plays.
    by_rows = policy.shape[2:] == (1,) and states >= ROW_STATES and dynamics.matrix is not None
    earned = flatten(rewards, rewards.ndim - 3) if by_rows else rewards
    choices = flatten(policy, 1) if policy.ndim == 3 else flatten(policy.swapaxes(1, 2), 2)

    def follow(stages: Array, last: Array, shaping: Array | None) -> Array:
        def all_rows(values: Array, stage: Array) -> tuple[Array, None]:
            q = bellman(dynamics, rewards, horizon, shaping)(values.reshape(states, runs), Stage(stage, jnp.float32(0)))
            return chosen_values(flatten(q, 1), at_stage(choices, stage)), None

        def played_rows(values: Array, stage: Array) -> tuple[Array, None]:
            pairs = settle(at_stage(choices, stage) * states + jnp.arange(states, dtype=jnp.int32))
            paid = rows(at_stage(earned, stage, earned.ndim == 2), pairs)
            shaped = paid if shaping is None else paid + rows(shaping.ravel(), pairs)
            return shaped + dynamics.at(stage).expect_after(pairs, values), None

        return lax.scan(played_rows if by_rows else all_rows, last.ravel(), stages, reverse=True)[0].reshape(last.shape)

    return follow


def stages_of(horizon: int) -> Array:
    return jnp.arange(horizon, dtype=jnp.int32)


def _relative(values: Array, level_by: Operation, stages: int) -> tuple[Array, Array]:
    """The values less one state's, and how much that raises the level. A single stage has nothing to pile up."""
    if stages == 1:
        return values, jnp.zeros_like(values[0])
    rise = settle(fold(level_by, lax.stop_gradient(values), 0))
    return settle(values - rise), rise
