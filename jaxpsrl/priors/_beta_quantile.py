"""Upper quantiles of the beta distribution in float32. JAX has none, and its CDF loses its digits at large counts."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln, ndtri

from jaxpsrl._compiler import compiled_once

NEWTON_STEPS = 6
NODES, WEIGHTS = np.polynomial.legendre.leggauss(16)
DEPTH = 14.0  # the tail is integrated until the density has fallen by about this many nats


@compiled_once
def beta_upper_logit(a: Array, b: Array, tail: Array) -> Array:
    """The log odds of the x with P(Beta(a, b) > x) = tail, for tail <= 1/2.

    Newton's method on the log of the tail, which is concave in the log odds. The tail comes from Gauss's quadrature.
    """
    n, small, side = a + b, jnp.minimum(a, b), jnp.where(a < b, 1.0, -1.0)
    deviation = jnp.sqrt(n / (a * b))
    log_total = jnp.log(deviation * math.sqrt(2 * math.pi)) + _stirling(a) + _stirling(b) - _stirling(n)
    nodes, weights = (jnp.float32(x / 2).reshape(-1, *[1] * n.ndim) for x in (NODES + 1, WEIGHTS))

    def log_density(offset: Array) -> Array:
        """Of the log odds, relative to their mode, at this distance from it."""
        d = side * offset
        near = jnp.minimum(d, 60)  # beyond this it is a straight line, and exp would overflow
        return small * d - n * (jnp.log1p(small / n * jnp.expm1(near)) + (d - near))

    def newton(_: Array, offset: Array) -> Array:
        slope = n * jax.nn.sigmoid(offset + jnp.log(a / b)) - a
        reach = jnp.minimum(math.sqrt(2 * DEPTH) * deviation + DEPTH / b, DEPTH / jnp.maximum(slope, 1e-20))
        here = log_density(offset)
        hazard_inverse = reach * (weights * jnp.exp(log_density(offset + reach * nodes) - here)).sum(0)
        return offset + (here + jnp.log(hazard_inverse / tail) - log_total) * hazard_inverse

    # No log odds of a beta fall off more slowly than those of a gamma do, which caps the start.
    start = jnp.minimum(-ndtri(tail) * deviation, jnp.log1p((2 - 2 * jnp.log(tail)) / a) - jnp.log(tail) / b)
    return lax.fori_loop(0, NEWTON_STEPS, newton, start) + jnp.log(a / b)


def _stirling(x: Array) -> Array:
    """log Γ(x) less Stirling's approximation."""
    exact = gammaln(x) - (x - 0.5) * jnp.log(x) + x - math.log(2 * math.pi) / 2
    return jnp.where(x < 8, exact, (1 - 1 / (30 * x * x)) / (12 * x))
