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
from jaxpsrl.planning.choice import Ties

TOLERANCE = 2e-4  # in reward ranges: the most that all of an episode's reused backups may change its values
REUSE_HORIZON, REUSE_STATES = 16, 13  # smaller problems are always solved in full
REUSE_GROWTH = 1e-3  # a value that grows by more than this share of itself is still spreading, however tiny it is


class Stage(NamedTuple):
    """The stage h, from 0, and the `level` that has been taken off V_{h+1}."""

    number: Array
    level: Array
    horizon: int

    @property
    def steps_left(self) -> Array:
        """H - h."""
        return (self.horizon - self.number).astype(jnp.float32)

    @property
    def ceiling(self) -> Array:
        """The most that rewards from 0 to 1 can add up to from here on, less the level."""
        return self.steps_left - self.level


Backup = Callable[[Array, Stage], Array]
"""From V_{h+1} (S,) to Q_h (S, A), both less the stage's level."""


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
    horizon: int,
    stages: Array,
    last: Array,
    ties: Ties,
    tolerance: float | None = None,
    level_by: Callable[[Array], Array] = jnp.min,
) -> Induction:
    """Backward induction over these stages, from the values `last` (S,) that follow them.

    Args:
        tolerance: if the backup is the same at every stage and ignores the level. Far from the end, relative values
            then stop changing, and the last backup is reused once that costs less than this share of the reward range.
        level_by: which state's value is the level. The least keeps the digits of values that are tiny beside others.
    """

    def back_up(following: Array, level: Sum, number: Array) -> _BackedUp:
        values, rise = _relative(following, level_by, horizon)
        q = backup(values, Stage(number, level.add(rise).value, horizon)).T
        return _BackedUp(q, q.max(0), rise)

    def finish(backed_up: _BackedUp, level: Sum, number: Array) -> tuple[Sum, _Outputs]:
        level = level.add(backed_up.rise)
        return level, (ties.choose(backed_up.q, backed_up.best, number), backed_up.q, level.value)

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

    if tolerance is None or len(last) < REUSE_STATES or len(stages) < REUSE_HORIZON:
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


def soften(backup: Backup, horizon: int, states: int, temperature: Array | float) -> tuple[Array, Array]:
    """V_0 and the Boltzmann policy (H, S, A), where V_h = τ logsumexp(Q_h / τ)."""

    def step(carry: tuple[Array, Sum], number: Array) -> tuple[tuple[Array, Sum], Array]:
        values, rise = _relative(carry[0], jnp.min, horizon)
        level = carry[1].add(rise)
        q = backup(values, Stage(number, level.value, horizon)).T
        best = lax.stop_gradient(q).max(0)
        weights = jnp.exp((q - best) / temperature)
        total = weights.sum(0)
        return (best + temperature * jnp.log(total), level), weights / total

    start = jnp.zeros(states, jnp.float32), Sum.zeros()
    (values, level), policy = lax.scan(step, start, stages_of(horizon), reverse=True)
    return values + level.value, policy.mT


def stages_of(horizon: int) -> Array:
    return jnp.arange(horizon, dtype=jnp.int32)


def _relative(values: Array, level_by: Callable[[Array], Array], horizon: int) -> tuple[Array, Array]:
    """The values less one state's, and how much that raises the level. A single stage has nothing to pile up."""
    if horizon == 1:
        return values, jnp.float32(0)
    rise = level_by(lax.stop_gradient(values))
    return values - rise, rise
