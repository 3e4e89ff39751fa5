"""An exponential at half the cost of XLA's."""

import math

import jax.numpy as jnp
from jax import Array

from jaxpsrl._compiler.logarithms import from_bits, polynomial
from jaxpsrl.random._coefficients import EXP2


def exp(x: Array) -> Array:
    """It is 0 below -88, and infinite above 89."""
    power = jnp.clip(x * math.log2(math.e), -127, 128)
    whole = jnp.floor(power)
    return polynomial(EXP2, power - whole) * from_bits((whole.astype(jnp.int32) + 127) << 23)
