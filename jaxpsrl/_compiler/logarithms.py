"""Logarithms that handle only the usual cases, at half the cost of XLA's or less."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

SQRT_HALF_BITS = 0x3F3504F3


def log(x: Array) -> Array:
    """For finite x above 1e-37."""
    exponent, mantissa = _split(x)
    return _log(exponent, mantissa - 1, mantissa)


def log1p(x: Array) -> Array:
    """For finite x above -1."""
    exponent, mantissa = _split(1 + x)
    return _log(exponent, jnp.where(exponent == 0, x, mantissa - 1), mantissa)


def polynomial(coefficients: Sequence[Array | float], x: Array) -> Array:
    """The lowest power comes first."""
    if len(coefficients) > 6:  # two short chains of products run side by side
        square = x * x
        return polynomial(coefficients[::2], square) + x * polynomial(coefficients[1::2], square)
    total = jnp.asarray(coefficients[-1], jnp.float32)
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def from_bits(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, jnp.float32)


def _split(x: Array) -> tuple[Array, Array]:
    """x = 2^exponent mantissa, with a mantissa from √½ to √2."""
    bits = lax.bitcast_convert_type(x, jnp.int32)
    exponent = (bits - SQRT_HALF_BITS) >> 23
    return exponent, from_bits(bits - (exponent << 23))


def _log(exponent: Array, less_one: Array, mantissa: Array) -> Array:
    s = less_one / (mantissa + 1)  # log(mantissa) = 2 atanh(s), and |s| < 0.18
    return exponent.astype(jnp.float32) * math.log(2) + s * polynomial((2, 2 / 3, 2 / 5, 2 / 7), s * s)
