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
        if self.prior is not None and _is_bernoulli(self.prior):
            limits = np.asarray(require_bounded_rewards("A prior of Bernoulli rewards", problem).reward_range)
            if limits.min() < 0 or limits.max() > 1:
                raise ValueError(
                    f"A prior of Bernoulli rewards needs rewards from 0 to 1, not {limits.min():g} to {limits.max():g}."
                )

    def init(self, task: Task) -> Belief:
        posterior = task.belief(self.prior)
        if not isinstance(posterior, self.accepts):
            kinds = " or ".join(kind.__name__ for kind in self.accepts)
            raise ValueError(f"{type(self).__name__} needs a {kinds} prior, not a {type(posterior).__name__}.")
        return Belief(posterior, jnp.int32(0), task.replace(prior=None))

    def update(self, state: Belief, trajectory: Trajectory, key: Array | None = None) -> Belief:
        if _is_bernoulli(state.posterior):
            rewards = _checks.bounded(
                "Under a prior of Bernoulli rewards, rewards", trajectory.rewards, 0, 1, ("step",)
            )
            if key is None:
                _checks.require("rewards", rewards, lambda r: r % 1 == 0, "0 or 1 unless a key is given", ("step",))
        state = super().update(state, trajectory, key)
        contradicted = state.posterior.contradicted()
        if not _checks.is_traced(contradicted) and contradicted:
            raise ValueError(RULED_OUT)
        return state

    def update_runs(self, state: Belief, trajectory: Trajectory, stream: Stream) -> Belief:
        steps = len(trajectory.rewards)
        if _is_bernoulli(state.posterior):  # a reward of 0 or 1 comes out as it went in
            coins = _draws.uniform(stream, (steps,)) < trajectory.rewards
            trajectory = trajectory.replace(rewards=coins.astype(jnp.float32))
        return state.replace(posterior=update_runs(state.posterior, trajectory), steps=state.steps + steps)


def _is_bernoulli(prior: Prior) -> bool:
    return getattr(prior, "bernoulli", False)
