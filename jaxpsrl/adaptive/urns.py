"""Lazy sampling of transitions. Every array ends in a run axis.

Drawing a Dirichlet row and then next states from it has the same law as Pólya's urn, in which each draw adds a copy of
its outcome. So no row is ever drawn: a step repeats one of the pair's outcomes in this simulation, or else asks the
posterior. `renew` starts a simulation with another MDP, and `move` takes two random words for each run.
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl import _arrays
from jaxpsrl._arrays import combine, flat_index, fold, running_sums, set_at, settle, take
from jaxpsrl._record import Record
from jaxpsrl.priors.sparse import SparseDirichlet
from jaxpsrl.priors.transitions import Dirichlet
from jaxpsrl.random._quantiles import uniform_from_bits
from jaxpsrl.random._stream import Stream, reshuffle

Pair = tuple[Array, ...]

WORD = 32


@dataclass(frozen=True, eq=False)
class Copies(Record):
    """A simulation's `visits` to each pair, and their `outcomes`, (visit, *pairs). Later outcomes are stale."""

    visits: Array
    outcomes: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...], steps: int) -> "Copies":
        return cls(jnp.zeros(shape, jnp.int32), jnp.zeros((steps, *shape), jnp.uint16))

    def renew(self) -> "Copies":
        return self.replace(visits=jnp.zeros_like(self.visits))

    def draw(self, pair: Pair, u: Array, others: Array) -> tuple[Array, Array, Array]:
        """The pair's visits; a copy; and a uniform below the weight of the `others`, which is negative for the copy."""
        visits = settle(take(self.visits, pair))
        ball = u * (others + visits)
        return visits, take(self.outcomes, (jnp.minimum(ball, visits).astype(jnp.int32), *pair)), ball - visits

    def add(self, pair: Pair, visits: Array, after: Array) -> "Copies":
        outcomes = set_at(self.outcomes, (visits, *pair), after.astype(jnp.uint16))
        return Copies(set_at(self.visits, pair, visits + 1), outcomes)


@dataclass(frozen=True, eq=False)
class DirichletUrns(Record):
    copies: Copies
    totals: Array
    edges: Array

    @classmethod
    def of(cls, rows: Dirichlet, steps: int) -> "DirichletUrns":
        totals = rows.totals(rows.counts.ndim - 2)
        return cls(Copies.empty(totals.shape, steps), totals, _row_edges(rows.posterior))

    def renew(self, stream: Stream) -> "DirichletUrns":
        return self.replace(copies=self.copies.renew())

    def move(self, pair: Pair, bits: list[Array]) -> tuple["DirichletUrns", Array]:
        total = take(self.totals, pair)
        visits, copy, ball = self.copies.draw(pair, uniform_from_bits(bits[0]), total)
        after = settle(jnp.where(ball < 0, copy, _look_up(self.edges, pair, settle(ball / total))))
        return self.replace(copies=self.copies.add(pair, visits, after)), after


@dataclass(frozen=True, eq=False)
class SparseUrns(Record):
    """An urn holds the real counts, and a ball of weight `concentration` for each place in the row's support.

    A place gets its state when it is first drawn, uniformly from those not yet `named`. That is a set of bits,
    (words, *pairs), which starts as the states that were really `seen`.
    """

    copies: Copies
    concentration: Array
    real_visits: Array
    count_edges: Array
    size_edges: Array
    size_noise: Array
    seen: Array
    named: Array

    @classmethod
    def of(cls, rows: SparseDirichlet, steps: int) -> "SparseUrns":
        axis = rows.counts.ndim - 2
        visits, alpha = rows.seen(axis)[0].squeeze(axis), rows.concentration[..., 0, :]
        flags = jnp.moveaxis(rows.counts > 0, axis, 0).astype(jnp.uint32)
        words = [
            combine(jnp.add, [flag << i for i, flag in enumerate(flags[j : j + WORD])])
            for j in range(0, len(flags), WORD)
        ]
        return cls(
            copies=Copies.empty(visits.shape, steps),
            concentration=alpha if alpha.ndim == 1 else jnp.broadcast_to(alpha, visits.shape),
            real_visits=visits,
            count_edges=_row_edges(rows.counts.astype(jnp.float32)),
            size_edges=_row_edges(jnp.exp(rows.log_size_weights(axis))),
            size_noise=jnp.zeros(visits.shape[-1], jnp.uint32),
            seen=jnp.stack(words),
            named=jnp.stack(words),
        )

    def renew(self, stream: Stream) -> "SparseUrns":
        return self.replace(copies=self.copies.renew(), size_noise=stream.bits(()), named=self.seen)

    def move(self, pair: Pair, bits: list[Array]) -> tuple["SparseUrns", Array]:
        # The same at every visit to the pair, and so is the size.
        u_size = uniform_from_bits(reshuffle(self.size_noise, flat_index(self.real_visits.shape[:-1], pair)))
        size = 1 + _look_up(self.size_edges, pair, settle(u_size))
        real = settle(take(self.real_visits, pair))
        alpha = self.concentration if self.concentration.ndim == 1 else settle(take(self.concentration, pair))
        visits, copy, ball = self.copies.draw(pair, uniform_from_bits(bits[0]), real + size * alpha)
        ball, numbers = settle(ball), jnp.arange(len(self.named), dtype=jnp.int32)[:, None]
        counted = _look_up(self.count_edges, pair, settle(ball / real))

        named = settle(take(self.named, (numbers, *pair)))
        known = fold(jnp.add, _ones(named), 0)
        place = jnp.clip((ball - real) / alpha, 0, size - 1).astype(jnp.int32)
        unnamed = (uniform_from_bits(bits[1]) * (self.size_edges.shape[-1] - known)).astype(jnp.int32)
        placed = _nth_one(jnp.where(place < known, named, ~named), jnp.where(place < known, place, unnamed))
        after = settle(jnp.where(ball < 0, settle(copy), jnp.where(ball < real, counted, settle(placed))))
        named |= jnp.where(after // WORD == numbers, jnp.uint32(1) << (after % WORD).astype(jnp.uint32), 0)
        named = set_at(self.named, (numbers, *pair), named)
        return self.replace(copies=self.copies.add(pair, visits, after), named=named), after


def _row_edges(weights: Array) -> Array:
    """Each row's cumulative shares, ending at infinity so that every draw lands somewhere.

    They are (*pairs, runs, outcomes): these tables miss the cache, so one read of a whole row beats a bisection.
    """
    total, sums = running_sums(jnp.moveaxis(weights, -2, 0))
    return settle(jnp.moveaxis(jnp.where(sums < total, sums / total, jnp.inf), 0, -1))


def _look_up(edges: Array, pair: Pair, u: Array) -> Array:
    row = _arrays.rows(edges.reshape(-1, edges.shape[-1]), settle(flat_index(edges.shape[:-1], pair)))
    return settle((row <= u[:, None]).sum(1, dtype=jnp.int32))


def _ones(words: Array) -> Array:
    return lax.population_count(words).astype(jnp.int32)


def _nth_one(words: Array, n: Array) -> Array:
    """The position of the set bit that has n others before it."""
    word, position = words[0], jnp.zeros_like(n)
    for following in words[1:]:
        beyond = n >= _ones(word)
        word, n, position = jnp.where(beyond, following, word), n - beyond * _ones(word), position + beyond * WORD
    for half in 16, 8, 4, 2, 1:
        below = _ones(word & (2**half - 1))
        beyond = n >= below
        word, n, position = jnp.where(beyond, word >> half, word), n - beyond * below, position + beyond * half
    return position
