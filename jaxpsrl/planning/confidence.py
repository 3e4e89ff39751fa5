"""Confidence sets, one for each pair, and the inner maximisation of extended value iteration over them.

Each set has the best plausible `rewards` (S, A) and a method `maximise`, which turns next-stage values (S,) into
Q (S, A): that reward plus the greatest p . V over the set.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler import by_rows, compiled_once, named
from jaxpsrl._compiler.logarithms import log1p
from jaxpsrl._precision import in_float32
from jaxpsrl._record import Record

KL_STEPS = 14
KL_REACH = 15.0  # ν - max V is sought within a factor exp(±15) of the values' span


@dataclass(frozen=True, eq=False)
class Sets(Record, ABC):
    rewards: Array

    def maximise(self, values: Array) -> Array:
        sets, values = in_float32((self, values))
        best = values.max()
        return best + (sets.rewards + sets.best_mean(values - best))

    @abstractmethod
    def best_mean(self, deficits: Array) -> Array:
        """The greatest p . V (S, A), for values whose greatest is 0. Equal values then give equal Q, and tie."""


@dataclass(frozen=True, eq=False)
class L1Ball(Sets):
    """Rows p with |p - centre|₁ <= radius. `centre` is (S, A, S'), and one that is all 0 allows every row."""

    centre: Array
    radius: Array

    @compiled_once
    def best_mean(self, deficits: Array) -> Array:
        # Half of the radius moves from the worst states to the best, whose deficit is 0.
        return _best_share(self.centre, jnp.maximum(0, self.centre.sum(-1) - self.radius / 2), deficits)


@dataclass(frozen=True, eq=False)
class Intervals(Sets):
    """Rows p with low <= p <= high in every entry, both (S, A, S')."""

    low: Array
    high: Array

    @compiled_once
    def best_mean(self, deficits: Array) -> Array:
        spare = jnp.maximum(0, 1 - self.low.sum(-1))
        return self.low @ deficits + _best_share(self.high - self.low, spare, deficits)


@dataclass(frozen=True, eq=False)
class KLBall(Sets):
    """Rows p with KL(centre ‖ p) <= radius. `centre` is (S, A, S'), and one that is all 0 allows every row."""

    centre: Array
    radius: Array

    @compiled_once
    def best_mean(self, deficits: Array) -> Array:
        span = jnp.maximum(-deficits.min(), 1e-20)
        return span * _least_kl_bound(self.centre, -deficits / span, self.radius)


@by_rows
def _least_kl_bound(centre: Array, losses: Array, radius: Array) -> Array:
    """The dual: the least of ν - exp(Σ centre log(ν - V) - radius) over ν = max V + x, by bisection on log x."""

    def dual(log_x: Array) -> tuple[Array, Array]:
        ratio = losses * jnp.exp(-log_x)[..., None]
        logs = (centre * jax.jit(log1p)(ratio)).sum(-1) - radius
        near, far = (centre / (1 + ratio)).sum(-1), (centre * ratio / (1 + ratio)).sum(-1)
        # near + far = 1. Whichever is small has the digits.
        falling = logs + jnp.where(far < 0.5, jnp.log1p(-far), jnp.log(near)) > 0
        return -jnp.exp(log_x) * jnp.expm1(logs), falling

    def halve(log_x: Array, step: Array) -> tuple[Array, None]:
        return log_x + jnp.where(dual(log_x)[1], step, -step), None

    steps = jnp.array([KL_REACH / 2**i for i in range(1, KL_STEPS + 1)], jnp.float32)
    return jnp.minimum(0, dual(lax.scan(halve, jnp.zeros(centre.shape[:-1], jnp.float32), steps)[0])[0])


@named("best_share")
def _best_share(limits: Array, mass: Array, deficits: Array) -> Array:
    """The greatest x . V over 0 <= x <= limits with Σ x = mass: fill the limits from the best state down."""
    order = jnp.argsort(-deficits)
    left = jnp.maximum(mass[..., None] - jnp.cumsum(limits[..., order], -1), 0)
    # The mass that is left after a state loses the gap to the next one.
    return (left[..., :-1] * jnp.diff(deficits[order])).sum(-1)


@by_rows
def variance(transitions: Array, values: Array, mean: Array) -> Array:
    """The variance (S, A) of the next state's value, about its `mean`, which is `transitions @ values`."""
    return (transitions * (values - mean[..., None]) ** 2).sum(-1)
