"""The loop over stages, with a maximum or a soft maximum. Inside it, Q has the actions first: (A, S).

Values grow with the horizon, and would leave float32 no digits for a small gap. So each backup gets them less a level.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler import in_any_run
from jaxpsrl._precision import Sum
from jaxpsrl.models import Setting
from jaxpsrl.planning.choice import Ties

TOLERANCE = 2e-4  # in reward ranges: the most that all of an episode's reused backups may change its values
REUSE_HORIZON, REUSE_STATES = 16, 13  # smaller problems are always solved in full
REUSE_GROWTH = 1e-3  # a value that grows by more than this share of itself is still spreading, however tiny it is


class Stage(NamedTuple):
    """The stage h, from 0, and the `level` that has been taken off the values that follow it.

    `steps_left` is H - h: the most that rewards from 0 to 1 can add up to from here on. That counts any discount and
    terminal rewards.
    """

    number: Array
    level: Array
    steps_left: Array

    @property
    def ceiling(self) -> Array:
        """`steps_left`, less the level."""
        return self.steps_left - self.level


Backup = Callable[[Array, Stage], Array]
"""From V_{h+1} (S,), already discounted, to Q_h (S, A), both less the stage's level."""


class Induction(NamedTuple):
    """The first stage's `values` (S,), a greedy `policy` (H, S), and `q` (H, A, S) less `levels`."""

    values: Array
    policy: Array
    q: Array
    levels: Array


type _Outputs = tuple[Array, Array, Array]  # of a stage: its actions, Q and level


class _BackedUp(NamedTuple):
    """A backup's Q, its greatest entry in each state, and how much the backup raised the level."""

    q: Array
    best: Array
    rise: Array


def maximise(
    backup: Backup,
    setting: Setting,
    horizon: int,
    stages: Array,
    last: Array,
    ties: Ties,
    tolerance: float | None = None,
    level_by: Callable[[Array], Array] = jnp.min,
) -> Induction:
    """Backward induction over these stages and the allowed actions, from the values `last` (S,) that follow them.

    Args:
        tolerance: if the backup is the same at every stage and ignores the level. Far from the end, relative values
            then stop changing, and the last backup is reused once that costs less than this share of the reward range.
        level_by: which state's value is the level. The least keeps the digits of values that are tiny beside others.
    """

    def back_up(following: Array, level: Sum, number: Array) -> _BackedUp:
        values, rise = _relative(following, level_by, setting, horizon)
        stage = Stage(number, _raised(level, rise, setting).value, steps_left(setting, horizon, number))
        q = setting.restricted(backup(values, stage), stage=number).T
        return _BackedUp(q, q.max(0), rise)

    def finish(backed_up: _BackedUp, level: Sum, number: Array) -> tuple[Sum, _Outputs]:
        level = _raised(level, backed_up.rise, setting)
        return level, (ties.choose(backed_up.q, backed_up.best, number).astype(ties.dtype), backed_up.q, level.value)

    def step(carry: tuple[Array, Sum], number: Array) -> tuple[tuple[Array, Sum], _Outputs]:
        backed_up = back_up(*carry, number)
        level, outputs = finish(backed_up, carry[1], number)
        return (backed_up.best, level), outputs

    def step_or_reuse(carry: tuple[_Reusable, Sum], number: Array) -> tuple[tuple[_Reusable, Sum], _Outputs]:
        latest, level = carry

        def renew() -> _Reusable:
            # Two states may change in opposite ways, and every remaining stage would repeat that.
            allowed = (tolerance or 0) * ties.reward_range / (2 * horizon)
            return _compare(latest.following, back_up(latest.following, level, number), allowed)

        latest = lax.cond(in_any_run(latest.changing), renew, lambda: latest)
        level, outputs = finish(latest.backed_up, level, number)
        return (latest, level), outputs

    is_steady = tolerance is not None and (setting.mask is None or setting.mask.ndim == 2)
    if not is_steady or len(last) < REUSE_STATES or len(stages) < REUSE_HORIZON:
        (best, level), outputs = lax.scan(step, (last, Sum.zeros()), stages, reverse=True)
    else:
        blank = _BackedUp(jnp.zeros((ties.actions, len(last)), jnp.float32), last, jnp.float32(0))
        start = _Reusable(last, blank, jnp.bool(True)), Sum.zeros()
        (latest, level), outputs = lax.scan(step_or_reuse, start, stages, reverse=True)
        best = latest.backed_up.best
    return Induction(best + level.value, *outputs)


class _Reusable(NamedTuple):
    """The latest backup, and the values to back up next. Once they are no longer `changing`, they stay as they are."""

    following: Array
    backed_up: _BackedUp
    changing: Array


@jax.jit
def _compare(following: Array, backed_up: _BackedUp, allowed: Array) -> _Reusable:
    new = backed_up.best
    changes = (abs(new - following) > jnp.minimum(allowed, REUSE_GROWTH * abs(new))).sum(dtype=jnp.int32)
    return _Reusable(jnp.where(changes > 0, new, following), backed_up, changes > 0)


def soften(
    backup: Backup, setting: Setting, horizon: int, last: Array, temperature: Array | float
) -> tuple[Array, Array]:
    """V_0 and the Boltzmann policy (H, S, A), where V_h = τ logsumexp(Q_h / τ) over the allowed actions."""

    def step(carry: tuple[Array, Sum], number: Array) -> tuple[tuple[Array, Sum], Array]:
        values, rise = _relative(carry[0], jnp.min, setting, horizon)
        level = _raised(carry[1], rise, setting)
        q = backup(values, Stage(number, level.value, steps_left(setting, horizon, number))).T
        mask = setting.mask_at(number)

        def if_allowed(x: Array, otherwise: float) -> Array:
            return x if mask is None else jnp.where(mask.T, x, otherwise)

        best = lax.stop_gradient(if_allowed(q, -jnp.inf)).max(0)
        # An exponent of -inf would make the derivative by τ NaN.
        weights = if_allowed(jnp.exp(if_allowed(q - best, 0) / temperature), 0)
        total = weights.sum(0)
        return (best + temperature * jnp.log(total), level), weights / total

    (values, level), policy = lax.scan(step, (last, Sum.zeros()), stages_of(horizon), reverse=True)
    return values + level.value, policy.mT


def stages_of(horizon: int) -> Array:
    return jnp.arange(horizon, dtype=jnp.int32)


def steps_left(setting: Setting, horizon: int, stages: Array) -> Array:
    """As in `Stage`, for terminal rewards from 0 up."""
    left = horizon - stages
    most = left.astype(jnp.float32) if setting.discount == 1 else jnp.float32(setting.durations(horizon))[stages]
    if setting.terminal_rewards is None:
        return most
    return most + setting.weighted(setting.terminal_rewards.max(), left, horizon)


def looks_ahead(setting: Setting, horizon: int) -> bool:
    """Whether it matters where any step leads."""
    return horizon > 1 or setting.terminal_rewards is not None


def _relative(values: Array, level_by: Callable[[Array], Array], setting: Setting, horizon: int) -> tuple[Array, Array]:
    """The values less one state's, discounted, and that state's. A single stage has nothing to pile up."""
    if not looks_ahead(setting, horizon):
        return values, jnp.float32(0)
    rise = level_by(lax.stop_gradient(values))
    return setting.discounted(values - rise), rise


def _raised(level: Sum, rise: Array, setting: Setting) -> Sum:
    level = level.add(rise)
    return level if setting.discount == 1 else level.add((setting.discount - 1) * level.value)
