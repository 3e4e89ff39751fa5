"""The fixed maps that turn random bits into uniform, normal and gamma draws."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl.random._coefficients import GAMMA, NORMAL


def uniform_from_bits(bits: Array) -> Array:
    """The midpoints of 2^23 equal cells, so never 0 or 1."""
    return (_to_float(bits >> 9) + 0.5) * 2.0**-23


def normal_from_bits(bits: Array) -> Array:
    """One bit gives the sign and 31 the probability of a larger |z|, so the tails reach 6.3 deviations."""
    tail = (_to_float(bits >> 1) + 0.5) * 2.0**-31
    size = (1 - tail) * _polynomial(NORMAL, jnp.sqrt(4 - jnp.log(tail * (2 - tail))) - 3)
    return jnp.where(bits & 1 == 0, size, -size)


def log_gamma_ratio(z: Array, a: Array) -> Array:
    """log(G / a), where G is the quantile of Gamma(a) that matches the standard normal z. Needs a >= 1."""
    root = lax.rsqrt(a)
    x = z * root
    return _polynomial([_polynomial(row, x) for row in GAMMA], root * root)


def _to_float(bits: Array) -> Array:
    # CPUs convert signed integers in one instruction, and unsigned ones in several.
    return bits.astype(jnp.int32).astype(jnp.float32)


def _polynomial(coefficients: Sequence[Array | float], x: Array) -> Array:
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total
