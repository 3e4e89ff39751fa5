"""Draws from rows of probabilities, by bisection. Tables end in an axis of outcomes and then one of runs.

Each outcome owns a whole number of the 2^32 random words. Cumulative floats would lose any probability below 1e-7.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._arrays import fold, settle, take

LAST = np.uint32(2**32 - 1)  # no outcome owns it, so that the last edge fits a word


def edges(probabilities: Array) -> Array:
    """How many words each outcome and those before it own. A row's likeliest outcome makes up for the rounding."""
    p = settle(jnp.moveaxis(lax.stop_gradient(probabilities), -2, 0))
    owned = settle(jnp.minimum(p * 2.0**32 + 0.5, 2.0**32 - 256).astype(jnp.uint32))
    most, spare = settle(fold(jnp.maximum, owned, 0)), LAST - lax.reduce_sum(owned, (0,))

    def add(carry: tuple[Array, Array], words: Array) -> tuple[tuple[Array, Array], Array]:
        total, spare = carry
        given = jnp.where(words == most, spare, 0)
        return (total + words + given, spare - given), total + words + given

    return jnp.moveaxis(lax.scan(add, (jnp.zeros_like(most), spare), owned)[1], 0, -2)


def bisect(edges: Array, row: tuple[Array, ...], bits: Array) -> Array:
    """The outcome of the row that owns a random word."""
    count, word = edges.shape[-2], jnp.minimum(bits, LAST - 1)
    below = jnp.zeros(bits.shape, jnp.int32)
    while count > 1:
        half = count // 2
        below += ~_is_less(word, take(edges, (*row, below + half - 1))) & half
        count -= half
    return below


def _is_less(x: Array, y: Array) -> Array:
    """All ones if x < y, from the carry of y + ~x. A comparison would compile to a branch, and be mispredicted."""
    return lax.bitcast_convert_type((~x & y) + ((~x ^ y) >> 1), jnp.int32) >> 31
