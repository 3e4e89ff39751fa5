"""The belief about transitions."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from jaxpsrl._arrays import add_at, fold, settle
from jaxpsrl._record import Record
from jaxpsrl.random import _draws
from jaxpsrl.random._stream import Stream


@dataclass(frozen=True, eq=False)
class Dirichlet(Record):
    """Independent Dirichlet rows. `counts` are integers, so they keep growing past 2^24."""

    concentration: Array
    counts: Array

    @property
    def posterior(self) -> Array:
        """The parameters of every row, given the counts."""
        return self.concentration + self.counts.astype(jnp.float32)

    def update(self, moves: tuple[Array, ...]) -> "Dirichlet":
        return self.replace(counts=add_at(self.counts, moves, 1))

    def sample(self, stream: Stream, shape: tuple[int, ...]) -> tuple[Array, Array]:
        return _draws.dirichlet(stream, self.posterior, shape)

    def totals(self, axis: int) -> Array:
        return settle(fold(jnp.add, settle(self.posterior), axis))

    def expected(self, axis: int) -> Array:
        return self.posterior / jnp.expand_dims(self.totals(axis), axis)

    def log_density(self, log_p: Array) -> Array:
        return dirichlet_log_density(self.posterior, log_p)


def dirichlet_log_density(alpha: Array, log_p: Array) -> Array:
    """Summed over rows. An entry whose alpha is 0 is outside the row's support, and must have probability 0."""
    inside = alpha > 0
    # The inner `where`s keep gradients finite, and make 0 log 0 = 0.
    safe = jnp.where(inside, alpha, 1)
    terms = (safe - 1) * jnp.where((safe == 1) & jnp.isneginf(log_p), 0, log_p) - gammaln(safe)
    density = terms.sum() + gammaln(alpha.sum(-1)).sum()
    return jnp.where((inside | jnp.isneginf(log_p)).all(), density, -jnp.inf)
