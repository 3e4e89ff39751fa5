"""A prior with independent conjugate beliefs about each pair's transitions and rewards."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._record import STATIC
from jaxpsrl.mdp import MDP, Sizes, Trajectory
from jaxpsrl.priors.base import Prior
from jaxpsrl.priors.rewards import Beta, Normal, NormalGamma, Rewards
from jaxpsrl.priors.sparse import SparseDirichlet
from jaxpsrl.priors.transitions import Dirichlet
from jaxpsrl.random._stream import Key, as_stream, split


@dataclass(frozen=True, eq=False)
class Conjugate(Prior):
    """Dirichlet transitions, dense or sparse, with Normal, Normal-Gamma or Beta rewards. `jp.priors` builds them.

    `rewards.posterior` and, for dense rows, `transitions.posterior` are the current parameters.
    """

    transitions: Dirichlet | SparseDirichlet
    rewards: Normal | NormalGamma | Beta
    initial: Array
    sizes: Sizes = field(metadata=STATIC)

    runs_last: ClassVar[bool] = True

    @property
    def bernoulli(self) -> bool:
        return isinstance(self.rewards, Beta)

    @property
    def row_totals(self) -> Array:
        """The total of each pair's Dirichlet parameters."""
        return self.transitions.totals(axis=len(self.sizes.pairs))

    def update(self, trajectory: Trajectory) -> "Conjugate":
        steps = trajectory.checked(self.sizes, ("step", "run")[: self.initial.ndim])
        if self.bernoulli:
            rewards = _checks.real_array("rewards", trajectory.rewards)
            _checks.require("rewards", rewards, lambda x: np.isin(x, (0, 1)), "0 or 1 under a Beta prior", ("step",))
        pairs = steps.pair_index(self.sizes)
        return self.replace(
            transitions=self.transitions.update((*pairs, steps.next_states)),
            rewards=self.rewards.update(pairs, steps.rewards),
        )

    @jax.jit
    def sample(self, key: Key) -> MDP:
        for_transitions, for_rewards = split(as_stream(key))
        p, log_p = self.transitions.sample(for_transitions, self.sizes.moves)
        return self.mdp_of(p, self.rewards.sample(for_rewards, self.sizes.pairs)).replace(log_transitions=log_p)

    @jax.jit
    def mean(self) -> MDP:
        """Its `reward_range` reaches three prior deviations to either side of the prior means."""
        return self.mdp_of(self.transitions.expected(axis=len(self.sizes.pairs)), self.rewards.expected())

    @jax.jit
    def log_density(self, mdp: MDP) -> Array:
        if mdp.sizes != self.sizes or mdp.batch_shape:
            raise ValueError(
                f"The prior has {self.sizes}, and transitions of shape {self.sizes.moves}; "
                f"the MDP has {mdp.sizes}, and transitions of shape {mdp.transitions.shape}."
            )
        log_p = jnp.log(mdp.transitions) if mdp.log_transitions is None else mdp.log_transitions
        of_rewards = self.rewards.log_density(mdp)
        of_transitions = self.transitions.log_density(log_p)
        return jnp.where(jnp.isneginf(of_rewards), -jnp.inf, of_transitions + of_rewards)

    def mdp_of(self, transitions: Any, rewards: Rewards) -> MDP:
        """The MDP with these parameters."""
        runs = self.initial.shape[1:]
        pair_axes = range(len(self.sizes.pairs))
        means, noise_std, low, high = (jnp.full(self.sizes.pairs + runs, x, jnp.float32) for x in rewards[:4])
        return MDP(
            transitions=transitions,
            rewards=means,
            initial=self.initial,
            reward_std=noise_std,
            reward_range=jnp.stack([low.min(pair_axes), high.max(pair_axes)]),
            sizes=self.sizes,
            bernoulli=self.bernoulli,
            reward_logits=rewards.logits,
            runs_last=bool(runs),
        )
