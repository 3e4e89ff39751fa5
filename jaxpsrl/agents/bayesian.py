"""The base of agents that keep a posterior."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._record import Record
from jaxpsrl.agents.base import ChunkAgent, require_bounded_rewards
from jaxpsrl.agents.task import Task
from jaxpsrl.mdp import MDP, Trajectory
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.priors import Prior
from jaxpsrl.priors.base import RULED_OUT, mean_runs, update_runs
from jaxpsrl.random import _draws
from jaxpsrl.random._stream import Stream


@dataclass(frozen=True, eq=False)
class Belief(Record):
    """The state of a Bayesian agent: its `posterior` after `steps` steps."""

    posterior: Any
    steps: Array
    task: Task

    @property
    def staged(self) -> bool:
        return self.posterior.sizes.stage_dependent

    def contradicted(self) -> Array | bool:
        return self.posterior.contradicted()

    def mean_model(self) -> tuple[Array, Dynamics]:
        """For a chunk of runs: the posterior's mean rewards, on the unit scale, and its mean transitions."""
        mean = mean_runs(self.posterior)
        return self.task.to_unit(mean.rewards), Dynamics.of(mean.transitions)


@dataclass(frozen=True, eq=False)
class BayesianAgent(ChunkAgent):
    """It sees every transition, the last of an episode included."""

    prior: Prior | None = None

    accepts: ClassVar[tuple[type[Prior], ...]] = (Prior,)

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Prior | None):
            raise TypeError(f"prior must come from jp.priors or be None, not {type(self.prior).__name__}.")
        super().__post_init__()

    def check(self, problem: MDP | Prior) -> None:
        if self.prior is not None and self.prior.bernoulli:
            limits = np.asarray(require_bounded_rewards("A prior of Bernoulli rewards", problem).reward_range)
            if limits.min() < 0 or limits.max() > 1:
                raise ValueError(
                    f"A prior of Bernoulli rewards needs rewards from 0 to 1, not {limits.min():g} to {limits.max():g}."
                )

    def init(self, task: Task) -> Any:
        posterior = task.belief(self.prior)
        if not isinstance(posterior, self.accepts):
            kinds = " or ".join(kind.__name__ for kind in self.accepts)
            raise ValueError(f"{type(self).__name__} needs a {kinds} prior, not a {type(posterior).__name__}.")
        return Belief(posterior, jnp.int32(0), task.replace(prior=None))

    def believed(self, state: Any) -> Prior:
        return state.posterior

    def update(self, state: Any, trajectory: Trajectory, key: Array | None = None) -> Any:
        if self.believed(state).bernoulli:
            rewards = _checks.bounded(
                "Under a prior of Bernoulli rewards, rewards", trajectory.rewards, 0, 1, ("step",)
            )
            if key is None:
                _checks.require("rewards", rewards, lambda r: r % 1 == 0, "0 or 1 unless a key is given", ("step",))
        state = super().update(state, trajectory, key)
        contradicted = state.contradicted()
        if not _checks.is_traced(contradicted) and contradicted:
            raise ValueError(RULED_OUT)
        return state

    def update_runs(self, state: Any, trajectory: Trajectory, stream: Stream) -> Any:
        posterior = update_runs(state.posterior, as_coins(state.posterior, trajectory, stream))
        return state.replace(posterior=posterior, steps=state.steps + len(trajectory.rewards))


def as_coins(prior: Prior, trajectory: Trajectory, stream: Stream) -> Trajectory:
    """A prior of Bernoulli rewards learns from a coin with the reward's bias. A 0 or a 1 comes out as it went in."""
    if not prior.bernoulli:
        return trajectory
    coins = _draws.reward_noise(stream, trajectory.rewards.shape[:1], bernoulli=True) < trajectory.rewards
    return trajectory.replace(rewards=coins.astype(jnp.float32))
