"""The belief that each pair leads to only a few states, without knowing which (Friedman and Singer 1999)."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import gammaln

from jaxpsrl._arrays import add_at, settle
from jaxpsrl._record import Record
from jaxpsrl.priors.transitions import dirichlet_log_density
from jaxpsrl.random import _draws
from jaxpsrl.random._stream import Stream, split


@dataclass(frozen=True, eq=False)
class SparseDirichlet(Record):
    """A row's support has size c with probability ∝ c^-decay, is uniform given its size, and is Dirichlet inside.

    The hyperparameters broadcast against `counts`, and are the same along a row. `axis` is that of the next state.
    """

    concentration: Array
    decay: Array
    counts: Array

    def update(self, moves: tuple[Array, ...]) -> "SparseDirichlet":
        return self.replace(counts=add_at(self.counts, moves, 1))

    def seen(self, axis: int) -> tuple[Array, Array]:
        """The number of visits to each pair and of its distinct successors, with that axis kept."""
        visits, distinct = (x.sum(axis, keepdims=True).astype(jnp.float32) for x in (self.counts, self.counts > 0))
        return visits, distinct

    def log_size_weights(self, axis: int) -> Array:
        """The log posterior probability of the sizes 1 to S, along the axis."""
        (visits, distinct), size = self.seen(axis), self._sizes(axis)
        subsets = _log_gamma_rise(jnp.maximum(size - distinct, 0) + 1, distinct)
        # Γ(mass) / Γ(mass + visits), up to a factor that the row shares, stepping from the larger of the two.
        mass, informed = size * self.concentration, self.concentration <= visits
        rise = _log_gamma_rise(jnp.where(informed, visits, mass), jnp.where(informed, mass, visits))
        evidence = jnp.where(informed, settle(gammaln(mass)), 0) - rise
        weights = jnp.where(size >= distinct, subsets + evidence - self.decay * jnp.log(size), -jnp.inf)
        return jax.nn.log_softmax(settle(weights), axis)

    def sample(self, stream: Stream, shape: tuple[int, ...]) -> tuple[Array, Array]:
        for_size, for_support, for_row = split(stream, 3)
        axis, distinct = len(shape) - 1, self.seen(len(shape) - 1)[1].squeeze(len(shape) - 1)
        size = 1 + jnp.argmax(self.log_size_weights(axis) - jnp.log(-jnp.log(_draws.uniform(for_size, shape))), axis)

        def consider(carry: tuple[Array, Array], column: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
            (wanted, left), (unseen, u) = carry, column
            taken = unseen & (jnp.floor(u * left) < wanted)
            return (wanted - taken, left - unseen), taken | ~unseen

        columns = jnp.moveaxis(self.counts == 0, axis, 0), _draws.uniform(for_support, (shape[-1], *shape[:-1]))
        support = jnp.moveaxis(lax.scan(consider, (size - distinct, shape[-1] - distinct), columns)[1], 0, axis)
        return _draws.dirichlet(for_row, self._inside(support), shape)

    def totals(self, axis: int) -> Array:
        """The expected total of each row's Dirichlet parameters."""
        totals = self._sizes(axis) * self.concentration + self.seen(axis)[0]
        return (jnp.exp(self.log_size_weights(axis)) * totals).sum(axis)

    def expected(self, axis: int) -> Array:
        (visits, distinct), size = self.seen(axis), self._sizes(axis)
        shares = jnp.exp(self.log_size_weights(axis)) / (size * self.concentration + visits)
        included = (size - distinct) / jnp.maximum(self.counts.shape[axis] - distinct, 1)
        of_seen = (self.concentration + self.counts) * shares.sum(axis, keepdims=True)
        return jnp.where(self.counts > 0, of_seen, self.concentration * (shares * included).sum(axis, keepdims=True))

    def log_density(self, log_p: Array) -> Array:
        """The probability of each row's support, times the row's density on it."""
        axis, support = log_p.ndim - 1, ~jnp.isneginf(log_p)
        size, distinct = support.sum(axis, keepdims=True), self.seen(axis)[1]
        added, unseen = jnp.maximum(size - distinct, 0), log_p.shape[axis] - distinct
        ways = gammaln(unseen + 1) - gammaln(added + 1) - gammaln(unseen - added + 1)
        of_support = (jnp.take_along_axis(self.log_size_weights(axis), size - 1, axis) - ways).sum()
        density = of_support + dirichlet_log_density(self._inside(support), log_p)
        return jnp.where((support | (self.counts == 0)).all(), density, -jnp.inf)

    def _sizes(self, axis: int) -> Array:
        return jnp.arange(1, self.counts.shape[axis] + 1, dtype=jnp.float32).reshape(
            -1, *[1] * (self.counts.ndim - axis - 1)
        )

    def _inside(self, support: Array) -> Array:
        return jnp.where(support, self.concentration + self.counts, 0)


def _log_gamma_rise(x: Array, step: Array) -> Array:
    """log Γ(x + step) - log Γ(x), by Stirling's series. Two `gammaln` would cancel after many visits."""

    def series(y: Array) -> Array:
        return (1 - 1 / (30 * y * y)) / (12 * y)

    y, shift = x + 4, math.prod(1 + step / (x + i) for i in range(4))
    rise = (y - 0.5) * jnp.log1p(step / y) + step * (jnp.log(y + step) - 1) + series(y + step) - series(y)
    return rise - jnp.log(shift)
