"""The sampler. Shapes here are model shapes: the stream's runs are appended, and parameters may end in that axis."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import elementwise, flatten, fold, settle, zero_unless
from jaxpsrl.random._functions import exp, log
from jaxpsrl.random._quantiles import log_gamma_ratio, log_uniform_from_bits, normal_from_bits, uniform_from_bits
from jaxpsrl.random._stream import Stream, split


def uniform(stream: Stream, shape: Sequence[int]) -> Array:
    return uniform_from_bits(stream.bits(shape))


def normal(stream: Stream, shape: Sequence[int]) -> Array:
    return normal_from_bits(stream.bits(shape))


def reward_noise(stream: Stream, shape: Sequence[int], bernoulli: bool) -> Array:
    """Standard normal; or uniform, with all the digits near 0 that a rare Bernoulli reward needs."""
    if not bernoulli:
        return normal(stream, shape)
    return jnp.minimum((stream.bits(shape).astype(jnp.float32) + 0.5) * 2.0**-32, 1 - 2.0**-24)


def log_gamma_factor(stream: Stream, a: Array, shape: Sequence[int]) -> Array:
    """log(G / (a + 1)) for G ~ Gamma(a), from G(a) = G(a + 1) U^(1/a).

    Leaving the factor a + 1 out keeps all the digits at large a, where log G itself has few to spare.
    """
    for_size, for_boost = split(stream)
    log_u = log_uniform_from_bits(for_boost.bits(shape))
    return elementwise(lambda z, log_u, a: log_gamma_ratio(z, a + 1) + log_u / a, normal(for_size, shape), log_u, a)


def log_gamma(stream: Stream, a: Array, shape: Sequence[int]) -> Array:
    return jnp.log1p(a) + log_gamma_factor(stream, a, shape)


def dirichlet(stream: Stream, alpha: Array, shape: Sequence[int]) -> tuple[Array, Array]:
    """Probabilities over the last axis of `shape`, and their logarithms, which stay finite where they underflow."""
    return normalise(log_gamma_factor(stream, alpha, shape), alpha, len(shape) - 1)


def sticks(stream: Stream, counts: Array, mass: Array, shape: Sequence[int]) -> Array:
    """Probabilities over the first axis, whose counts are positive up to some entry and then 0.

    An entry with a count weighs Gamma(count). The others share a weight of Gamma(mass) by stick-breaking: the kth has
    G(1) U_1^(1/mass) ... U_k^(1/mass). The last has G(mass + 1) in place of G(1), which is all that is left.
    """
    for_size, for_boost = split(stream)

    def shrink(total: Array, column: tuple[Array, Array]) -> tuple[Array, Array]:
        count, log_u = column
        total = settle(total + (1 - jnp.minimum(count, 1)) * log_u / mass)
        return total, settle(total + log_u * jnp.minimum(count, 1) / jnp.maximum(count, 1))

    boosts = lax.scan(shrink, jnp.zeros_like(counts[0]), (counts, log_uniform_from_bits(for_boost.bits(shape))))[1]
    a = jnp.concatenate([counts[:-1], jnp.full_like(counts[-1:], mass)])
    factor = elementwise(lambda z, boost, a: log_gamma_ratio(z, a + 1) + boost, normal(for_size, shape), boosts, a)
    return normalise(factor, a, 0)[0]


def normalise(factor: Array, alpha: Array, axis: int) -> tuple[Array, Array]:
    factor -= jnp.expand_dims(settle(fold(jnp.maximum, factor, axis)), axis)
    weights = elementwise(lambda a, x: (a + 1) * exp(x), alpha, factor)
    total = jnp.expand_dims(settle(fold(jnp.add, weights, axis)), axis)
    return weights / total, factor + jnp.log((alpha + 1) / total)


def beta(stream: Stream, a: Array, b: Array, shape: Sequence[int]) -> tuple[Array, Array]:
    """Beta(a, b) draws, and their log odds, which stay finite where they round to 0 or 1."""
    for_a, for_b = split(stream)
    (size_a, log_a), (size_b, log_b) = _gamma_parts(for_a, a, shape), _gamma_parts(for_b, b, shape)
    ratio, factor = size_b / size_a, log_b - log_a
    return 1 / (1 + ratio * exp(factor)), -log(ratio) - factor


def _gamma_parts(stream: Stream, a: Array, shape: Sequence[int]) -> tuple[Array, Array]:
    """A size, and log(G / size) for G ~ Gamma(a). A beta's shapes are mostly 1 or more, and then need no uniform."""
    (for_size, for_boost), a = split(stream), jnp.broadcast_to(a, (*shape, *stream.runs))

    def boost() -> Array:
        return jnp.where(a < 1, log_uniform_from_bits(for_boost.bits(shape)) / a, 0)

    def factor(z: Array, size: Array, boost: Array) -> Array:
        return log_gamma_ratio(z, size) + boost

    size = settle(jnp.where(a < 1, a + 1, a))
    needed = flatten((a < 1).astype(jnp.int32)).sum() > 0
    return size, elementwise(factor, normal(for_size, shape), size, zero_unless(needed, boost, a.shape))
