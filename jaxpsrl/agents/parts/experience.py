"""The statistics of an agent that keeps counts and averages."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._record import Record
from jaxpsrl.agents.parts.task import Task
from jaxpsrl.models import Trajectory
from jaxpsrl.models.lists import UnlistedMoves, column_of, from_lists
from jaxpsrl.planning.backup import Stage
from jaxpsrl.priors import Tally


@dataclass(frozen=True, eq=False)
class Experience(Record):
    """What an agent has seen in `steps` steps, with rewards on the unit scale.

    If the problem is stage-dependent, every table leads with the stage. In a sparse MDP the counts are stored only for
    the moves that can happen, which changes nothing that an agent reads.
    """

    _counts: Array
    _successors: Array | None
    tally: Tally
    steps: Array
    task: Task

    @classmethod
    def of(cls, task: Task) -> Self:
        """Before any step."""
        pairs, successors = task.sizes.pairs, task._successors
        shape = task.sizes.moves if successors is None else (*pairs, successors.shape[-1])
        successors = None if successors is None else jnp.broadcast_to(successors, shape)
        return cls(jnp.zeros(shape, jnp.int32), successors, Tally.empty(pairs), jnp.int32(0), task.summary())

    @property
    def moves(self) -> Array:
        """The count of each move, (S, A, S')."""
        return self._by_state(self._counts)

    @property
    def visits(self) -> Array:
        """(S, A), as floats."""
        return self.tally.count

    @property
    def rewards(self) -> Array:
        """The average reward of each pair; 0 if it is unvisited."""
        return self.tally.average

    @property
    def transitions(self) -> Array:
        """The frequency of each move; all 0 for an unvisited pair."""
        return self._by_state(self._counts.astype(jnp.float32) / jnp.maximum(self.visits, 1)[..., None])

    @property
    def time(self) -> Array:
        """The number of the next step, from 1."""
        return self.steps.astype(jnp.float32) + 1

    def at(self, stage: Stage) -> Self:
        """What was seen at this stage, or all of it if the problem is stationary."""
        counts, successors, tally = self.task.sizes.at(stage.number, (self._counts, self._successors, self.tally))
        return self.replace(_counts=counts, _successors=successors, tally=tally)

    def update(self, trajectory: Trajectory) -> Self:
        if self._successors is not None and not trajectory.were_played("states", "actions", "next_states"):
            raise UnlistedMoves
        steps = trajectory.checked(self.task.sizes)
        steps.require_allowed(self.task.setting)
        return self._update(steps)

    def as_kept(self) -> Self:
        return self.replace(_counts=self.moves, _successors=None)

    @jax.jit
    def _update(self, steps: Trajectory) -> Self:
        pairs = steps.pair_index(self.task.sizes)
        if self._successors is None:
            counts = self._counts.at[(*pairs, steps.next_states)].add(1)
        else:
            column, _ = column_of(self._successors, (*pairs, steps.next_states))
            counts = self._counts.at[(*pairs, column)].add(1)
        tally = self.tally.update(pairs, self.task.to_unit(steps.rewards))
        return self.replace(_counts=counts, tally=tally, steps=self.steps + len(steps.rewards))

    def _by_state(self, table: Array) -> Array:
        return table if self._successors is None else from_lists(table, self._successors)
