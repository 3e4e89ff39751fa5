"""The agent interface, and what an agent is told about its problem."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from jaxpsrl._record import STATIC, Record
from jaxpsrl.mdp import MDP, Sized, Sizes, Trajectory
from jaxpsrl.priors import Prior, dirichlet_beta, dirichlet_normal


@dataclass(frozen=True, eq=False)
class Task(Record, Sized):
    """All that an agent may know before its first episode.

    Attributes:
        initial: the distribution of the first state.
        reward_range: the least and greatest mean reward to expect.
        reward_scale: the larger of that range's width and the largest reward noise, or 1 if both are 0.
        episodes: how many episodes will be played.
        prior: the prior that the true MDP is drawn from, if there is one.
    """

    sizes: Sizes = field(metadata=STATIC)
    bernoulli: bool = field(metadata=STATIC)
    initial: Array
    reward_range: Array
    reward_scale: Array
    episodes: Array
    prior: Prior | None

    @classmethod
    def of(cls, problem: MDP | Prior, episodes: Array | int) -> "Task":
        prior, mdp = (problem, problem.mean()) if isinstance(problem, Prior) else (None, problem)
        scale = jnp.maximum(mdp.reward_range[1] - mdp.reward_range[0], mdp.reward_std.max())
        scale = jnp.where(scale > 0, scale, 1)
        return cls(mdp.sizes, mdp.bernoulli, mdp.initial, mdp.reward_range, scale, jnp.int32(episodes), prior)

    def belief(self, prior: Prior | None = None) -> Prior:
        """The given prior, if it suits the task; by default the true prior, or else one on the rewards' scale."""
        if prior is None:
            return self._default_belief() if self.prior is None else self.prior
        if prior.sizes[:3] != self.sizes[:3]:
            raise ValueError(f"The agent's prior has {prior.sizes}, but the problem has {self.sizes}.")
        if getattr(prior, "bernoulli", False) and not self.bernoulli:
            raise ValueError(
                "A Beta prior needs rewards of 0 or 1: use dirichlet_normal, or an MDP with bernoulli=True."
            )
        return prior

    def _default_belief(self) -> Prior:
        shared: dict[str, Any] = self.sizes._asdict() | {"initial": self.initial}
        if self.bernoulli:
            return dirichlet_beta(**shared)
        return dirichlet_normal(**shared, mean=self.reward_range[0], std=self.reward_scale, noise_std=self.reward_scale)


class Agent(Record, ABC):
    """An episodic learner: three pure JAX functions of a state, which can be any pytree of arrays.

    Write a subclass for one run, as a frozen dataclass whose fields are its hyperparameters; `simulate` batches it.
    A class that sets `runs_last` takes a trailing axis of runs by itself, and is then not vmapped.
    """

    runs_last: ClassVar[bool] = False

    @abstractmethod
    def init(self, task: Task) -> Any:
        """The state before the first episode."""

    @abstractmethod
    def policy(self, state: Any, key: Array) -> Array:
        """The policy for the next episode: (H, S) actions, or (H, S, A) probabilities."""

    @abstractmethod
    def update(self, state: Any, trajectory: Trajectory) -> Any:
        """The state after an episode."""


@dataclass(frozen=True, eq=False)
class BayesianAgent(Agent):
    """An agent whose state is its posterior. It sees every transition, the last of an episode included."""

    prior: Prior | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Prior | None):
            raise TypeError(f"prior must come from jp.priors or be None, not {type(self.prior).__name__}.")

    def init(self, task: Task) -> Prior:
        return task.belief(self.prior)

    def update(self, state: Prior, trajectory: Trajectory) -> Prior:
        return state.update(trajectory)
