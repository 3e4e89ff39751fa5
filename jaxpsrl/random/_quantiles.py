"""The fixed maps that turn random bits into uniform, normal and gamma draws."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import elementwise
from jaxpsrl.random._coefficients import GAMMA, NORMAL

SQRT_HALF_BITS = 0x3F3504F3


def uniform_from_bits(bits: Array) -> Array:
    """The midpoints of 2^23 equal cells, so never 0 or 1."""
    return (_to_float(bits >> 9) + 0.5) * 2.0**-23


def log_uniform_from_bits(bits: Array) -> Array:
    return elementwise(lambda bits: _log(uniform_from_bits(bits)), bits)


def normal_from_bits(bits: Array) -> Array:
    """One bit gives the sign and 31 the probability of a larger |z|, so the tails reach 6.3 deviations."""

    def tail(bits: Array) -> Array:
        return (_to_float(bits >> 1) + 0.5) * 2.0**-31

    def quantile(bits: Array, depth: Array) -> Array:
        size = (1 - tail(bits)) * _polynomial(NORMAL, jnp.sqrt(4 - depth) - 3)
        return jnp.where(bits & 1 == 0, size, -size)

    return elementwise(quantile, bits, elementwise(lambda bits: _log(tail(bits) * (2 - tail(bits))), bits))


def log_gamma_ratio(z: Array, a: Array) -> Array:
    """log(G / a), where G is the quantile of Gamma(a) that matches the standard normal z. Needs a >= 1."""
    root = lax.rsqrt(a)
    x = z * root
    return _polynomial([_polynomial(row, x) for row in GAMMA], root * root)


def _log(x: Array) -> Array:
    """log(x) for finite x above 1e-37, at half the cost of `jnp.log`, which also handles every other case."""
    bits = lax.bitcast_convert_type(x, jnp.int32)
    exponent = (bits - SQRT_HALF_BITS) >> 23
    mantissa = lax.bitcast_convert_type(bits - (exponent << 23), jnp.float32)
    s = (mantissa - 1) / (mantissa + 1)  # log(mantissa) = 2 atanh(s), and |s| < 0.18
    return _to_float(exponent) * math.log(2) + s * _polynomial((2, 2 / 3, 2 / 5, 2 / 7), s * s)


def _to_float(bits: Array) -> Array:
    # CPUs convert signed integers in one instruction, and unsigned ones in several.
    return bits.astype(jnp.int32).astype(jnp.float32)


def _polynomial(coefficients: Sequence[Array | float], x: Array) -> Array:
    total = jnp.asarray(coefficients[-1], jnp.float32)
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total
