"""Picking actions. Arrays here have a row for each action and a column for each state of each run."""

import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import fold_rows
from jaxpsrl.random._stream import reshuffle

# Values that are equal on paper differ in their last bits after a float32 sum. They must still tie.
TIE_TOLERANCE = 2.0**-20


def first_best(q: Array, best: Array) -> Array:
    """The first action whose value is `best`."""
    return fold_rows(jnp.minimum, lambda action, value: jnp.where(value == best, action, len(q) - 1), q)


def random_best(q: Array, best: Array, bits: Array, stage: Array) -> Array:
    """A uniform choice among the actions whose value is `best`. One set of random bits serves all stages."""
    mask = 2 ** (len(q) - 1).bit_length() - 1
    enough = best - TIE_TOLERANCE * abs(best)

    def priority(action: Array, value: Array, bits: Array) -> Array:
        # The action rides in the low bits, so one maximum both picks it and names it.
        return jnp.where(value >= enough, (reshuffle(bits, stage) >> 1).astype(jnp.int32) & ~mask | action, 0)

    return fold_rows(jnp.maximum, priority, q, bits) & mask


def chosen_values(q: Array, choice: Array) -> Array:
    """The value of a choice: an action for each column, or probabilities shaped like q."""
    if choice.ndim == 2:
        return fold_rows(jnp.add, lambda _, value, weight: weight * value, q, choice)
    return fold_rows(jnp.add, lambda action, value: one_hot(choice, action) * value, q)


def one_hot(choice: Array, action: Array) -> Array:
    """1.0 where they are equal, else 0.0. Arithmetic, because a comparison can compile to a branch for each entry."""
    return (1 - jnp.minimum(abs(choice - action), 1)).astype(jnp.float32)
