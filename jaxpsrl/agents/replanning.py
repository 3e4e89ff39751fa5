"""The interface of agents that replan within an episode, and the base of the built-in ones."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._arrays import fold, for_runs, only_run, settle
from jaxpsrl._record import Record
from jaxpsrl.agents.base import Agent, ChunkAgent
from jaxpsrl.mdp import Sizes
from jaxpsrl.planning.choice import Ties
from jaxpsrl.random._stream import Stream, as_stream


class StepAgent(Agent):
    """An agent that gives `act` in place of `policy`. Its `update` is called after every step, with a `Step`."""

    @abstractmethod
    def act(self, state: Any, stage: Array, position: Array, key: Array) -> Array:
        """The action to take in the MDP's state `position`."""

    def scratch_words(self, sizes: Sizes) -> int:
        """Its working memory for one run, beyond a model's, in 32-bit words. `simulate` sizes its chunks by this."""
        return 0

    def policy(self, state: Any, key: Array) -> NoReturn:
        raise TypeError(f"{type(self).__name__} replans at every step, so it has no policy for an episode. Use act.")


@dataclass(frozen=True, eq=False)
class Decision(Record):
    """An `action`, and `q`: the total reward that the agent expects from each action, as far as it looks ahead."""

    action: Array
    q: Array


class ChunkStepAgent(StepAgent, ChunkAgent):
    """A `StepAgent` written for a chunk of runs. All of them are at the same stage, which is a scalar."""

    plans_to_the_end = True

    @abstractmethod
    def decide_runs(self, state: Any, stage: Array, position: Array, stream: Stream) -> Decision: ...

    def plan_runs(self, state: Any, stream: Stream) -> NoReturn:
        self.policy(state, stream.words)

    def decide(self, state: Any, stage: Array | int, position: Array | int, key: Array) -> Decision:
        """The next action, and the values behind it."""
        for name, value, count in ("stage", stage, state.task.horizon), ("position", position, state.task.states):
            if not _checks.is_traced(value):
                _checks.integer(name, value, 0, count - 1)
        return self._decide(state, jnp.int32(stage), jnp.int32(position), key)

    def act(self, state: Any, stage: Array, position: Array, key: Array) -> Array:
        return self.decide(state, stage, position, key).action

    @jax.jit
    def _decide(self, state: Any, stage: Array, position: Array, key: Array) -> Decision:
        agent, state, position, stream = for_runs((self, state, position, as_stream(key)), 1)
        return only_run(agent.decide_runs(state, stage, position, stream))


def require_prepared(agent: Agent, prepared: bool) -> None:
    if not prepared:
        raise ValueError(f"To step {type(agent).__name__} by hand, use agent.prepare(problem, episodes).")


def best_action(scores: Array, stream: Stream) -> Array:
    """A uniform choice among the actions with the greatest of the scores, (A, runs)."""
    scores, ties = settle(scores), Ties(bits=stream.bits(scores.shape[:1]))
    return ties.choose(scores, settle(fold(jnp.maximum, scores, 0)), jnp.int32(0))
