"""The default belief about rewards that depend on where a step leads."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl.models import MDP
from jaxpsrl.priors.normal import Normal
from jaxpsrl.priors.parts import Index, Rewards
from jaxpsrl.priors.tally import blend
from jaxpsrl.random import _draws


@dataclass(frozen=True, eq=False)
class MaybeNoisy(Normal):
    """Each pair is as likely to have no noise as to have `noise_std`. Two different rewards prove that it has.

    Equal ones never prove that it has none, since the other outcome may be rare. If its chance is uniform, n rewards
    are equal with probability 2 / (n + 1), so the pair is noisy with probability 2 / (n + 3). That falls slowly enough
    for an unlucky pair to be tried again. `posterior` is that of a noisy pair.

    Attributes:
        example: the bits of a reward that each pair has paid.
        varied: 1 if it has paid another too.
    """

    example: Array
    varied: Array

    @classmethod
    def of(cls, belief: Normal) -> MaybeNoisy:
        none = jnp.zeros_like(belief.seen.visits)
        return cls(**vars(belief), example=none, varied=none)

    @property
    def chance_of_noise(self) -> Array:
        return jnp.where(self.varied > 0, 1, 2 / (jnp.maximum(self.visits, 1) + 3))

    def given(self, noisy: Array | bool) -> Normal:
        return Normal(self.mean, self.std, jnp.where(noisy, self.noise_std, 0), self.seen)

    def update(self, pairs: Index, rewards: Array) -> MaybeNoisy:
        latest = self.example.at[pairs].set(lax.bitcast_convert_type(rewards, jnp.int32))
        example = jnp.where(self.seen.visits > 0, self.example, latest)
        differs = rewards != lax.bitcast_convert_type(example[pairs], jnp.float32)
        varied = self.varied.at[pairs].max(differs.astype(jnp.int32))
        return self.replace(seen=self.seen.update(pairs, rewards), example=example, varied=varied)

    def sample(self, key: Array) -> Rewards:
        for_noise, for_mean = _draws.split(key)
        return self.given(_draws.uniform(for_noise, self.varied.shape) < self.chance_of_noise).sample(for_mean)

    def expected(self) -> Rewards:
        noisy, steady = self.given(True).expected(), self.given(False).expected()
        return noisy._replace(means=blend(noisy.means, steady.means, self.chance_of_noise))

    def log_density(self, mdp: MDP) -> Array:
        noisy, chance = mdp.reward_std > 0, self.chance_of_noise
        of_noise = jnp.where(self.noise_std > 0, jnp.log(jnp.where(noisy, chance, 1 - chance)), 0)
        return of_noise + self.given(noisy).log_density(mdp)
