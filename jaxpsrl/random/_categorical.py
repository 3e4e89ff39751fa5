"""Draws from rows of probabilities, by bisection. Tables end in an axis of outcomes and then one of runs."""

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import take


def edges(weights: Array) -> Array:
    """Each row's cumulative shares of its total, ending at infinity so that every draw lands somewhere."""

    # Summing in order gives an outcome of probability 0 an interval of exactly no width; jnp.cumsum may not.
    def add(total: Array, p: Array) -> tuple[Array, Array]:
        return total + p, total + p

    columns = jnp.moveaxis(weights, -2, 0)
    total, sums = lax.scan(add, jnp.zeros_like(columns[0]), columns)
    return jnp.moveaxis(jnp.where(sums < total, sums / total, jnp.inf), 0, -2)


def bisect(edges: Array, row: tuple[Array, ...], u: Array) -> Array:
    """How many of the row's edges lie at or below u."""
    count = edges.shape[-2]
    below = jnp.zeros(u.shape, jnp.int32)
    while count > 1:
        half = count // 2
        # Floats from 0 up are in the order of their bits. A comparison would compile to a branch, and be mispredicted.
        below += (_bits(take(edges, (*row, below + half - 1))) - _bits(u) - 1) >> 31 & half
        count -= half
    return below


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, jnp.int32)
