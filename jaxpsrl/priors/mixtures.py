"""A prior over a finite family of MDPs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm

from jaxpsrl import _checks
from jaxpsrl._record import STATIC
from jaxpsrl.mdp import MDP, Sizes, Trajectory, as_batch
from jaxpsrl.priors.base import RULED_OUT, Prior
from jaxpsrl.random._categorical import bisect, edges
from jaxpsrl.random._stream import Key, as_stream

T = TypeVar("T")

MATCH_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Mixture(Prior):
    """`members` is a batch of MDPs, and `log_weights` their log probabilities."""

    members: MDP
    log_weights: Array
    contradiction: Array
    sizes: Sizes = field(metadata=STATIC)

    @property
    def weights(self) -> Array:
        return jnp.exp(self.log_weights)

    @property
    def bernoulli(self) -> bool:
        return self.members.bernoulli

    @property
    def reward_width(self) -> Array:
        return jnp.ptp(self.members.reward_range)

    def contradicted(self) -> Array:
        return self.contradiction

    def update(self, trajectory: Trajectory) -> "Mixture":
        steps = trajectory.checked(self.sizes)
        log_likelihood, exact = jax.vmap(_evidence, (0, None, None))(self.members, steps, self.reward_width)
        log_weights = self.log_weights + log_likelihood
        # A point mass that matches beats any density, so only the members that matched most often survive.
        exact = jnp.where(jnp.isneginf(log_weights), -1, exact)
        log_weights = jnp.where(exact == exact.max(), log_weights, -jnp.inf)
        impossible = exact.max() < 0
        if not _checks.is_traced(impossible) and impossible:
            raise ValueError(RULED_OUT)
        log_weights = jax.nn.log_softmax(jnp.where(impossible, self.log_weights, log_weights))
        return self.replace(log_weights=log_weights, contradiction=self.contradiction | impossible)

    def starting_in(self, state: Array) -> "Mixture":
        log_weights = self.log_weights + jnp.log(self.members.initial[:, state])
        # A start that no member allows is reported by the next update.
        possible = jnp.isfinite(log_weights).any()
        return self.replace(log_weights=jax.nn.log_softmax(jnp.where(possible, log_weights, self.log_weights)))

    def sample(self, key: Key) -> MDP:
        member = bisect(edges(self.weights[:, None]), (), as_stream(key).bits(()))
        return jax.tree.map(lambda x: x[member], self.members)

    def mean(self) -> MDP:
        """Its reward range and noise are the widest of any member."""
        low, high = self.members.reward_range.T
        mean = jax.tree.map(lambda x: (self.weights * x.T).sum(-1).T, self.members.replace(move_rewards=None))
        return mean.replace(reward_range=jnp.stack([low.min(), high.max()]), reward_std=self.members.reward_std.max(0))

    def log_density(self, mdp: MDP) -> Array:
        """The log of the total weight of the members that equal this MDP."""

        def equal(member: MDP) -> Array:
            names = "transitions", "rewards", "reward_std", "initial"
            return jnp.stack([jnp.array_equal(getattr(member, name), getattr(mdp, name)) for name in names]).all()

        return jax.nn.logsumexp(self.log_weights, where=jax.vmap(equal)(self.members))


def mixture(mdps: Iterable[MDP] | MDP, weights: Any = None) -> Mixture:
    """The truth is one of these MDPs, a list or a batch, with these probabilities. They are equal by default."""
    members = as_batch(mdps).replace(log_transitions=None, reward_logits=None)
    (count,) = members.batch_shape
    weights = _checks.real_array("weights", np.full(count, 1 / count) if weights is None else weights)
    if weights.shape != (count,):
        raise ValueError(f"weights has shape {weights.shape}, but there are {count} MDPs.")
    weights = _checks.distributions("weights", weights, ("MDP",))
    return Mixture(members, jnp.log(jnp.array(weights, jnp.float32)), jnp.bool(False), members.sizes)


def share_members(tree: T) -> T:
    """In a chunk's tree, keep one copy of each mixture's members. They must be the same in all runs."""

    def share(part: Any) -> Any:
        if not isinstance(part, Mixture):
            return part
        return part.replace(members=jax.tree.map(lambda x: x[..., :1], part.members))

    return jax.tree.map(share, tree, is_leaf=lambda x: isinstance(x, Mixture))


def mixtures_in(tree: Any) -> list[Mixture]:
    return [part for part in jax.tree.leaves(tree, lambda x: isinstance(x, Mixture)) if isinstance(part, Mixture)]


def matches(paid: Any, mean: Any, reward_width: Any) -> Any:
    """Whether a noise-free reward is this one. The family's width caps the tolerance, so an offset cannot widen it."""
    gap = abs(paid - mean) / MATCH_TOLERANCE
    return (gap <= abs(mean)) & (gap <= reward_width)


def _evidence(mdp: MDP, steps: Trajectory, reward_width: Array) -> tuple[Array, Array]:
    """The log likelihood of the steps, and how many of their rewards the MDP pays without noise."""
    pairs = steps.pair_index(mdp.sizes)
    moves, paid = (*pairs, steps.next_states), steps.rewards
    means = mdp.rewards[pairs] if mdp.move_rewards is None else mdp.move_rewards[moves]
    noisy = mdp.reward_std[pairs] > 0
    if mdp.bernoulli:
        of_rewards = jnp.log(jnp.where(paid == 1, means, 1 - means))
    else:
        match = jnp.log(matches(paid, means, reward_width).astype(jnp.float32))
        of_rewards = jnp.where(noisy, norm.logpdf(paid, means, jnp.where(noisy, mdp.reward_std[pairs], 1)), match)
    is_episode = (steps.states[1:] == steps.next_states[:-1]).all() & (len(paid) <= mdp.horizon)
    of_start = jnp.where(is_episode & (steps.stages == 0), jnp.log(mdp.initial[steps.states]), 0).sum()
    return of_start + (jnp.log(mdp.transitions[moves]) + of_rewards).sum(), (~noisy).sum()
