"""A tree of histories in fixed-size arrays.

Node 0 is the root. Simulation i can add only node i + 1, so the tree never overflows. An edge is a node and an action,
numbered node * A + action. A child is an edge and an outcome, and is found through a hash table: a row of children for
each edge would be almost empty.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler import in_any_run, reshuffle
from jaxpsrl._record import Record

SLOTS_PER_NODE = 4
MOST_NODES = 2**28  # slots are numbered by 32-bit integers


class Child(NamedTuple):
    """An edge and an outcome, and their slot in the hash table."""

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
    def empty(cls, nodes: int, actions: int) -> Tree:
        if nodes > MOST_NODES:
            raise ValueError(f"A search of {nodes - 1:,} simulations is past the limit of {MOST_NODES - 1:,}.")
        return cls(
            visits=jnp.zeros(nodes * actions, jnp.int32),
            values=jnp.zeros(nodes * actions, jnp.float32),
            parents=jnp.zeros(nodes, jnp.int32),
            outcomes=jnp.zeros(nodes, jnp.uint32),
            slots=jnp.zeros(2 ** (SLOTS_PER_NODE * nodes - 1).bit_length(), jnp.int32),
        )

    def find(self, edge: Array, outcome: Array) -> tuple[Array, Child]:
        """The child's node, or 0 if it is missing; and where it belongs."""
        mask = len(self.slots) - 1

        def look(slot: Array) -> tuple[Array, Array, Array]:
            node = self.slots[slot]
            other = (self.parents[node] != edge) | (self.outcomes[node] != outcome)
            return slot, node, ((node > 0) & other).astype(jnp.int32)

        first = look((reshuffle(outcome, edge) & mask).astype(jnp.int32))
        slot, node, _ = lax.while_loop(lambda x: in_any_run(x[2] > 0), lambda x: look((x[0] + x[2]) & mask), first)
        return node, Child(edge, outcome, slot)

    def insert(self, node: Array, child: Child, wanted: Array) -> Tree:
        """Make the node this child, if that is wanted."""
        return self.replace(
            parents=self.parents.at[node].set(child.edge),
            outcomes=self.outcomes.at[node].set(child.outcome),
            slots=self.slots.at[child.slot].set(jnp.where(wanted, node, self.slots[child.slot]), mode="clip"),
        )

    def credit(self, edge: Array, total: Array, taken: Array) -> Tree:
        """Add a return to the running mean of an edge, if it was taken."""
        visits, value = self.visits[edge] + taken, self.values[edge]
        value = jnp.where(taken, value + (total - value) / visits, value)
        return self.replace(
            visits=self.visits.at[edge].set(visits, mode="clip"), values=self.values.at[edge].set(value, mode="clip")
        )
