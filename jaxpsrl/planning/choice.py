"""Picking actions. Values here have the actions on their first axis."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler import named, reshuffle
from jaxpsrl._record import STATIC, Record
from jaxpsrl.models import at_stage
from jaxpsrl.random._draws import bits

# Values that are equal on paper differ in their last bits after a float32 sum. They must still tie.
TIE_TOLERANCE = 2.0**-20
WIDEST_SPREAD = 8  # in reward ranges; values can drift apart without end, but a tie must not widen with them


@dataclass(frozen=True, eq=False)
class Ties(Record):
    """Which values count as equal, and which of those actions is chosen. With no `words` or `logits`, the first is.

    Attributes:
        reward_range: the width of the rewards' range.
        size: what has been taken off the values, if their rounding still reflects it.
        words: random bits, for a uniform choice.
        logits: the log odds of drawn rewards, which round to 0 or 1 but are never equal. They may lead with the stage.
        dtype: that in which a policy stores the choices.
    """

    actions: int = field(metadata=STATIC)
    reward_range: Array | float = 1.0
    size: Array | float = 0.0
    words: Array | None = None
    logits: Array | None = None
    dtype: Any = field(default=jnp.int32, metadata=STATIC)

    @classmethod
    def of(cls, key: Array | None, actions: int, shape: tuple[int, ...] = (), logits: Array | None = None) -> Ties:
        """`shape` is that of the choices. `logits` are laid out as an MDP's rewards are."""
        if key is None:
            return cls(actions)
        return cls(actions, words=bits(key, (actions, *shape))) if logits is None else cls(actions, logits=logits.mT)

    @jax.jit
    def choose(self, q: Array, best: Array, stage: Array) -> Array:
        """An action whose value is `best`, or -1 if that is NaN. One set of random words serves all stages."""
        if self.logits is not None:
            priority = _in_order(self.logits if self.logits.ndim == 2 else at_stage(self.logits, stage))
        elif self.words is not None:
            priority = reshuffle(self.words, stage)
        else:
            return first_best(q, best)
        # Values are relative, so their size is their spread.
        slack = TIE_TOLERANCE * jnp.minimum(abs(best) + self.size, WIDEST_SPREAD * self.reward_range)
        return _first_in_order(q >= best - slack, priority)


def first_best(q: Array, best: Array) -> Array:
    """The first action whose value is `best`, or -1 if that is NaN."""
    return jnp.where(jnp.isnan(best), -1, lax.argmax(q, 0, jnp.int32))


@named("first_in_order")
def _first_in_order(tied: Array, priority: Array) -> Array:
    """Of the tied actions, that with the greatest priority, or -1 if there is none."""
    best = lax.argmax(jnp.where(tied, (priority >> 1).astype(jnp.int32), -1), 0, jnp.int32)
    return jnp.where(tied.any(0), best, -1)


def _in_order(x: Array) -> Array:
    """Unsigned words in the order of the floats: a negative one has all its bits flipped, and any other its sign."""
    words = lax.bitcast_convert_type(x, jnp.int32)
    return lax.bitcast_convert_type(words ^ ((words >> 31) | -(2**31)), jnp.uint32)
