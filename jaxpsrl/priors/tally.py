"""Visits and average rewards."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._compiler import continuous
from jaxpsrl._precision import Sum
from jaxpsrl._record import Record
from jaxpsrl.priors.parts import Index

BLOCK_STEPS = 256


@dataclass(frozen=True, eq=False)
class Tally(Record):
    """The number of visits to each pair, and the total of their rewards."""

    visits: Array
    total: Sum

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Tally:
        return cls(jnp.zeros(shape, jnp.int32), Sum.zeros(shape))

    @property
    def count(self) -> Array:
        return self.visits.astype(jnp.float32)

    @property
    def average(self) -> Array:
        return self.total.value / jnp.maximum(self.count, 1)

    @jax.jit
    def update(self, pairs: Index, rewards: Array) -> Self:
        return self.replace(visits=self.visits.at[pairs].add(1), total=add_steps(self.total, pairs, rewards))


def add_steps(total: Sum, pairs: Index, values: Array) -> Sum:
    """Steps are summed without compensation, so a long log goes in blocks."""
    blocks = (len(values) - 1) // BLOCK_STEPS
    if blocks > 0:
        cut = blocks * BLOCK_STEPS
        head = jax.tree.map(lambda x: x[:cut].reshape(blocks, BLOCK_STEPS), (pairs, values))
        total = jax.lax.scan(lambda total, block: (add_steps(total, *block), None), total, head)[0]
        pairs, values = jax.tree.map(lambda x: x[cut:], (pairs, values))
    return total.add(jnp.zeros_like(total.value).at[pairs].add(values))


@continuous
def blend(prior: Array, data: Array, prior_share: Array) -> Array:
    """A weighted mean that is exact at either end, and where the two agree, so that ties stay ties."""
    return jnp.where(prior_share > 0.5, prior + (1 - prior_share) * (data - prior), data + prior_share * (prior - data))
