"""What an agent is told about its problem."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._compiler import cheap, continuous
from jaxpsrl._record import STATIC, Record
from jaxpsrl.models import MDP, Sized, Sizes
from jaxpsrl.priors import Normal, Prior, dirichlet_beta, dirichlet_normal
from jaxpsrl.priors.base import checked_mean
from jaxpsrl.priors.maybe_noisy import MaybeNoisy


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
        key: this run's own key. Split it in `init`, and carry it in the state to draw in `update`.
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
    key: Any
    _successors: Array | None = None

    @classmethod
    def of(cls, problem: MDP | Prior, episodes: Array | int, key: Array | None = None) -> Task:
        """The task of a problem, to step an agent by hand. The key defaults to one that is always the same.

        Of a batch of MDPs, it is that of the first.
        """
        if isinstance(problem, MDP) and problem.batch_shape:
            problem = jax.tree.map(lambda x: x[0], problem)
        prior, mdp = (problem, checked_mean(problem)) if isinstance(problem, Prior) else (None, problem)
        return cls(
            sizes=mdp.sizes,
            bernoulli=mdp.bernoulli,
            by_move=mdp.move_rewards is not None,
            initial=mdp.initial,
            reward_range=mdp.reward_range,
            reward_scale=_reward_scale(mdp.reward_range, mdp.reward_std),
            noise_std=mdp.noise_level(),
            episodes=jnp.int32(episodes),
            prior=prior,
            key=cheap(jax.random.key(0) if key is None else key),
        )

    def summary(self) -> Task:
        """Without the prior and the key, to keep in a state."""
        return self.replace(prior=None, key=None, _successors=None)

    def require_bandit(self, agent: object) -> Task:
        """Refuse any other problem, in the agent's name."""
        if (self.states, self.horizon) != (1, 1):
            raise ValueError(f"{type(agent).__name__} plays bandits, with 1 state and horizon 1, not {self.sizes}.")
        return self

    def to_unit(self, rewards: Array) -> Array:
        """Rewards on the scale from 0 to 1 that the papers' formulas assume."""
        return (rewards - self.reward_range[0]) / self.reward_scale

    def total_from_unit(self, value: Array) -> Array:
        """An episode's total reward, back on the problem's scale."""
        return value * self.reward_scale + self.horizon * self.reward_range[0]

    def belief(self, prior: Prior | None = None) -> Prior:
        """The given prior, if it suits the task; by default the true prior, or else one on the rewards' scale."""
        if prior is None:
            return self.summary()._default_belief() if self.prior is None else self.prior
        if prior.sizes[:3] != self.sizes[:3]:
            raise ValueError(f"The agent's prior has {prior.sizes}, but the problem has {self.sizes}.")
        return prior

    @jax.jit
    def _default_belief(self) -> Prior:
        shared: dict[str, Any] = self.sizes._asdict() | {"initial": self.initial}
        if self.bernoulli:
            return dirichlet_beta(**shared)
        belief = dirichlet_normal(**shared, mean=self.reward_range[0], std=self.reward_scale, noise_std=self.noise_std)
        assert isinstance(belief.rewards, Normal)
        # A goal that is reached by chance makes a few pairs very noisy, and leaves the rest exact.
        return belief.replace(rewards=MaybeNoisy.of(belief.rewards)) if self.by_move else belief


@jax.jit
@continuous
def _reward_scale(reward_range: Array, reward_std: Array) -> Array:
    scale = jnp.maximum(reward_range[1] - reward_range[0], reward_std.max())
    return jnp.where(scale > 0, scale, 1)
