"""What every prior offers."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import jax
from jax import Array

from jaxpsrl._precision import in_float32
from jaxpsrl._record import Record
from jaxpsrl.models import MDP, Described, Setting, Trajectory

RULED_OUT = "The prior rules out the true MDP: no MDP that it allows could have produced the steps that were seen."


class Prior(Record, Described, ABC):
    """A distribution over MDPs of the shape `sizes`. A prior and its posterior are one type.

    It can generate the true MDPs of a simulation, and it can be an agent's belief. The methods are pure JAX functions
    for one run.
    """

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

    def sized(self, like: Any) -> Prior:
        """With the sizes of a task or an MDP, if it has none of its own."""
        return self

    def given(self, setting: Setting, successors: Array | None) -> Prior:
        """As an agent's belief in this setting. `successors` include the true MDP's, and only say what to store."""
        return self

    def starting_in(self, state: Array) -> Self:
        """The belief given an episode's first state, if that says anything about the MDP. `update` counts it too."""
        return self

    def rules_out(self, steps: Trajectory) -> Array | bool:
        """Which of these steps make a move outside its known support."""
        return False

    def contradicted(self) -> Array | bool:
        """Whether it has seen steps that it gave probability 0. `simulate` then stops with an error."""
        return False


def across_runs(axes: Callable[[Any], int]) -> Callable[[Callable[[Any], MDP]], Callable[[Any], MDP]]:
    """Let a method take the kept states of many runs, whose arrays lead with so many more axes."""

    def decorate(method: Callable[[Any], MDP]) -> Callable[[Any], MDP]:
        @functools.wraps(method)
        def call(prior: Prior) -> MDP:
            return jax.vmap(call)(prior) if axes(prior) else method(prior)

        return call

    return decorate


def checked_sample(prior: Prior, key: Array) -> MDP:
    return _checked(prior, "sample", prior.sample(key))


def checked_mean(prior: Prior) -> MDP:
    return _checked(prior, "mean", prior.mean())


def is_contradicted(state: Any) -> Array | bool:
    """Whether any belief in an agent's state is."""
    found: Array | bool = False
    for part in jax.tree.leaves(state, is_leaf=lambda x: hasattr(x, "contradicted")):
        if hasattr(part, "contradicted"):
            found |= part.contradicted()
    return found


def _checked(prior: Prior, method: str, mdp: MDP) -> MDP:
    source = f"{type(prior).__name__}.{method}"
    if not isinstance(mdp, MDP):
        raise TypeError(f"{source} must return an MDP, not {type(mdp).__name__}. Use jp.make_mdp or mdp.replace.")
    if mdp.sizes[:3] != prior.sizes[:3]:
        raise ValueError(f"{source} returned an MDP with {mdp.sizes}, but must keep to its sizes: {prior.sizes}.")
    mdp.check_shapes(source)
    return in_float32(mdp)
