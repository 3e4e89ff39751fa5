"""Confidence sets, one for each pair, and the inner maximisation of extended value iteration over them.

Each set has the best plausible `rewards` (S, A) and a method `maximise`, which turns next-stage values (S,) into
Q (S, A): that reward plus the greatest p . V over the set. Every array may end in a run axis.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import at_stage, combine, descending, elementwise, fold, in_float32, settle, take
from jaxpsrl._record import Record
from jaxpsrl.planning.dynamics import by_column, sum_columns
from jaxpsrl.random._functions import log1p

FEW_COLUMNS = 12  # beyond this, LLVM stops vectorising the dual
BLOCK = 4  # next states filled in one pass
KL_STEPS = 14
KL_REACH = 15.0  # ν - max V is sought within a factor exp(±15) of the values' span


Maximiser = Callable[[Array], Array]


class Sets(Record, ABC):
    def maximise(self, values: Array) -> Array:
        sets, values = in_float32((self, values))
        best = settle(fold(jnp.maximum, values, 0))
        return best + sets.maximiser()(settle(values - best))

    @abstractmethod
    def maximiser(self) -> Maximiser:
        """`maximise` for values whose greatest is 0, with the work that does not depend on them already done.

        Equal values then give exactly equal Q, and tie.
        """


@dataclass(frozen=True, eq=False)
class Ball(Sets):
    """Rows within `radius` (S, A) of `centre`. A centre that is all 0 allows every row.

    `centre` is (S, A, S'), or (S, A, K) with `successors` listing the next state of each column.
    """

    rewards: Array
    centre: Array
    radius: Array
    successors: Array | None = None


class L1Ball(Ball):
    """Rows p with |p - centre|₁ <= radius."""

    def maximiser(self) -> Maximiser:
        kept = settle(jnp.maximum(0, fold(jnp.add, self.centre, 2) - self.radius / 2))
        return _backup(self.rewards, _best_share(self.centre, kept, self.successors))


@dataclass(frozen=True, eq=False)
class Intervals(Sets):
    """Rows p with low <= p <= high in every entry, both (S, A, S')."""

    rewards: Array
    low: Array
    high: Array

    def maximiser(self) -> Maximiser:
        spare = settle(jnp.maximum(0, 1 - fold(jnp.add, self.low, 2)))
        share = _best_share(settle(self.high - self.low), spare, None)
        return _backup(self.rewards, lambda v: sum_columns(jnp.multiply, self.low, v[None, None]) + share(v))


class KLBall(Ball):
    """Rows p with KL(centre ‖ p) <= radius."""

    def maximiser(self) -> Maximiser:
        return _backup(self.rewards, self._best_mean)

    def _best_mean(self, deficits: Array) -> Array:
        """The dual: the least of ν - exp(Σ centre log(ν - V) - radius) over ν = max V + x, by bisection on log x."""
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
        return span * jnp.minimum(0, dual(log_x)[0])


def _backup(rewards: Array, best_mean: Maximiser) -> Maximiser:
    return lambda deficits: rewards + best_mean(deficits)


def _best_share(limits: Array, mass: Array, successors: Array | None) -> Maximiser:
    """From values whose greatest is 0 to the greatest x . V over 0 <= x <= limits with Σ x = mass."""
    if successors is not None or limits.shape[2] <= FEW_COLUMNS:
        return lambda values: _least_bound(limits, mass, by_column(values, successors), shared=successors is None)
    by_state = settle(settle(limits.reshape(-1, limits.shape[2], math.prod(limits.shape[3:]))).swapaxes(0, 1))
    return lambda values: _fill_in_order(by_state, mass, values)


def _least_bound(limits: Array, mass: Array, columns: Array, shared: bool) -> Array:
    """By duality the share is the least of mass t + Σ limits max(V - t, 0) over t, reached at one of the values."""
    if (count := limits.shape[2]) > FEW_COLUMNS:  # written out, it would be slow to compile

        def least(best: Array, t: Array) -> tuple[Array, None]:
            excess = sum_columns(lambda limit, v, t: limit * jnp.maximum(v - t, 0), limits, columns, t)
            return jnp.minimum(best, mass * t + excess), None

        return lax.scan(least, jnp.zeros_like(mass), jnp.moveaxis(columns, 2, 0))[0]
    above = jnp.maximum(columns[:, :, None] - columns[:, :, :, None], 0)
    above = settle(above) if shared else above

    def bound(k: int) -> Array:
        terms = [limits[:, :, j] * above[:, :, k, j] for j in range(count) if j != k]
        return combine(jnp.add, [mass * columns[:, :, k], *terms])

    return combine(jnp.minimum, [bound(k) for k in range(count)])


def _fill_in_order(table: Array, mass: Array, values: Array) -> Array:
    """Fill limits (S', pairs, runs) from the best state down. What is left after each loses the step to the next."""
    states, _, runs = table.shape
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
