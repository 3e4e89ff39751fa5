"""The statistics of a Bayesian agent."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._compiler.keys import from_words
from jaxpsrl._record import STATIC, Record
from jaxpsrl.agents.parts.task import Task
from jaxpsrl.models import MDP, Sizes, Table, Trajectory
from jaxpsrl.planning.backup import Stage
from jaxpsrl.priors import Prior
from jaxpsrl.priors.base import RULED_OUT, checked_mean, checked_sample
from jaxpsrl.random import _draws

COIN_KEY = 0x636F696E  # sets the coins apart from whatever else an agent draws with the task's key


@dataclass(frozen=True, eq=False)
class Belief(Record):
    """A `posterior` after `steps` steps. It sees every transition, the last of an episode included."""

    posterior: Any
    steps: Array
    task: Task
    coins: Coins | None

    @classmethod
    def of(cls, task: Task, prior: Prior | None = None) -> Self:
        """Before any step. The prior defaults to `task.belief()`."""
        posterior = task.belief(prior)
        return cls(posterior, jnp.int32(0), task.summary(), Coins.of(task) if posterior.bernoulli else None)

    def require(self, agent: object, *kinds: type[Prior]) -> Self:
        """Refuse a prior of any other kind, in the agent's name."""
        if not isinstance(self.posterior, kinds):
            names = " or ".join(kind.__name__ for kind in kinds)
            raise ValueError(f"{type(agent).__name__} needs a {names} prior, not a {type(self.posterior).__name__}.")
        return self

    def update(self, trajectory: Trajectory) -> Self:
        sizes = self.posterior.sizes
        steps = trajectory.checked(sizes) if self.coins is None else self.coins.toss(trajectory, sizes, self.steps)
        belief = self.replace(posterior=self.posterior.update(steps), steps=self.steps + len(steps.rewards))
        if not _checks.is_traced(belief) and belief.contradicted():
            raise ValueError(RULED_OUT)
        return belief

    def contradicted(self) -> Array | bool:
        return self.posterior.contradicted()

    def sample(self, key: Array) -> MDP:
        return Record.replace(checked_sample(self.posterior, key), setting=self.task.setting)

    def mean(self) -> MDP:
        return Record.replace(checked_mean(self.posterior), setting=self.task.setting)

    def mean_model(self) -> tuple[Array, Table]:
        """The posterior's mean rewards, on the unit scale, and its mean transitions, for `transitions @ values`."""
        mean = self.mean().with_moves_by_stage()
        return self.task.to_unit(mean.rewards), mean.table

    def at(self, stage: Stage, *tables: Any) -> tuple[Any, ...]:
        """This stage of tables that are laid out as the posterior's are."""
        return self.posterior.sizes.at(stage.number, tables)


@dataclass(frozen=True, eq=False)
class Coins(Record):
    """A prior of Bernoulli rewards learns from a coin with the reward's bias. A 0 or a 1 comes out as it went in."""

    words: Array
    bernoulli: bool = field(metadata=STATIC)

    @classmethod
    def of(cls, task: Task) -> Self:
        return cls(_draws.bits(jax.random.fold_in(task.key, COIN_KEY), (2,)), task.bernoulli)

    def toss(self, trajectory: Trajectory, sizes: Sizes, number: Array) -> Trajectory:
        """The steps, checked, with coins as rewards. Each `number` gives other coins."""
        steps = trajectory.checked(sizes)
        if self.bernoulli and trajectory.were_played("rewards"):
            return steps
        steps.require_unit_rewards("Under a prior of Bernoulli rewards, rewards")
        key = jax.random.fold_in(from_words(self.words), number)
        coins = _draws.reward_noise(key, steps.rewards.shape, bernoulli=True) < steps.rewards
        return steps.replace(rewards=coins.astype(jnp.float32))
