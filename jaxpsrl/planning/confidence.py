"""Confidence sets, one for each pair, and the inner maximisation of extended value iteration over them.

Each set has the best plausible `rewards` (S, A) and a method `maximise`, which turns next-stage values (S,) into
Q (S, A): that reward plus the greatest p . V over the set. Every array may end in a run axis.
"""

import math
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import combine, descending, elementwise, fold, settle, take
from jaxpsrl._record import Record
from jaxpsrl.planning.backup import at_stage
from jaxpsrl.planning.dynamics import by_column, sum_columns
from jaxpsrl.random._functions import log1p

FEW_COLUMNS = 12  # beyond this, LLVM stops vectorising the dual
BLOCK = 4  # next states filled in one pass
KL_STEPS = 14
KL_REACH = 15.0  # ν - max V is sought within a factor exp(±15) of the values' span


@dataclass(frozen=True, eq=False)
class Ball(Record):
    """Rows within `radius` (S, A) of `centre`. A centre that is all 0 allows every row.

    `centre` is (S, A, S'), or (S, A, K) with `successors` listing the next state of each column.
    """

    rewards: Array
    centre: Array
    radius: Array
    successors: Array | None = None


class L1Ball(Ball):
    """Rows p with |p - centre|₁ <= radius."""

    def maximise(self, values: Array) -> Array:
        best, deficits = _deficits(values)
        kept = jnp.maximum(0, fold(jnp.add, self.centre, 2) - self.radius / 2)
        return self.rewards + best + _best_share(self.centre, kept, deficits, self.successors)


@dataclass(frozen=True, eq=False)
class Intervals(Record):
    """Rows p with low <= p <= high in every entry, both (S, A, S')."""

    rewards: Array
    low: Array
    high: Array

    def maximise(self, values: Array) -> Array:
        best, deficits = _deficits(values)
        spare = jnp.maximum(0, 1 - fold(jnp.add, self.low, 2))
        certain = sum_columns(jnp.multiply, self.low, deficits[None, None])
        return self.rewards + best + certain + _best_share(self.high - self.low, spare, deficits, None)


class KLBall(Ball):
    """Rows p with KL(centre ‖ p) <= radius."""

    def maximise(self, values: Array) -> Array:
        """The dual: the least of ν - exp(Σ centre log(ν - V) - radius) over ν = max V + x, by bisection on log x."""
        best, deficits = _deficits(values)
        span = jnp.maximum(-fold(jnp.minimum, deficits, 0), 1e-20)
        losses = settle(-by_column(deficits, self.successors) / span)

        def dual(log_x: Array) -> tuple[Array, Array]:
            ratio = settle(losses * settle(jnp.exp(-log_x))[:, :, None])
            logs = sum_columns(jnp.multiply, self.centre, elementwise(log1p, ratio)) - self.radius
            near = sum_columns(lambda p, ratio: p / (1 + ratio), self.centre, ratio)
            far = sum_columns(lambda p, ratio: p * ratio / (1 + ratio), self.centre, ratio)
            # near + far = 1. Whichever is small has the digits.
            falling = logs + jnp.where(far < 0.5, jnp.log1p(-far), jnp.log(near)) > 0
            return -jnp.exp(log_x) * jnp.expm1(logs), falling

        def halve(i: Array, log_x: Array) -> Array:
            return log_x + jnp.where(dual(log_x)[1], KL_REACH, -KL_REACH) / 2 ** (i + 1).astype(jnp.float32)

        log_x = lax.fori_loop(jnp.int32(0), jnp.int32(KL_STEPS), halve, jnp.zeros_like(self.centre[:, :, 0]))
        return self.rewards + best + span * jnp.minimum(0, dual(log_x)[0])


def _deficits(values: Array) -> tuple[Array, Array]:
    """The best value, and the values less it. Equal values then give exactly equal Q, and tie."""
    best = settle(fold(jnp.maximum, values, 0))
    return best, settle(values - best)


def _best_share(limits: Array, mass: Array, values: Array, successors: Array | None) -> Array:
    """The greatest x . V over 0 <= x <= limits with Σ x = mass, for values whose greatest is 0."""
    if successors is None and limits.shape[2] > FEW_COLUMNS:
        return _fill_in_order(limits, mass, values)

    # By duality it is the least of mass t + Σ limits max(V - t, 0) over t, which is reached at one of the values.
    columns = by_column(values, successors)

    if (count := limits.shape[2]) > FEW_COLUMNS:  # written out, it would be slow to compile

        def least(best: Array, t: Array) -> tuple[Array, None]:
            excess = sum_columns(lambda limit, v, t: limit * jnp.maximum(v - t, 0), limits, columns, t)
            return jnp.minimum(best, mass * t + excess), None

        return lax.scan(least, jnp.zeros_like(mass), jnp.moveaxis(columns, 2, 0))[0]
    above = jnp.maximum(columns[:, :, None] - columns[:, :, :, None], 0)
    above = settle(above) if successors is None else above  # all pairs share it

    def bound(k: int) -> Array:
        terms = [limits[:, :, j] * above[:, :, k, j] for j in range(count) if j != k]
        return combine(jnp.add, [mass * columns[:, :, k], *terms])

    return combine(jnp.minimum, [bound(k) for k in range(count)])


def _fill_in_order(limits: Array, mass: Array, values: Array) -> Array:
    """Fill the best next states first. Whatever is left after a state loses the step down to the next."""
    states, runs = len(values), math.prod(values.shape[1:])
    table = settle(settle(limits.reshape(-1, states, runs)).swapaxes(0, 1))
    order = descending(values).reshape(states, runs)
    order = settle(jnp.concatenate([order, jnp.broadcast_to(order[-1], (1 + -states % BLOCK, runs))]))
    steps = settle(jnp.diff(take(values.reshape(states, runs), (order,)), axis=0))
    pairs = jnp.arange(table.shape[1], dtype=jnp.int32)[:, None]

    def fill(carry: tuple[Array, Array], block: tuple[Array, ...]) -> tuple[tuple[Array, Array], None]:
        total, left = carry
        for state, step in zip(*block, strict=True):
            left -= at_stage(table, state[0]) if runs == 1 else take(table, (state, pairs))
            total += jnp.maximum(left, 0) * step
        return (total, left), None

    left, blocks = mass.reshape(-1, runs), (x.reshape(-1, BLOCK, runs) for x in (order[:-1], steps))
    return lax.scan(fill, (jnp.zeros_like(left), left), tuple(blocks))[0][0].reshape(mass.shape)
