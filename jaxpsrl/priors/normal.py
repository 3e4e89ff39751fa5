"""Normal rewards with known noise."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri
from jax.scipy.stats import norm

from jaxpsrl import random
from jaxpsrl._compiler import continuous
from jaxpsrl.models import MDP
from jaxpsrl.priors.parts import Index, RewardModel, Rewards
from jaxpsrl.priors.tally import Tally, blend


@dataclass(frozen=True, eq=False)
class Normal(RewardModel):
    """Mean rewards N(mean, std²), seen through Normal noise of known deviation. Either deviation may be 0."""

    mean: Array
    std: Array
    noise_std: Array
    seen: Tally

    @property
    @continuous
    def posterior(self) -> tuple[Array, Array]:
        """The mean and the deviation of each pair's mean reward."""
        informed = (self.seen.visits > 0) & (self.std > 0)
        noisy = self.noise_std > 0
        signal = self.std / jnp.where(noisy, self.noise_std, 1)
        prior_share = jnp.where(informed, jnp.where(noisy, 1 / (1 + self.seen.count * signal**2), 0), 1)
        return blend(self.mean, self.seen.average, prior_share), self.std * jnp.sqrt(prior_share)

    @property
    def visits(self) -> Array:
        return self.seen.count

    def deviation(self) -> Array:
        return self.posterior[1]

    def upper_quantile(self, tail: Array) -> Array:
        mean, std = self.posterior
        return mean - std * ndtri(tail)

    @continuous
    def share_of(self, count: Array) -> Array:
        std = self.deviation()
        return jnp.where((std > 0) & (count > 0), count / (count + (self.noise_std / std) ** 2), 0)

    def update(self, pairs: Index, rewards: Array) -> Normal:
        return self.replace(seen=self.seen.update(pairs, rewards))

    def sample(self, key: Array) -> Rewards:
        means = random.normal(key, *self.posterior)
        return Rewards(means, self.noise_std, means, means)

    def expected(self) -> Rewards:
        return Rewards(self.posterior[0], self.noise_std, self.mean - 3 * self.std, self.mean + 3 * self.std)

    def log_density(self, mdp: MDP) -> Array:
        mean, std = self.posterior
        point_mass = jnp.where(jnp.isclose(mdp.rewards, mean, rtol=1e-6, atol=0), 0, -jnp.inf)
        return jnp.where(std > 0, norm.logpdf(mdp.rewards, mean, jnp.where(std > 0, std, 1)), point_mass)
