"""Normal rewards with unknown noise."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln
from jax.scipy.stats import norm

from jaxpsrl._checks import LARGEST
from jaxpsrl._compiler import compiled_once
from jaxpsrl._precision import Sum
from jaxpsrl.models import MDP
from jaxpsrl.priors.parts import Index, RewardModel, Rewards
from jaxpsrl.priors.tally import Tally, add_steps, blend
from jaxpsrl.random import _draws, _normal
from jaxpsrl.random._scores import Score, digamma, drawn


@dataclass(frozen=True, eq=False)
class NormalGamma(RewardModel):
    """Noise precision τ ~ Gamma(shape, rate), and mean reward N(mean, 1 / (strength τ))."""

    mean: Array
    strength: Array
    shape: Array
    rate: Array
    seen: Tally
    squares: Sum
    """Squared distances of the rewards from their average."""

    @property
    def posterior(self) -> tuple[Array, Array, Array, Array]:
        """The mean, strength, shape and rate of each pair."""
        n, average = self.seen.count, self.seen.average
        prior_share = self.strength / (self.strength + n)
        rate = self.rate + (self.squares.value + n * prior_share * (average - self.mean) ** 2) / 2
        return blend(self.mean, average, prior_share), self.strength + n, self.shape + n / 2, rate

    @property
    def visits(self) -> Array:
        return self.seen.count

    def deviation(self) -> Array:
        """The scale of the mean's Student distribution, whose variance may be infinite."""
        _, strength, shape, rate = self.posterior
        return jnp.sqrt(rate / (shape * strength))

    def share_of(self, count: Array) -> Array:
        return count / (count + self.strength + self.visits)

    def update(self, pairs: Index, rewards: Array) -> NormalGamma:
        # Distances from the new average are all positive terms, so nothing cancels however large the rewards are.
        seen = self.seen.update(pairs, rewards)
        squares = self.squares.add(self.seen.count * (seen.average - self.seen.average) ** 2)
        return self.replace(seen=seen, squares=add_steps(squares, pairs, (rewards - seen.average[pairs]) ** 2))

    def sample(self, key: Array) -> Rewards:
        for_noise, for_mean = _draws.split(key)
        mean, strength, shape, rate = self.posterior
        noise_std = _draw_noise(for_noise, shape, rate)
        means = _normal(for_mean, mean, noise_std * jax.lax.rsqrt(strength), shape=mean.shape)
        return Rewards(means, noise_std, means, means)

    def expected(self) -> Rewards:
        mean, _, shape, rate = self.posterior
        reach = 3 * jnp.sqrt(self.rate / (self.shape * self.strength))
        return Rewards(mean, jnp.sqrt(rate / shape), self.mean - reach, self.mean + reach)

    def log_density(self, mdp: MDP) -> Array:
        """The density of the mean rewards and the noise precisions."""
        mean, strength, shape, rate = self.posterior
        noisy = mdp.reward_std > 0
        std = jnp.where(noisy, mdp.reward_std, 1)
        of_precision = shape * jnp.log(rate) - gammaln(shape) - 2 * (shape - 1) * jnp.log(std) - rate / std**2
        of_mean = norm.logpdf((mdp.rewards - mean) / std, 0, jax.lax.rsqrt(strength)) - jnp.log(std)
        return jnp.where(noisy, of_precision + of_mean, -jnp.inf)


@compiled_once
def _draw_noise(key: Array, shape: Array, rate: Array) -> Array:
    """The deviation whose precision is Gamma(shape, rate)."""
    log_std = (jnp.log(rate) - _draws.log_gamma(key, shape, shape.shape)) / 2
    # A vague prior, such as shape 0.001, mostly draws deviations that overflow float32.
    return drawn(jnp.exp(jnp.minimum(log_std, jnp.log(LARGEST))), _noise_score, shape, rate)


def _noise_score(noise_std: Array, shape: Array, rate: Array) -> Score:
    a, b = jax.lax.stop_gradient((shape, rate))
    # Beyond the cap on the deviation, the log precision is its mean given only that.
    log_precision = -2 * jnp.log(noise_std) - jnp.where(noise_std > 0.9999 * LARGEST, 1 / a, 0)
    return Score.of((shape * (jnp.log(b) - digamma(a) + log_precision) + rate * (a / b - 1 / noise_std**2)).sum())
