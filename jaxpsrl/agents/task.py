"""What an agent is told about its problem."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._record import STATIC, Record
from jaxpsrl.mdp import MDP, Sized, Sizes
from jaxpsrl.priors import Prior, dirichlet_beta, dirichlet_normal
from jaxpsrl.priors.maybe_noisy import MaybeNoisy
from jaxpsrl.priors.rewards import Normal


@dataclass(frozen=True, eq=False)
class Task(Record, Sized):
    """All that an agent may know before its first episode.

    Attributes:
        initial: the distribution of the first state.
        reward_range: the least and greatest mean reward to expect.
        reward_scale: the larger of that range's width and the largest reward noise, or 1 if both are 0.
        noise_std: the largest deviation of a reward about its pair's mean, unless rewards are Bernoulli.
        by_move: whether some rewards depend on where a step leads, which is noise too.
        episodes: how many episodes will be played.
        prior: the prior that the true MDP is drawn from, if there is one.
    """

    sizes: Sizes = field(metadata=STATIC)
    bernoulli: bool = field(metadata=STATIC)
    by_move: bool = field(metadata=STATIC)
    initial: Array
    reward_range: Array
    reward_scale: Array
    noise_std: Array
    episodes: Array
    prior: Prior | None

    @classmethod
    def of(cls, problem: MDP | Prior, episodes: Array | int) -> "Task":
        prior, mdp = (problem, problem.mean()) if isinstance(problem, Prior) else (None, problem)
        scale = jnp.maximum(mdp.reward_range[1] - mdp.reward_range[0], mdp.reward_std.max())
        return cls(
            sizes=mdp.sizes,
            bernoulli=mdp.bernoulli,
            by_move=mdp.move_rewards is not None,
            initial=mdp.initial,
            reward_range=mdp.reward_range,
            reward_scale=jnp.where(scale > 0, scale, 1),
            noise_std=mdp.noise_level(),
            episodes=jnp.int32(episodes),
            prior=prior,
        )

    def to_unit(self, rewards: Array) -> Array:
        """Rewards on the scale from 0 to 1 that the papers' formulas assume."""
        return (rewards - self.reward_range[0]) / self.reward_scale

    def total_from_unit(self, value: Array) -> Array:
        """An episode's total reward, back on the problem's scale."""
        return value * self.reward_scale + self.horizon * self.reward_range[0]

    def belief(self, prior: Prior | None = None) -> Prior:
        """The given prior, if it suits the task; by default the true prior, or else one on the rewards' scale."""
        if prior is None:
            return self._default_belief() if self.prior is None else self.prior
        if prior.sizes[:3] != self.sizes[:3]:
            raise ValueError(f"The agent's prior has {prior.sizes}, but the problem has {self.sizes}.")
        return prior

    def _default_belief(self) -> Prior:
        shared: dict[str, Any] = self.sizes._asdict() | {"initial": self.initial}
        if self.bernoulli:
            return dirichlet_beta(**shared)
        belief = dirichlet_normal(**shared, mean=self.reward_range[0], std=self.reward_scale, noise_std=self.noise_std)
        assert isinstance(belief.rewards, Normal)
        # A goal that is reached by chance makes a few pairs very noisy, and leaves the rest exact.
        return belief.replace(rewards=MaybeNoisy.of(belief.rewards)) if self.by_move else belief


def first_member(problem: MDP | Prior) -> MDP | Prior:
    """The first MDP of a batch, or any other problem as it is."""
    return jax.tree.map(lambda x: x[0], problem) if isinstance(problem, MDP) and problem.batch_shape else problem
