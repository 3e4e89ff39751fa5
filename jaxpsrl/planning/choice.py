"""Picking actions. Arrays here have a row for each action and a column for each state of each run."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import at_stage, flatten, fold_rows
from jaxpsrl.random._stream import Stream, reshuffle

# Values that are equal on paper differ in their last bits after a float32 sum. They must still tie.
TIE_TOLERANCE = 2.0**-20
WIDEST_SPREAD = 8  # in reward ranges; values can drift apart without end, but a tie must not widen with them


@dataclass(frozen=True)
class Ties:
    """Which values count as equal, and which of those actions is chosen. With no `bits` or `logits`, the first is.

    Attributes:
        reward_range: the width of the rewards' range.
        size: what has been taken off the values, if their rounding still reflects it.
        bits: random words, for a uniform choice.
        logits: the log odds of drawn rewards, which round to 0 or 1 but are never equal. They may lead with the stage.
    """

    reward_range: Array | float = 1.0
    size: Array | float = 0.0
    bits: Array | None = None
    logits: Array | None = None

    @classmethod
    def of(
        cls, stream: Stream | None, states: int, actions: int, logits: Array | None = None, **scales: Array | float
    ) -> "Ties":
        """`logits` are laid out as an MDP's rewards are."""
        if stream is None:
            return cls(**scales)  # type: ignore[arg-type]
        if logits is None:
            return cls(bits=flatten(stream.bits((actions, states)), 1), **scales)  # type: ignore[arg-type]
        return cls(logits=flatten(logits.swapaxes(-2, -3), logits.ndim - 2), **scales)  # type: ignore[arg-type]

    def slack(self, best: Array) -> Array:
        """How far below the best a value still ties. Values are relative, so their size is their spread."""
        return TIE_TOLERANCE * jnp.minimum(abs(best) + self.size, WIDEST_SPREAD * self.reward_range)

    def choose(self, q: Array, best: Array, stage: Array) -> Array:
        """An action whose value is `best`. One set of random bits serves all stages."""
        if self.bits is None and self.logits is None:
            return first_best(q, best)
        mask = 2 ** (len(q) - 1).bit_length() - 1
        enough = best - self.slack(best)

        def priority(action: Array, value: Array, key: Array) -> Array:
            rank = reshuffle(key, stage) if self.logits is None else _in_order(key)
            # The action rides in the low bits, so one maximum both picks it and names it.
            return jnp.where(value >= enough, (rank >> 1).astype(jnp.int32) & ~mask | action, 0)

        keys = self.bits if self.logits is None else at_stage(self.logits, stage, self.logits.ndim == 3)
        assert keys is not None
        return fold_rows(jnp.maximum, priority, q, keys) & mask


def first_best(q: Array, best: Array) -> Array:
    """The first action whose value is `best`."""
    return fold_rows(jnp.minimum, lambda action, value: jnp.where(value == best, action, len(q) - 1), q)


def chosen_values(q: Array, choice: Array) -> Array:
    """The value of a choice: an action for each column, or probabilities shaped like q."""
    if choice.ndim == 2:
        return fold_rows(jnp.add, lambda _, value, weight: weight * value, q, choice)
    return fold_rows(jnp.add, lambda action, value: one_hot(choice, action) * value, q)


def one_hot(choice: Array, action: Array) -> Array:
    """1.0 where they are equal, else 0.0. Arithmetic, because a comparison can compile to a branch for each entry."""
    return (1 - jnp.minimum(abs(choice - action), 1)).astype(jnp.float32)


def _in_order(x: Array) -> Array:
    """Unsigned words in the order of the floats: a negative one has all its bits flipped, and any other its sign."""
    bits = lax.bitcast_convert_type(x, jnp.int32)
    return lax.bitcast_convert_type(bits ^ ((bits >> 31) | -(2**31)), jnp.uint32)
