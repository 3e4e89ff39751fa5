"""Picking the best action."""

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import fold, settle
from jaxpsrl.random._stream import Stream

# Values that are equal on paper differ in their last bits after a float32 sum. They must still tie.
TIE_TOLERANCE = 2.0**-20


def best_actions(q: Array, stream: Stream | None = None) -> Array:
    """The best action for values (H, S, A, runs). Ties are uniform with a stream, and go to the first without."""
    actions = q.shape[2]
    best = settle(fold(jnp.maximum, q, 2))[:, :, None]
    action = lax.broadcasted_iota(jnp.int32, q.shape, 2)
    if stream is None:
        return fold(jnp.minimum, jnp.where(q == best, action, actions - 1), 2)
    # Each action's number rides in the low bits of a random priority, so one maximum both picks and names it.
    mask = 2 ** (actions - 1).bit_length() - 1
    priority = (stream.bits(q.shape[:3]) >> 1).astype(jnp.int32) & ~mask | action
    return fold(jnp.maximum, jnp.where(q >= best - TIE_TOLERANCE * abs(best), priority, 0), 2) & mask
