"""A tree of histories in fixed-size arrays, one for each run. Every array ends in a run axis.

Node 0 is the root. Simulation i can add only node i + 1, so the tree never overflows. An edge is a node and an action,
numbered node * A + action. A child is an edge and an outcome, and is found through a hash table: a row of children for
each edge would be almost empty.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import set_at, settle, take
from jaxpsrl._record import Record
from jaxpsrl.random._stream import reshuffle

SLOTS_PER_NODE = 4


class Place(NamedTuple):
    """A child, and its slot in the hash table."""

    edge: Array
    outcome: Array
    slot: Array


@dataclass(frozen=True, eq=False)
class Tree(Record):
    """What the simulations so far have found.

    Attributes:
        visits, values: of each edge: its simulations, and their mean return.
        parents, outcomes: of each node: the edge and the outcome that lead to it.
        slots: the hash table, which holds nodes. The root marks an empty slot.
    """

    visits: Array
    values: Array
    parents: Array
    outcomes: Array
    slots: Array

    @classmethod
    def empty(cls, nodes: int, actions: int, runs: int) -> "Tree":
        return cls(
            visits=jnp.zeros((nodes * actions, runs), jnp.int32),
            values=jnp.zeros((nodes * actions, runs), jnp.float32),
            parents=jnp.zeros((nodes, runs), jnp.int32),
            outcomes=jnp.zeros((nodes, runs), jnp.uint32),
            slots=jnp.zeros((2 ** (SLOTS_PER_NODE * nodes - 1).bit_length(), runs), jnp.int32),
        )

    def find(self, edge: Array, outcome: Array) -> tuple[Array, Place]:
        """The child's node, or 0 if it is missing; and its place."""
        mask = len(self.slots) - 1

        def look(slot: Array) -> tuple[Array, Array, Array]:
            node = settle(take(self.slots, (slot,)))
            other = (take(self.parents, (node,)) != edge) | (take(self.outcomes, (node,)) != outcome)
            return slot, node, settle(((node > 0) & other).astype(jnp.int32))

        first = look(settle((reshuffle(outcome, edge) & mask).astype(jnp.int32)))
        slot, node, _ = lax.while_loop(lambda x: x[2].max() > 0, lambda x: look((x[0] + x[2]) & mask), first)
        return node, Place(edge, outcome, slot)

    def insert(self, node: Array, place: Place, wanted: Array) -> "Tree":
        """Put the node, a scalar, in this place of the runs that want it."""
        return self.replace(
            parents=self.parents.at[node].set(place.edge),
            outcomes=self.outcomes.at[node].set(place.outcome),
            slots=set_at(self.slots, (place.slot,), jnp.where(wanted, node, take(self.slots, (place.slot,)))),
        )

    def credit(self, edge: Array, total: Array, taken: Array) -> "Tree":
        """Add a return to the running mean of an edge, in the runs that took it."""
        visits, value = settle(take(self.visits, (edge,)) + taken), take(self.values, (edge,))
        value = settle(jnp.where(taken, value + (total - value) / visits, value))
        return self.replace(visits=set_at(self.visits, (edge,), visits), values=set_at(self.values, (edge,), value))
