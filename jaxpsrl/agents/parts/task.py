"""What an agent is told about its problem."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._compiler import cheap, continuous
from jaxpsrl._record import STATIC, Record
from jaxpsrl.models import MDP, Described, Setting, Sizes
from jaxpsrl.planning.backup import steps_left
from jaxpsrl.priors import Normal, Prior, dirichlet_beta, dirichlet_normal
from jaxpsrl.priors.base import checked_mean
from jaxpsrl.priors.maybe_noisy import MaybeNoisy


@dataclass(frozen=True, eq=False)
class Task(Record, Described):
    """All that an agent may know before its first episode.

    Attributes:
        initial: the distribution of the first state.
        reward_range: the least and greatest mean reward to expect.
        reward_scale: the larger of that range's width and the largest reward noise, or if both are 0,
            the width of the terminal rewards or else 1.
        noise_std: the largest deviation of a reward about its pair's mean, unless rewards are Bernoulli.
        by_move: whether some rewards depend on where a step leads, which is noise too.
        episodes: how many episodes will be played.
        prior: the prior that the true MDP is drawn from, if there is one.
        key: this run's own key. Split it in `init`, and carry it in the state to draw in `update`.
        setting: the `allowed` actions, the `discount`, the `terminal_rewards`, and the names of states and actions.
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
    setting: Setting = Described.setting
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
            reward_scale=_reward_scale(
                mdp.reward_range, mdp.setting.restricted(mdp.reward_std, 0), mdp.setting.terminal_rewards
            ),
            noise_std=mdp.noise_level(),
            episodes=jnp.int32(episodes),
            prior=prior,
            key=cheap(jax.random.key(0) if key is None else key),
            setting=mdp.setting,
        )

    def summary(self) -> Task:
        """Without the prior and the key, to keep in a state."""
        return self.replace(prior=None, key=None, _successors=None)

    def with_room(self, successors: Array | None) -> Task:
        """For an agent that also learns from moves to these next states (S, A, K), or with None, from any moves."""
        if (own := self._successors) is None or successors is None:
            return self.replace(_successors=None)
        successors = jnp.broadcast_to(successors, (*own.shape[:-1], successors.shape[-1]))
        return self.replace(_successors=jnp.concatenate([own, successors], -1))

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
        least = float(self.setting.durations(self.horizon)[0]) * self.reward_range[0]
        if self.setting.terminal_rewards is not None:
            least += self.discount**self.horizon * self.terminal_rewards.min()
        return value * self.reward_scale + least

    @property
    def unit_setting(self) -> Setting:
        """With the terminal rewards on the unit scale, from 0 up."""
        if (paid := self.setting.terminal_rewards) is None:
            return self.setting
        return self.setting.replace(terminal_rewards=(paid - paid.min()) / self.reward_scale)

    @property
    def steps_left(self) -> Array:
        """`Stage.steps_left` of the stages from 0 to H: H - h, unless there is a discount or terminal rewards."""
        return steps_left(self.unit_setting, self.horizon, jnp.arange(self.horizon + 1, dtype=jnp.int32))

    @property
    def greatest_value(self) -> Array | float:
        """That of any state at any stage, on the unit scale: H, unless there is a discount or terminal rewards."""
        return self.horizon if self.discount == 1 and self.setting.terminal_rewards is None else self.steps_left.max()

    @property
    def uniform_policy(self) -> Array:
        """Equal probabilities for the allowed actions. It broadcasts to (H, S, A)."""
        if self.setting.mask is None:
            return jnp.float32(1 / self.actions)
        return self.allowed / self.allowed.sum(-1, keepdims=True, dtype=jnp.float32)

    def belief(self, prior: Prior | None = None) -> Prior:
        """The given prior, if it suits the task; by default the true prior, or else one on the rewards' scale.

        It gets the task's setting, and its sizes if it has none.
        """
        if prior is None:
            prior = self.summary()._default_belief() if self.prior is None else self.prior
        prior = prior.sized(self.summary())
        if prior.sizes[:3] != self.sizes[:3]:
            raise ValueError(f"The agent's prior has {prior.sizes}, but the problem has {self.sizes}.")
        prior.setting.require_names_of(self.setting)
        return prior.given(self.setting, self._successors)

    @jax.jit
    def _default_belief(self) -> Prior:
        if self.bernoulli:
            return dirichlet_beta(like=self)
        belief = dirichlet_normal(like=self, mean=self.reward_range[0], std=self.reward_scale, noise_std=self.noise_std)
        assert isinstance(belief.rewards, Normal)
        # A goal that is reached by chance makes a few pairs very noisy, and leaves the rest exact.
        return belief.replace(rewards=MaybeNoisy.of(belief.rewards)) if self.by_move else belief


@jax.jit
@continuous
def _reward_scale(reward_range: Array, reward_std: Array, terminal_rewards: Array | None) -> Array:
    scale = jnp.maximum(reward_range[1] - reward_range[0], reward_std.max())
    if terminal_rewards is not None:
        scale = jnp.where(scale > 0, scale, jnp.ptp(terminal_rewards))
    return jnp.where(scale > 0, scale, 1)
