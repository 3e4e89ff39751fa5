"""Sparse tables, stored as a list of next states for each pair."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl._compiler import named
from jaxpsrl.models.mdp import MDP
from jaxpsrl.models.trajectories import Trajectory

MOST_COLUMNS = 16


class UnlistedMoves(Exception):
    """Counts that are stored as lists were given steps that the true MDP may rule out. They must be dense instead."""


@named("from_lists")
def from_lists(weights: Array, successors: Array) -> Array:
    """The table (..., S, A, S') with these weights on these next states, both (..., S, A, K). States may repeat.

    Compiled, it is never built for a planner, which reads the lists.
    """
    states, columns = weights.shape[-3], weights.shape[-1]

    def row(weights: Array, successors: Array) -> Array:
        return jnp.zeros(states, weights.dtype).at[successors].add(weights)

    return jax.vmap(row)(weights.reshape(-1, columns), successors.reshape(-1, columns)).reshape(*weights.shape[:-1], -1)


def list_successors(mdp: MDP) -> Array | None:
    """For each pair, K next states that include every possible one, or None if the MDP is too dense for lists."""
    impossible = np.asarray(mdp.transitions) == 0
    columns = mdp.states - impossible.sum(-1).min()
    if columns > min(MOST_COLUMNS, mdp.states // 4):
        return None
    return jnp.asarray(np.argsort(impossible, axis=-1, kind="stable")[..., :columns], jnp.int32)


def require_listed(steps: Trajectory) -> None:
    """Refuse any moves but those that were really played, such as a log's."""
    if not steps.were_played("states", "actions", "next_states"):
        raise UnlistedMoves
