"""The shape of an MDP."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl import _checks


class Sizes(NamedTuple):
    """The shape of an MDP. If it is stage-dependent, its tables have a leading axis of stages."""

    states: int
    actions: int
    horizon: int
    stage_dependent: bool = False

    @property
    def pairs(self) -> tuple[int, ...]:
        """The shape of a table with an entry for each state and action."""
        return (self.horizon,) * self.stage_dependent + (self.states, self.actions)

    @property
    def moves(self) -> tuple[int, ...]:
        """The shape of a table with an entry for each state, action and next state."""
        return (*self.pairs, self.states)

    def pair(self, stage: Array, state: Array, action: Array) -> tuple[Array, ...]:
        """An index into a table of shape `pairs`."""
        return (stage,) * self.stage_dependent + (state, action)

    def at[T](self, stage: Array, tables: T) -> T:
        """One stage of each table, if they have a stage axis."""
        return at_stage(tables, stage) if self.stage_dependent else tables

    def require_place(self, stage: Array | int, position: Array | int) -> tuple[Array, Array]:
        """A stage and a state as arrays, if they are in range."""
        for name, value, count in ("stage", stage, self.horizon), ("position", position, self.states):
            if not _checks.is_traced(value):
                _checks.integer(name, value, 0, count - 1)
        return jnp.int32(stage), jnp.int32(position)

    def __str__(self) -> str:
        return f"{self.states} states, {self.actions} actions and horizon {self.horizon}"


def at_stage[T](tables: T, stage: Array) -> T:
    return jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, stage, 0, False, allow_negative_indices=False), tables)


def at_stage_if_any[T](table: T, stage: Array, axes: int) -> T:
    """A table with more than so many axes has one of stages."""
    return at_stage(table, stage) if table.ndim > axes else table  # type: ignore[attr-defined]
