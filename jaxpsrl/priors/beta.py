"""Rewards of 0 or 1."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._compiler import compiled_once
from jaxpsrl.models import MDP
from jaxpsrl.priors._beta_quantile import beta_upper_logit
from jaxpsrl.priors.dirichlet import dirichlet_log_density
from jaxpsrl.priors.parts import Index, RewardModel, Rewards
from jaxpsrl.random import _draws
from jaxpsrl.random._scores import beta_score, drawn


@dataclass(frozen=True, eq=False)
class Beta(RewardModel):
    """Rewards of 0 or 1, whose means are Beta(alpha, beta)."""

    alpha: Array
    beta: Array
    wins: Array
    losses: Array

    bernoulli = True

    @property
    def posterior(self) -> tuple[Array, Array]:
        """The alpha and beta of each pair."""
        return self.alpha + self.wins.astype(jnp.float32), self.beta + self.losses.astype(jnp.float32)

    @property
    def visits(self) -> Array:
        return (self.wins + self.losses).astype(jnp.float32)

    def deviation(self) -> Array:
        alpha, beta = self.posterior
        return jnp.sqrt(alpha * beta / (alpha + beta + 1)) / (alpha + beta)

    def upper_logit(self, tail: Array) -> Array:
        return beta_upper_logit(*self.posterior, tail)

    def share_of(self, count: Array) -> Array:
        return count / (count + self.alpha + self.beta + self.visits)

    @jax.jit
    def update(self, pairs: Index, rewards: Array) -> Self:
        """Any other reward is not counted, and so contradicts the prior."""
        wins = self.wins.at[pairs].add((rewards == 1).astype(jnp.int32))
        return self.replace(wins=wins, losses=self.losses.at[pairs].add((rewards == 0).astype(jnp.int32)))

    def sample(self, key: Array) -> Rewards:
        means, logits = _draw(key, *self.posterior)
        return Rewards(means, 0, 0, 1, logits)

    def expected(self) -> Rewards:
        alpha, beta = self.posterior
        return Rewards(alpha / (alpha + beta), 0, 0, 1)

    def log_density(self, mdp: MDP) -> Array:
        logits = jax.scipy.special.logit(mdp.rewards) if mdp.reward_logits is None else mdp.reward_logits
        return dirichlet_log_density(
            jnp.stack(self.posterior, -1), jax.nn.log_sigmoid(jnp.stack([logits, -logits], -1))
        )


@compiled_once
def _draw(key: Array, alpha: Array, beta: Array) -> tuple[Array, Array]:
    return drawn(_draws.beta(key, alpha, beta, alpha.shape), beta_score, alpha, beta)
