"""Draws from rows of probabilities.

Each outcome owns a whole number of the 2^32 random words. Cumulative floats would lose any probability below 1e-7.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._compiler import named

LAST = np.uint32(2**32 - 1)  # no outcome owns it, so that the last edge fits a word


def edges(probabilities: Array) -> Array:
    """How many words each outcome and those before it own. A row's likeliest outcome makes up for the rounding."""
    owned = jnp.minimum(lax.stop_gradient(probabilities) * 2.0**32 + 0.5, 2.0**32 - 256).astype(jnp.uint32)
    spare = LAST - owned.sum(-1, keepdims=True, dtype=jnp.uint32)
    likeliest = jnp.arange(owned.shape[-1]) == owned.argmax(-1, keepdims=True)
    return jnp.cumsum(owned + likeliest * spare, -1, jnp.uint32)


def outcome(edges: Array, row: tuple[Array, ...], word: Array) -> Array:
    """The outcome of the row that owns a random word."""
    return _owner(edges, jnp.minimum(word, LAST - 1), *row)


@named("owner")
def _owner(edges: Array, word: Array, *row: Array) -> Array:
    return (edges[row] <= word[..., None]).sum(-1, dtype=jnp.int32)
