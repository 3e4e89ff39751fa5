"""The belief that each pair leads to only a few states, without knowing which (Friedman and Singer 1999)."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import gammaln

from jaxpsrl._compiler import compiled_once, continuous
from jaxpsrl.models import MDP
from jaxpsrl.priors.dirichlet import dirichlet_log_density, whole_logarithms
from jaxpsrl.priors.parts import TransitionModel
from jaxpsrl.random import _draws
from jaxpsrl.random._scores import dirichlet_score, drawn, log_weights_score


@dataclass(frozen=True, eq=False)
class SparseDirichlet(TransitionModel):
    """A row's support has size c with probability ∝ c^-decay, is uniform given its size, and is Dirichlet inside.

    The hyperparameters broadcast against `counts`, and are the same along a row.
    """

    concentration: Array
    decay: Array
    counts: Array

    @property
    def seen(self) -> tuple[Array, Array]:
        """The number of visits to each pair and of its distinct successors, both (S, A, 1)."""
        visits, distinct = (x.sum(-1, keepdims=True).astype(jnp.float32) for x in (self.counts, self.counts > 0))
        return visits, distinct

    @continuous
    def log_size_weights(self) -> Array:
        """The log posterior probability of the sizes 1 to S, for each pair."""
        (visits, distinct), size = self.seen, self._sizes()
        subsets = _log_gamma_rise(jnp.maximum(size - distinct, 0) + 1, distinct)
        # Γ(mass) / Γ(mass + visits), up to a factor that the row shares, stepping from the larger of the two.
        mass, informed = size * self.concentration, self.concentration <= visits
        rise = _log_gamma_rise(jnp.where(informed, visits, mass), jnp.where(informed, mass, visits))
        evidence = jnp.where(informed, gammaln(mass), 0) - rise
        weights = jnp.where(size >= distinct, subsets + evidence - self.decay * jnp.log(size), -jnp.inf)
        return jax.nn.log_softmax(weights)

    def sample(self, key: Array, horizon: int) -> tuple[Array, Array]:
        return self._sample(key)

    @compiled_once
    def _sample(self, key: Array) -> tuple[Array, Array]:
        for_size, for_support, for_row = _draws.split(key, 3)
        (*pairs, states), distinct, log_weights = self.counts.shape, self.seen[1][..., 0], self.log_size_weights()
        gumbel = -jnp.log(-jnp.log(_draws.uniform(for_size, self.counts.shape)))
        size = 1 + drawn(jnp.argmax(log_weights + gumbel, -1), log_weights_score, log_weights)

        def consider(carry: tuple[Array, Array], column: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
            (wanted, left), (unseen, u) = carry, column
            taken = unseen & (jnp.floor(u * left) < wanted)
            return (wanted - taken, left - unseen), taken | ~unseen

        columns = jnp.moveaxis(self.counts == 0, -1, 0), _draws.uniform(for_support, (states, *pairs))
        support = jnp.moveaxis(lax.scan(consider, (size - distinct, states - distinct), columns)[1], 0, -1)
        alpha = self._inside(support)
        return drawn(_draws.dirichlet(for_row, alpha, alpha.shape), dirichlet_score, alpha)

    def totals(self) -> Array:
        """The expected total of each row's Dirichlet parameters."""
        return (jnp.exp(self.log_size_weights()) * (self._sizes() * self.concentration + self.seen[0])).sum(-1)

    def expected(self) -> Array:
        (visits, distinct), size = self.seen, self._sizes()
        shares = jnp.exp(self.log_size_weights()) / (size * self.concentration + visits)
        included = (size - distinct) / jnp.maximum(len(size) - distinct, 1)
        of_seen = (self.concentration + self.counts) * shares.sum(-1, keepdims=True)
        return jnp.where(self.counts > 0, of_seen, self.concentration * (shares * included).sum(-1, keepdims=True))

    def log_density(self, mdp: MDP) -> Array:
        """The probability of each row's support, times the row's density on it."""
        log_p = whole_logarithms(mdp)
        support = ~jnp.isneginf(log_p)
        size, distinct = support.sum(-1, keepdims=True), self.seen[1]
        added, unseen = jnp.maximum(size - distinct, 0), log_p.shape[-1] - distinct
        ways = gammaln(unseen + 1) - gammaln(added + 1) - gammaln(unseen - added + 1)
        of_support = (jnp.take_along_axis(self.log_size_weights(), size - 1, -1) - ways)[..., 0]
        density = of_support + dirichlet_log_density(self._inside(support), log_p)
        return jnp.where((support | (self.counts == 0)).all(-1), density, -jnp.inf)

    def _sizes(self) -> Array:
        return jnp.arange(1, self.counts.shape[-1] + 1, dtype=jnp.float32)

    def _inside(self, support: Array) -> Array:
        return jnp.where(support, self.concentration + self.counts, 0)


def _log_gamma_rise(x: Array, step: Array) -> Array:
    """log Γ(x + step) - log Γ(x), by Stirling's series. Two `gammaln` would cancel after many visits."""

    def series(y: Array) -> Array:
        return (1 - 1 / (30 * y * y)) / (12 * y)

    y, shift = x + 4, math.prod(1 + step / (x + i) for i in range(4))
    rise = (y - 0.5) * jnp.log1p(step / y) + step * (jnp.log(y + step) - 1) + series(y + step) - series(y)
    return rise - jnp.log(shift)
