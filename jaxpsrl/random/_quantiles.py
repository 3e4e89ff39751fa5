"""The fixed maps that turn random bits into uniform, normal and gamma draws."""

import itertools
import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import elementwise
from jaxpsrl.random._coefficients import EXP2, GAMMA, NORMAL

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
        return _from_bits(lax.bitcast_convert_type(size, jnp.uint32) ^ (bits << 31))

    return elementwise(quantile, bits, elementwise(lambda bits: _log(tail(bits) * (2 - tail(bits))), bits))


def log_gamma_ratio(z: Array, a: Array) -> Array:
    """log(G / a), where G is the quantile of Gamma(a) that matches the standard normal z. Needs a >= 1."""
    inverse = 1 / a
    columns = ([c for c in column if c is not None] for column in itertools.zip_longest(*GAMMA))
    return _polynomial([_polynomial(column, inverse) for column in columns], z * jnp.sqrt(inverse))


def exp(x: Array) -> Array:
    """`jnp.exp` at half its cost. It is 0 below -88, and infinite above 89."""
    power = jnp.clip(x * math.log2(math.e), -127, 128)
    whole = jnp.floor(power)
    return _polynomial(EXP2, power - whole) * _from_bits((whole.astype(jnp.int32) + 127) << 23)


def _log(x: Array) -> Array:
    """log(x) for finite x above 1e-37, at half the cost of `jnp.log`, which also handles every other case."""
    bits = lax.bitcast_convert_type(x, jnp.int32)
    exponent = (bits - SQRT_HALF_BITS) >> 23
    mantissa = _from_bits(bits - (exponent << 23))
    s = (mantissa - 1) / (mantissa + 1)  # log(mantissa) = 2 atanh(s), and |s| < 0.18
    return _to_float(exponent) * math.log(2) + s * _polynomial((2, 2 / 3, 2 / 5, 2 / 7), s * s)


def _to_float(bits: Array) -> Array:
    # CPUs convert signed integers in one instruction, and unsigned ones in several.
    return bits.astype(jnp.int32).astype(jnp.float32)


def _from_bits(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, jnp.float32)


def _polynomial(coefficients: Sequence[Array | float], x: Array) -> Array:
    if len(coefficients) > 6:  # two short chains of products run side by side
        return _polynomial(coefficients[::2], x * x) + x * _polynomial(coefficients[1::2], x * x)
    total = jnp.asarray(coefficients[-1], jnp.float32)
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total
