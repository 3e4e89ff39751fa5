"""Sparse tables, stored as a list of next states for each pair."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._compiler import named
from jaxpsrl._record import Record
from jaxpsrl.models.forms import padded

MOST_COLUMNS = 16


class UnlistedMoves(Exception):
    """Counts that are stored as lists were given steps that the true MDP may rule out. They must be dense instead."""


@dataclass(frozen=True, eq=False)
class Lists(Record):
    """Transitions that hold only the possible moves. `lists @ values` is P V, as for an array.

    Attributes:
        probabilities, successors: (S, A, K), or (H, S, A, K). A next state may repeat.
        spread: in the mean of a prior, the probability (S, A) that is shared evenly among all states.
    """

    probabilities: Array
    successors: Array
    spread: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the whole table."""
        return (*self.successors.shape[:-1], self.successors.shape[-3])

    @property
    def ndim(self) -> int:
        return self.successors.ndim

    def __matmul__(self, values: Array) -> Array:
        product = _listed_product(self.probabilities, self.successors, values)
        return product if self.spread is None else product + self.spread * values.mean()

    def whole(self) -> Array:
        table = from_lists(self.probabilities, self.successors)
        return table if self.spread is None else table + self.spread[..., None] / self.shape[-1]


type Table = Array | Lists


def from_lists(weights: Array, successors: Array) -> Array:
    """The table (..., S, A, S') with these weights on these next states, both (..., S, A, K). States may repeat.

    In a simulation it is never built for a planner, which reads the lists.
    """
    if not _checks.is_traced((weights, successors)):
        shape = (*weights.shape[:-1], weights.shape[-3])
        remedy = "Read its lists of successors instead."
        _checks.fits_in_memory(f"A whole table of shape {shape}", 8 * math.prod(shape), remedy)
    return _from_lists(weights, successors)


def are_short(columns: int, states: int) -> bool:
    """Whether lists of this length are faster than whole rows."""
    return columns <= states // 4 and (columns <= MOST_COLUMNS or columns <= states // 16)


def possible_states(table: Array) -> Array:
    """On the host: for each row of a whole table, K next states that include every possible one."""
    impossible = np.asarray(table) == 0
    columns = table.shape[-1] - impossible.sum(-1).min()
    return jnp.asarray(np.argsort(impossible, axis=-1, kind="stable")[..., :columns], jnp.int32)


def lists_of_moves(pairs: tuple[int, ...], moves: Sequence[np.ndarray], counts: np.ndarray) -> tuple[Array, Array]:
    """On the host: each pair's distinct next states among these moves, and their total counts, both (*pairs, K).

    A shorter list is filled up with its first state, and no count.
    """
    states = pairs[-2]
    distinct, which = np.unique(np.ravel_multi_index(tuple(moves), (*pairs, states)), return_inverse=True)
    lengths = np.bincount(distinct // states, minlength=math.prod(pairs))
    successors, totals = padded(lengths, distinct % states, np.bincount(which, counts, len(distinct)))
    successors = np.where(np.arange(successors.shape[1]) < lengths[:, None], successors, successors[:, :1])
    return jnp.asarray(successors.reshape(*pairs, -1), jnp.int32), jnp.asarray(totals.reshape(*pairs, -1), jnp.int32)


def column_of(successors: Array, moves: tuple[Array, ...]) -> tuple[Array, Array]:
    """The first column that lists each of these moves, and whether any does."""
    matches = successors[moves[:-1]] == moves[-1][:, None]
    return matches.argmax(-1), matches.any(-1)


@named("from_lists")
def _from_lists(weights: Array, successors: Array) -> Array:
    states, columns = weights.shape[-3], weights.shape[-1]

    def row(weights: Array, successors: Array) -> Array:
        return jnp.zeros(states, weights.dtype).at[successors].add(weights)

    return jax.vmap(row)(weights.reshape(-1, columns), successors.reshape(-1, columns)).reshape(*weights.shape[:-1], -1)


@named("listed_product")
def _listed_product(weights: Array, successors: Array, values: Array) -> Array:
    return (weights * values[successors]).sum(-1)
