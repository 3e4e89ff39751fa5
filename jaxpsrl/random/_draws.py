"""The sampler. Parameters are float32 and valid, and keys may be of any kind."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler import cheap, in_any_run, once
from jaxpsrl._compiler.logarithms import log
from jaxpsrl.random._functions import exp
from jaxpsrl.random._quantiles import log_gamma_ratio, log_uniform_from_bits, normal_from_bits, uniform_from_bits


def bits(key: Array, shape: Sequence[int] = ()) -> Array:
    return jax.random.bits(cheap(key), shape, jnp.uint32)


def split(key: Array, count: int = 2) -> Array:
    return jax.random.split(cheap(key), count)


def uniform(key: Array, shape: Sequence[int]) -> Array:
    return uniform_from_bits(bits(key, shape))


def normal(key: Array, shape: Sequence[int]) -> Array:
    return normal_from_bits(bits(key, shape))


def reward_noise(key: Array, shape: Sequence[int], bernoulli: bool) -> Array:
    """Standard normal; or uniform, with all the digits near 0 that a rare Bernoulli reward needs."""
    if not bernoulli:
        return normal(key, shape)
    return jnp.minimum((bits(key, shape).astype(jnp.float32) + 0.5) * 2.0**-32, 1 - 2.0**-24)


def pay(means: Array, std: Array, noise: Array, bernoulli: bool) -> Array:
    """Rewards, from their `reward_noise`."""
    return (noise < means).astype(jnp.float32) if bernoulli else means + std * noise


def log_gamma_factor(key: Array, a: Array, shape: Sequence[int]) -> Array:
    """log(G / (a + 1)) for G ~ Gamma(a), from G(a) = G(a + 1) U^(1/a).

    Leaving the factor a + 1 out keeps all the digits at large a, where log G itself has few to spare.
    """
    for_size, for_boost = split(key)
    return _boosted(normal(for_size, shape), a + 1, log_uniform_from_bits(bits(for_boost, shape)) / a)


def log_gamma(key: Array, a: Array, shape: Sequence[int]) -> Array:
    return jnp.log1p(a) + log_gamma_factor(key, a, shape)


def dirichlet(key: Array, alpha: Array, shape: Sequence[int]) -> tuple[Array, Array]:
    """Probabilities over the last axis, and their logarithms, which stay finite where they underflow."""
    return _normalise(log_gamma_factor(key, alpha, shape), alpha, -1)


def sticks(key: Array, counts: Array, mass: Array | float) -> tuple[Array, Array]:
    """Probabilities over the first axis, whose last count is 0, and their logarithms.

    An entry with a count weighs Gamma(count). The others share a weight of Gamma(mass) by stick-breaking: the kth has
    G(1) U_1^(1/mass) ... U_k^(1/mass). The last has G(mass + 1) in place of G(1), which is all that is left.
    """
    for_size, for_boost = split(key)
    log_u, counted = log_uniform_from_bits(bits(for_boost, counts.shape)), jnp.minimum(counts, 1)
    boosts = (1 - counted) * jnp.cumsum((1 - counted) * log_u / mass, 0) + counted * log_u / jnp.maximum(counts, 1)
    a = jnp.concatenate([counts[:-1], jnp.full_like(counts[-1:], mass)])
    return _normalise(_boosted(normal(for_size, counts.shape), a + 1, boosts), a, 0)


def beta(key: Array, a: Array, b: Array, shape: Sequence[int]) -> tuple[Array, Array]:
    """Beta(a, b) draws, and their log odds, which stay finite where they round to 0 or 1."""
    for_a, for_b = split(key)
    size_a, log_a = _gamma_parts(for_a, a, shape)
    size_b, log_b = _gamma_parts(for_b, b, shape)
    ratio, factor = size_b / size_a, log_b - log_a
    return 1 / (1 + ratio * exp(factor)), -log(ratio) - factor


def _gamma_parts(key: Array, a: Array, shape: Sequence[int]) -> tuple[Array, Array]:
    """A size, and log(G / size) for G ~ Gamma(a). A beta's shapes are mostly 1 or more, and then need no uniform."""
    for_size, for_boost = split(key)

    def boost() -> Array:
        return jnp.where(a < 1, log_uniform_from_bits(bits(for_boost, shape)) / a, 0)

    size = jnp.where(a < 1, a + 1, a)
    boosts = lax.cond(in_any_run(a.min() < 1), boost, lambda: jnp.zeros(shape, jnp.float32))
    return size, _boosted(normal(for_size, shape), size, boosts)


@jax.jit
def _boosted(z: Array, size: Array, boost: Array) -> Array:
    return log_gamma_ratio(z, size) + boost


def _normalise(factor: Array, alpha: Array, axis: int) -> tuple[Array, Array]:
    factor = once(factor)  # it can be near -1e30, where two roundings of it would be far apart
    factor -= factor.max(axis, keepdims=True)
    weights = _weights(factor, alpha)
    total = weights.sum(axis, keepdims=True)
    return weights / total, factor + jnp.log((alpha + 1) / total)


@jax.jit
def _weights(factor: Array, alpha: Array) -> Array:
    return (alpha + 1) * exp(factor)
