"""Beliefs about the mean reward of each pair. Each keeps its hyperparameters apart from what it has seen."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln, ndtri
from jax.scipy.stats import norm

from jaxpsrl._arrays import Sum, add_at, settle, take
from jaxpsrl._checks import LARGEST
from jaxpsrl._record import Record
from jaxpsrl.mdp import MDP
from jaxpsrl.priors._beta_quantile import beta_upper_logit
from jaxpsrl.priors.transitions import dirichlet_log_density
from jaxpsrl.random import _draws
from jaxpsrl.random._stream import Stream, split

Index = tuple[Array, ...]
BLOCK_STEPS = 256


class Rewards(NamedTuple):
    """The reward parameters of one MDP. `low` and `high` make its reward range."""

    means: Array
    noise_std: Array | float
    low: Array | float
    high: Array | float
    logits: Array | None = None


@dataclass(frozen=True, eq=False)
class Tally(Record):
    """The number of visits to each pair, and the total of their rewards."""

    visits: Array
    total: Sum

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "Tally":
        return cls(jnp.zeros(shape, jnp.int32), Sum.zeros(shape))

    @property
    def count(self) -> Array:
        return self.visits.astype(jnp.float32)

    @property
    def average(self) -> Array:
        return self.total.value / jnp.maximum(self.count, 1)

    def update(self, pairs: Index, rewards: Array) -> "Tally":
        return Tally(add_at(self.visits, pairs, 1), _add_steps(self.total, pairs, rewards))


@dataclass(frozen=True, eq=False)
class Normal(Record):
    """Mean rewards N(mean, std²), seen through Normal noise of known deviation. Either deviation may be 0."""

    mean: Array
    std: Array
    noise_std: Array
    seen: Tally

    @property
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
        return mean - std * settle(ndtri(tail))

    def share_of(self, count: Array) -> Array:
        """The weight that so many more rewards would have in the posterior mean."""
        std = self.deviation()
        return jnp.where((std > 0) & (count > 0), count / (count + (self.noise_std / std) ** 2), 0)

    def update(self, pairs: Index, rewards: Array) -> "Normal":
        return self.replace(seen=self.seen.update(pairs, rewards))

    def sample(self, stream: Stream, shape: tuple[int, ...]) -> Rewards:
        mean, std = self.posterior
        means = mean + std * _draws.normal(stream, shape)
        return Rewards(means, self.noise_std, means, means)

    def expected(self) -> Rewards:
        return Rewards(self.posterior[0], self.noise_std, self.mean - 3 * self.std, self.mean + 3 * self.std)

    def log_density(self, mdp: MDP) -> Array:
        mean, std = self.posterior
        point_mass = jnp.where(jnp.isclose(mdp.rewards, mean, rtol=1e-6, atol=0), 0, -jnp.inf)
        return jnp.where(std > 0, norm.logpdf(mdp.rewards, mean, jnp.where(std > 0, std, 1)), point_mass).sum()


@dataclass(frozen=True, eq=False)
class NormalGamma(Record):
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

    def update(self, pairs: Index, rewards: Array) -> "NormalGamma":
        # Distances from the new average are all positive terms, so nothing cancels however large the rewards are.
        seen = self.seen.update(pairs, rewards)
        squares = self.squares.add(self.seen.count * (seen.average - self.seen.average) ** 2)
        return self.replace(seen=seen, squares=_add_steps(squares, pairs, (rewards - take(seen.average, pairs)) ** 2))

    def sample(self, stream: Stream, shape: tuple[int, ...]) -> Rewards:
        for_noise, for_mean = split(stream)
        mean, strength, gamma_shape, rate = self.posterior
        log_std = (jnp.log(rate) - _draws.log_gamma(for_noise, gamma_shape, shape)) / 2
        # A vague prior, such as shape 0.001, mostly draws deviations that overflow float32.
        noise_std = jnp.exp(jnp.minimum(log_std, jnp.log(LARGEST)))
        means = mean + noise_std * jax.lax.rsqrt(strength) * _draws.normal(for_mean, shape)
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
        return jnp.where(noisy, of_precision + of_mean, -jnp.inf).sum()


@dataclass(frozen=True, eq=False)
class Beta(Record):
    """Rewards of 0 or 1, whose means are Beta(alpha, beta)."""

    alpha: Array
    beta: Array
    wins: Array
    losses: Array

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

    def update(self, pairs: Index, rewards: Array) -> "Beta":
        won = rewards.astype(jnp.int32)
        return self.replace(wins=add_at(self.wins, pairs, won), losses=add_at(self.losses, pairs, 1 - won))

    def sample(self, stream: Stream, shape: tuple[int, ...]) -> Rewards:
        means, logits = _draws.beta(stream, *self.posterior, shape)
        return Rewards(means, 0, 0, 1, logits)

    def expected(self) -> Rewards:
        alpha, beta = self.posterior
        return Rewards(alpha / (alpha + beta), 0, 0, 1)

    def log_density(self, mdp: MDP) -> Array:
        logits = jax.scipy.special.logit(mdp.rewards) if mdp.reward_logits is None else mdp.reward_logits
        return dirichlet_log_density(
            jnp.stack(self.posterior, -1), jax.nn.log_sigmoid(jnp.stack([logits, -logits], -1))
        )


def _add_steps(total: Sum, pairs: Index, values: Array) -> Sum:
    """Steps are summed without compensation, so a long log goes in blocks."""
    blocks = (len(values) - 1) // BLOCK_STEPS
    if blocks > 0:
        cut = blocks * BLOCK_STEPS
        head = jax.tree.map(lambda x: x[:cut].reshape(blocks, BLOCK_STEPS, *x.shape[1:]), (pairs, values))
        total = jax.lax.scan(lambda total, block: (_add_steps(total, *block), None), total, head)[0]
        pairs, values = jax.tree.map(lambda x: x[cut:], (pairs, values))
    return total.add(add_at(jnp.zeros_like(total.value), pairs, values))


def blend(prior: Array, data: Array, prior_share: Array) -> Array:
    """A weighted mean that is exact at either end, and where the two agree, so that ties stay ties."""
    return jnp.where(prior_share > 0.5, prior + (1 - prior_share) * (data - prior), data + prior_share * (prior - data))
