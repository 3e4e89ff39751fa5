"""The agent interface, and the base of the built-in agents, which act for many runs at once."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._arrays import for_runs, only_run
from jaxpsrl._record import Record
from jaxpsrl.agents.task import Task
from jaxpsrl.mdp import MDP, Trajectory
from jaxpsrl.priors import Prior
from jaxpsrl.random._stream import Stream, as_stream


@dataclass(frozen=True, eq=False)
class Plan(Record):
    """A policy, (H, S) actions or (H, S, A) probabilities, and the total reward that the agent imagines it earns.

    `draw` holds the random numbers that a built-in agent planned on. The gradient of regret needs their score.
    """

    policy: Array
    value: Array
    draw: Any = None


class Agent(Record, ABC):
    """An episodic learner: three pure JAX functions of a state, which can be any pytree of arrays.

    Write a subclass for one run, as a frozen dataclass whose fields are its hyperparameters. `simulate` batches it.
    """

    plans_to_the_end: ClassVar[bool] = False
    """Whether it would play differently if told of more episodes. A sweep then cannot extend its runs."""
    sorts_states: ClassVar[bool] = False
    """Whether it reads a dense table in order of value, which differs from run to run."""

    @abstractmethod
    def init(self, task: Task) -> Any:
        """The state before the first episode."""

    @abstractmethod
    def policy(self, state: Any, key: Array) -> Array | Plan:
        """The policy for the next episode: (H, S) actions, (H, S, A) probabilities, or a `Plan`."""

    @abstractmethod
    def update(self, state: Any, trajectory: Trajectory) -> Any:
        """The state after an episode."""

    def check(self, problem: MDP | Prior) -> None:
        """Raise ValueError if the agent cannot handle this problem. `simulate` asks before any work."""

    def prepare(self, problem: MDP | Prior, episodes: int) -> "Agent":
        """The agent that will play, after any work that all runs share. `simulate` asks once, outside `jit`."""
        return self

    def tables_per_plan(self) -> int:
        """How many transition tables it holds while planning. `simulate` sizes its chunks by this."""
        return 1


class ChunkAgent(Agent):
    """An agent written for a chunk of runs, with a trailing run axis on every array, its own fields included.

    That is several times faster than `vmap`. The methods for one run follow from it.
    """

    compacts: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            if convert := field.metadata.get("convert"):
                object.__setattr__(self, field.name, convert(field.name, getattr(self, field.name)))

    @abstractmethod
    def plan_runs(self, state: Any, stream: Stream) -> Plan: ...

    @abstractmethod
    def update_runs(self, state: Any, trajectory: Trajectory, stream: Stream) -> Any: ...

    def compact(self, state: Any, successors: Array) -> Any:
        """If it `compacts`: one run's state, with counts only for moves that can happen. It must behave the same."""
        return state

    def expand(self, state: Any) -> Any:
        """The inverse of `compact`."""
        return state

    @jax.jit
    def plan(self, state: Any, key: Array) -> Plan:
        """The next episode's policy, and the value that the agent imagines."""
        return only_run(for_runs(self, 1).plan_runs(for_runs(state, 1), for_runs(as_stream(key), 1)))

    def policy(self, state: Any, key: Array) -> Array:
        return self.plan(state, key).policy

    def update(self, state: Any, trajectory: Trajectory, key: Array | None = None) -> Any:
        """The state after these steps. The key matters only where a Beta prior rounds rewards to 0 or 1."""
        return self._update(state, trajectory.checked(state.task.sizes), jax.random.key(0) if key is None else key)

    @jax.jit
    def _update(self, state: Any, trajectory: Trajectory, key: Array) -> Any:
        return only_run(for_runs(self, 1).update_runs(*for_runs((state, trajectory, as_stream(key)), 1)))


def built_in(method: Callable[..., Any]) -> bool:
    """Whether a method or class is the package's own, and not a user's."""
    return method.__module__.startswith("jaxpsrl.")


def update_with_key(agent: Agent, state: Any, trajectory: Trajectory, key: Array) -> Any:
    """Only the built-in agents' `update` takes a key."""
    if isinstance(agent, ChunkAgent) and built_in(agent.update):
        return agent.update(state, trajectory, key)
    return agent.update(state, trajectory)


def number(default: float, least: float = 0, most: float = _checks.LARGEST) -> Any:
    """A hyperparameter: an array leaf, so that a new value does not compile again."""

    def convert(name: str, value: Any) -> Array:
        array = _checks.bounded(name, value, least, most)
        if array.ndim:
            raise ValueError(f"{name} must be one number, but has shape {array.shape}.")
        return jnp.array(array, jnp.float32)

    return dataclasses.field(default=default, metadata={"convert": convert, "bounds": (least, most)})


def count(default: int, least: int = 1) -> Any:
    """A whole number that shapes the compiled program."""
    return dataclasses.field(
        default=default, metadata={"static": True, "convert": lambda name, n: _checks.integer(name, n, least)}
    )


def require_bounded_rewards(who: str, problem: MDP | Prior) -> MDP:
    """Refuse Normal rewards. Returns an MDP with the problem's reward range."""
    mdp = problem.mean() if isinstance(problem, Prior) else problem
    if mdp.reward_std.any():
        raise ValueError(f"{who} needs bounded rewards, Bernoulli or noise-free, but this problem's are Normal.")
    return mdp
