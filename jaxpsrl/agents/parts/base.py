"""The agent interface."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Self

from jax import Array

from jaxpsrl._record import Record
from jaxpsrl.agents.parts.task import Task
from jaxpsrl.models import MDP, Trajectory
from jaxpsrl.priors import Prior


@dataclass(frozen=True, eq=False)
class Plan(Record):
    """A policy, (H, S) actions or (H, S, A) probabilities, and the total reward that the agent imagines it earns."""

    policy: Array
    value: Array | None = None


@dataclass(frozen=True, eq=False)
class Decision(Record):
    """An `action`, and `q`: the total reward that the agent expects from each action, as far as it looks ahead."""

    action: Array
    q: Array


class Agent(Record, ABC):
    """An episodic learner: pure JAX functions of a state, which can be any pytree of arrays.

    Write a subclass for one run, as a frozen dataclass whose fields are its hyperparameters. It gives `init`, `update`,
    and either `policy` or `plan`.
    """

    def __post_init__(self) -> None:
        vars(self).update(self._converted(vars(self)))

    @abstractmethod
    def init(self, task: Task) -> Any:
        """The state before the first episode."""

    def plan(self, state: Any, key: Array) -> Plan:
        """The policy for the next episode, with the value that the agent imagines."""
        if type(self).policy is Agent.policy:
            raise TypeError(f"{type(self).__name__} needs a method policy(state, key), or plan(state, key).")
        return plan_of(self, state, key)

    def policy(self, state: Any, key: Array) -> Array | Plan:
        """The policy for the next episode: (H, S) actions, (H, S, A) probabilities, or a `Plan`."""
        return self.plan(state, key).policy

    @abstractmethod
    def update(self, state: Any, trajectory: Trajectory) -> Any:
        """The state after an episode."""

    @property
    def replans(self) -> bool:
        """Whether it has `act` in place of `policy`."""
        return False

    def check(self, problem: MDP | Prior) -> None:
        """Raise ValueError if the agent cannot handle this problem. `simulate` asks before any work."""
        for name, suits in self._declared("suits").items():
            suits(getattr(self, name), problem)

    def prepare(self, problem: MDP | Prior, episodes: int) -> Agent:
        """The agent that will play, after any work that all runs share. `simulate` asks once, outside `jit`."""
        return self

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. Those declared with `number`, `count` or `optional_prior` are checked."""
        return super().replace(**changes | self._converted(changes))

    def _converted(self, values: dict[str, Any]) -> dict[str, Any]:
        converters = self._declared("convert")
        return {name: converters[name](name, values[name]) for name in converters if name in values}

    def _declared(self, kind: str) -> dict[str, Callable[..., Any]]:
        fields: tuple[dataclasses.Field, ...] = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        return {field.name: field.metadata[kind] for field in fields if kind in field.metadata}


class StepAgent(Agent):
    """An agent that gives `act` in place of `policy`. Its `update` is called after every step, with a `Step`."""

    @abstractmethod
    def act(self, state: Any, stage: Array, position: Array, key: Array) -> Array:
        """The action to take in the MDP's state `position`."""

    @property
    def replans(self) -> bool:
        return True

    def policy(self, state: Any, key: Array) -> NoReturn:
        raise TypeError(f"{type(self).__name__} replans at every step, so it has no policy for an episode. Use act.")


def plan_of(agent: Agent, state: Any, key: Array) -> Plan:
    """An agent's next plan, whichever of the two methods it gives. If it gives both, `policy` counts."""
    plan = agent.plan(state, key) if type(agent).policy is Agent.policy else agent.policy(state, key)
    return plan if isinstance(plan, Plan) else Plan(plan)
