"""Drawing Dirichlet rows as short lists, at a cost that does not grow with the number of states.

With concentration c for each of S states, a posterior row has a gamma weight on each state that was seen, and the rest
spread by stick-breaking with mass S c over uniformly drawn states. The sticks shrink geometrically, so a few hold
nearly all of it. docs/random.md derives the error of leaving out the others.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._arrays import settle, take
from jaxpsrl._record import Record
from jaxpsrl.priors.base import Prior
from jaxpsrl.priors.conjugate import Conjugate
from jaxpsrl.priors.transitions import Dirichlet
from jaxpsrl.random import _draws
from jaxpsrl.random._stream import Stream, split

COLUMNS = 24
LEAST_STATES = 64
MOST_ERROR, MOST_EPISODE_ERROR = 1e-5, 1e-3


def most_error(horizon: int) -> float:
    """The error that a row may have. An episode adds it up over its steps."""
    return min(MOST_ERROR, MOST_EPISODE_ERROR / horizon)


@dataclass(frozen=True, eq=False)
class Sticks(Record):
    """One run's rows: their `counts` (rows, S), how many of each row's are not 0, and the prior's `mass`."""

    counts: Array
    distinct: Array
    mass: Array

    @classmethod
    def of(cls, prior: Prior) -> "Sticks | None":
        """From a chunk's posterior, if it is of one run, and has long rows with a single concentration."""
        if type(prior) is not Conjugate or not isinstance(rows := prior.transitions, Dirichlet):
            return None
        if prior.states < LEAST_STATES or prior.horizon == 1 or rows.concentration.shape != (1,):
            return None
        counts = settle(rows.counts.reshape(-1, prior.states))
        return cls(
            counts,
            settle(jnp.minimum(counts, 1).sum(1, dtype=jnp.int32)),
            rows.concentration.reshape(()) * prior.states,
        )

    def error(self) -> Array:
        """The probability that a row puts on a wrong state: its mean over draws, in the worst row."""
        sticks, share = COLUMNS - self.distinct, self.mass / (self.mass + settle(self.counts.sum(1)))
        return jnp.where(sticks > 0, share * jnp.exp(-sticks * settle(jnp.log1p(1 / self.mass))), 1).max()

    def sample(self, stream: Stream, pairs: tuple[int, ...]) -> tuple[Array, Array]:
        """Probabilities (*pairs, COLUMNS, 1) and their next states (*pairs, COLUMNS), which may repeat."""
        (rows, states), (for_weights, for_states) = self.counts.shape, split(stream)
        seen = self._seen()
        listed, row = seen < states, lax.broadcasted_iota(jnp.int32, seen.shape, 1)
        counts = jnp.where(listed, take(self.counts, (row, jnp.minimum(seen, states - 1))), 0).astype(jnp.float32)
        weights = _draws.sticks(for_weights, settle(counts[..., None]), self.mass, (COLUMNS, rows))
        anywhere = lax.rem(for_states.bits((COLUMNS, rows))[..., 0], np.uint32(states)).astype(jnp.int32)
        successors = settle(jnp.where(listed, seen, anywhere))
        return weights.swapaxes(0, 1).reshape(*pairs, COLUMNS, 1), successors.T.reshape(*pairs, COLUMNS)

    def _seen(self) -> Array:
        """(COLUMNS, rows): the states with a count in increasing order, and then S."""
        rows, states = self.counts.shape
        state = settle(jnp.arange(states, dtype=jnp.int32))

        def find(k: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            # Unsigned, a state that is unseen or already found is far ahead. Comparisons would be several times slower.
            ahead = ((state - carry[1][:, None]) | (self.counts - 1) >> 31).astype(jnp.uint32).min(1)
            found = settle(jnp.minimum(carry[1] + jnp.minimum(settle(ahead), states).astype(jnp.int32), states))
            return lax.dynamic_update_index_in_dim(carry[0], found, k, 0), found + 1

        first = jnp.full((COLUMNS, rows), states, jnp.int32), jnp.zeros(rows, jnp.int32)
        return lax.fori_loop(jnp.int32(0), self.distinct.max(), find, first)[0]
