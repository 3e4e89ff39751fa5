"""The sampler. Shapes here are model shapes: the stream's runs are appended, and parameters may end in that axis."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import fold, settle
from jaxpsrl.random._quantiles import log_gamma_ratio, normal_from_bits, uniform_from_bits
from jaxpsrl.random._stream import Stream, split


def uniform(stream: Stream, shape: Sequence[int]) -> Array:
    return uniform_from_bits(stream.bits(shape))


def normal(stream: Stream, shape: Sequence[int]) -> Array:
    return settle(normal_from_bits(stream.bits(shape)))


def _log_gamma_factor(stream: Stream, a: Array, shape: Sequence[int]) -> Array:
    """log(G / (a + 1)) for G ~ Gamma(a), from G(a) = G(a + 1) U^(1/a).

    Leaving the factor a + 1 out keeps all the digits at large a, where log G itself has few to spare.
    """
    for_size, for_boost = split(stream)
    boost = settle(jnp.log(uniform(for_boost, shape)))
    return settle(log_gamma_ratio(normal(for_size, shape), a + 1) + boost / a)


def log_gamma(stream: Stream, a: Array, shape: Sequence[int]) -> Array:
    return jnp.log1p(a) + _log_gamma_factor(stream, a, shape)


def dirichlet(stream: Stream, alpha: Array, shape: Sequence[int]) -> tuple[Array, Array]:
    """Probabilities over the last axis of `shape`, and their logarithms, which stay finite where they underflow."""
    axis = len(shape) - 1
    factor = _log_gamma_factor(stream, alpha, shape)
    factor -= jnp.expand_dims(settle(fold(jnp.maximum, factor, axis)), axis)
    weights = settle((alpha + 1) * jnp.exp(factor))
    total = jnp.expand_dims(settle(fold(jnp.add, weights, axis)), axis)
    return weights / total, factor + jnp.log((alpha + 1) / total)


def logit_beta(stream: Stream, a: Array, b: Array, shape: Sequence[int]) -> Array:
    """The log odds of a Beta(a, b) draw."""
    for_a, for_b = split(stream)
    return jnp.log((a + 1) / (b + 1)) + (_log_gamma_factor(for_a, a, shape) - _log_gamma_factor(for_b, b, shape))
