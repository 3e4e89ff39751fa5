"""What every prior offers, for one run and for a chunk of runs."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self, TypeVar

import jax
from jax import Array

from jaxpsrl._arrays import map_runs
from jaxpsrl._record import Record
from jaxpsrl.mdp import MDP, Sized, Trajectory
from jaxpsrl.random._stream import Stream

RULED_OUT = "The prior rules out the true MDP: none of its members could have produced the steps that were seen."


class Prior(Record, Sized, ABC):
    """A distribution over MDPs of the shape `sizes`. A prior and its posterior are one type.

    It can generate the true MDPs of a simulation, and it can be an agent's belief. The methods are pure JAX functions
    for one run. A class that sets `runs_last` also takes a trailing axis of runs, and is then not vmapped.
    """

    runs_last: ClassVar[bool] = False

    @abstractmethod
    def update(self, trajectory: Trajectory) -> Self:
        """The posterior after seeing these steps."""

    @abstractmethod
    def sample(self, key: Array) -> MDP:
        """One MDP drawn from the distribution."""

    @abstractmethod
    def mean(self) -> MDP:
        """The MDP with the expected transitions and rewards."""

    @abstractmethod
    def log_density(self, mdp: MDP) -> Array:
        """The log density of the MDP's unknown parameters."""

    @property
    def bernoulli(self) -> bool:
        """Whether it can learn only from rewards of 0 or 1."""
        return False

    def starting_in(self, state: Array) -> Self:
        """The belief given an episode's first state, if that says anything about the MDP. `update` counts it too."""
        return self

    def contradicted(self) -> Array | bool:
        """Whether it has seen steps that it gave probability 0. `simulate` then stops with an error."""
        return False


P = TypeVar("P", bound=Prior)


def beliefs_in(state: Any) -> list[Any]:
    """The parts of an agent's state that can be `contradicted`."""
    parts = jax.tree.leaves(state, is_leaf=lambda x: hasattr(x, "contradicted"))
    return [part for part in parts if hasattr(part, "contradicted")]


def update_runs(prior: P, trajectory: Trajectory) -> P:
    return prior.update(trajectory) if _native(prior) else map_runs(type(prior).update, prior, trajectory, like=prior)


def sample_runs(prior: Prior, stream: Stream) -> MDP:
    if _native(prior):
        return prior.sample(stream)  # type: ignore[arg-type]
    return map_runs(type(prior).sample, prior, stream.to_key()).replace(runs_last=True)


def mean_runs(prior: Prior) -> MDP:
    return prior.mean() if _native(prior) else map_runs(type(prior).mean, prior).replace(runs_last=True)


def starting_in_runs(prior: P, states: Array) -> P:
    return map_runs(type(prior).starting_in, prior, states, like=prior)


def _native(prior: Prior) -> bool:
    # Not inherited: a subclass may override a method with code for one run.
    return vars(type(prior)).get("runs_last", False)
