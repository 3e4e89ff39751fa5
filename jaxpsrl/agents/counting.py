"""The base of agents that keep counts and averages."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import add_at, at_stage, combine, settle, take
from jaxpsrl._record import Record
from jaxpsrl.agents.base import ChunkAgent
from jaxpsrl.agents.task import Task
from jaxpsrl.mdp import Trajectory
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.priors.rewards import Tally
from jaxpsrl.random._stream import Stream


@dataclass(frozen=True, eq=False)
class Experience(Record):
    """What an agent has seen in `steps` steps, with rewards on the unit scale.

    Attributes:
        moves: counts, (S, A, S'). Inside the episode loop they may be (S, A, K), for the next states in `listed`.
    """

    moves: Array
    tally: Tally
    steps: Array
    task: Task
    listed: Array | None = None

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
        visits = jnp.expand_dims(settle(jnp.maximum(self.visits, 1)), -1 - self.steps.ndim)
        return settle(self.moves.astype(jnp.float32) / visits)

    @property
    def time(self) -> Array:
        """The number of the next step, from 1."""
        return self.steps.astype(jnp.float32) + 1

    @property
    def successors(self) -> Array | None:
        """For a chunk of runs, whose lists are all the same."""
        return None if self.listed is None else settle(self.listed[..., 0])

    def dynamics(self) -> Dynamics:
        return Dynamics.of(self.transitions, self.successors)

    def at(self, stage: Array) -> "Experience":
        moves, tally, listed = at_stage((self.moves, self.tally, self.listed), stage)
        return self.replace(moves=moves, tally=tally, listed=listed)


class CountingAgent(ChunkAgent):
    """Its state is an `Experience`, which is kept for each stage if the problem is stage-dependent."""

    compacts = True

    def init(self, task: Task) -> Experience:
        moves = jnp.zeros(task.sizes.moves, jnp.int32)
        return Experience(moves, Tally.empty(task.sizes.pairs), jnp.int32(0), task.replace(prior=None))

    def update_runs(self, state: Experience, trajectory: Trajectory, stream: Stream) -> Experience:
        pairs, column = trajectory.pair_index(state.task.sizes), trajectory.next_states
        if (successors := state.successors) is not None:
            matches = [k * (take(successors[..., k], pairs) == column) for k in range(successors.shape[-1])]
            column = combine(jnp.add, matches).astype(jnp.int32)
        return state.replace(
            moves=add_at(state.moves, (*pairs, column), 1),
            tally=state.tally.update(pairs, state.task.to_unit(trajectory.rewards)),
            steps=state.steps + len(column),
        )

    def compact(self, state: Experience, successors: Array) -> Experience:
        return state.replace(moves=jnp.take_along_axis(state.moves, successors, -1), listed=successors)

    def expand(self, state: Experience) -> Experience:
        if state.listed is None:
            return state
        empty = jnp.zeros(state.task.sizes.moves, jnp.int32)
        return state.replace(moves=jnp.put_along_axis(empty, state.listed, state.moves, -1, inplace=False), listed=None)
