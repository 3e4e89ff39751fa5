"""The two parts of a conjugate belief. Each keeps its hyperparameters apart from what it has seen."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._record import Record
from jaxpsrl.models import MDP, Table, Trajectory

Index = tuple[Array, ...]


class Part(Record):
    def with_full_rank(self, rank: int) -> Self:
        """With so many axes on every array, so that they still broadcast when an axis of runs is put before them."""
        return jax.tree.map(lambda x: x.reshape((1,) * (rank - x.ndim) + x.shape), self)


class TransitionModel(Part, ABC):
    """A belief about each pair's next state, after the `counts` (S, A, S') of moves. Tables may lead with the stage."""

    counts: Array

    def update(self, moves: Index) -> Self:
        """After these moves, given as an index into the counts."""
        return self.replace(counts=_counted(self.counts, moves))

    def visits(self) -> Array:
        """(S, A), as integers."""
        return self.counts.sum(-1, dtype=jnp.int32)

    def rules_out(self, moves: Index) -> Array | bool:
        """Which of these moves it cannot learn from."""
        return False

    def contradicted(self) -> Array | bool:
        """Whether it has seen such a move."""
        return False

    def with_room(self, successors: Array | None) -> TransitionModel:
        """In a form that a loop can update, if the true MDP makes only the moves to these next states, or any."""
        return self

    def ready_for(self, steps: Trajectory, moves: Index) -> TransitionModel:
        """In a form that can count these moves."""
        return self

    def whole(self) -> TransitionModel:
        """With a count for every move."""
        return self

    @abstractmethod
    def sample(self, key: Array, horizon: int) -> tuple[Table, Array | None]:
        """Transitions for episodes of this horizon, and the logarithms of their probabilities."""

    @abstractmethod
    def expected(self) -> Table:
        """The mean transitions."""

    @abstractmethod
    def totals(self) -> Array:
        """The weight (S, A) of each row's prior and counts, in visits."""

    @abstractmethod
    def log_density(self, mdp: MDP) -> Array:
        """Of each of the MDP's rows, (S, A)."""


@jax.jit
def _counted(counts: Array, moves: Index) -> Array:
    return counts.at[moves].add(1)


class Rewards(NamedTuple):
    """One MDP's reward parameters. `low` and `high` make its reward range, and `logits` are the means' log odds."""

    means: Array
    noise_std: Array | float
    low: Array | float
    high: Array | float
    logits: Array | None = None


class RewardModel(Part, ABC):
    """A belief about each pair's rewards. Regret has a gradient by its parameters if it draws with `jp.random`."""

    bernoulli: ClassVar[bool] = False

    @property
    @abstractmethod
    def visits(self) -> Array:
        """(S, A), as floats."""

    @abstractmethod
    def update(self, pairs: Index, rewards: Array) -> Self:
        """After these rewards, from the pairs of this index."""

    @abstractmethod
    def sample(self, key: Array) -> Rewards:
        """One draw for each pair."""

    @abstractmethod
    def expected(self) -> Rewards:
        """The posterior means, with a range that the prior makes plausible."""

    @abstractmethod
    def deviation(self) -> Array:
        """The posterior deviation (S, A) of each mean reward."""

    @abstractmethod
    def share_of(self, count: Array) -> Array:
        """The weight (S, A) that so many more rewards would have in the posterior mean."""

    @abstractmethod
    def log_density(self, mdp: MDP) -> Array:
        """Of the reward parameters of each of the MDP's pairs, (S, A)."""
