"""The fixed maps that turn random bits into uniform, normal and gamma draws."""

import itertools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler.logarithms import from_bits, log, polynomial
from jaxpsrl.random._coefficients import GAMMA, NORMAL


def uniform_from_bits(bits: Array) -> Array:
    """The midpoints of 2^23 equal cells, so never 0 or 1."""
    return (_to_float(bits >> 9) + 0.5) * 2.0**-23


@jax.jit
def log_uniform_from_bits(bits: Array) -> Array:
    return log(uniform_from_bits(bits))


def normal_from_bits(bits: Array) -> Array:
    """One bit gives the sign and 31 the probability of a larger |z|, so the tails reach 6.3 deviations."""
    return _normal_quantile(bits, _log_depth(bits))


def log_gamma_ratio(z: Array, a: Array) -> Array:
    """log(G / a), where G is the quantile of Gamma(a) that matches the standard normal z. Needs a >= 1."""
    inverse = 1 / a
    columns = ([c for c in column if c is not None] for column in itertools.zip_longest(*GAMMA))
    return polynomial([polynomial(column, inverse) for column in columns], z * jnp.sqrt(inverse))


def _tail(bits: Array) -> Array:
    return (_to_float(bits >> 1) + 0.5) * 2.0**-31


@jax.jit
def _log_depth(bits: Array) -> Array:
    tail = _tail(bits)
    return log(tail * (2 - tail))


@jax.jit
def _normal_quantile(bits: Array, depth: Array) -> Array:
    size = (1 - _tail(bits)) * polynomial(NORMAL, jnp.sqrt(4 - depth) - 3)
    return from_bits(lax.bitcast_convert_type(size, jnp.uint32) ^ (bits << 31))


def _to_float(bits: Array) -> Array:
    # CPUs convert signed integers in one instruction, and unsigned ones in several.
    return bits.astype(jnp.int32).astype(jnp.float32)
