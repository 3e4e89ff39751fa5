"""Lazy sampling of transitions.

Drawing a Dirichlet row and then next states from it has the same law as Pólya's urn, in which each draw adds a copy of
its outcome. So no row is ever drawn: a step repeats one of the pair's outcomes in this simulation, or else asks the
posterior. `renew` starts a simulation with another MDP, and `move` takes two random words.
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl import _compiler
from jaxpsrl._compiler import reshuffle
from jaxpsrl._record import Record
from jaxpsrl.priors.dirichlet import Dirichlet
from jaxpsrl.priors.sparse import SparseDirichlet
from jaxpsrl.random import _draws
from jaxpsrl.random._quantiles import uniform_from_bits

Pair = tuple[Array, ...]

WORD = 32


@dataclass(frozen=True, eq=False)
class Copies(Record):
    """A simulation's `visits` to each pair, and their `outcomes`, (visit, *pairs). Later outcomes are stale."""

    visits: Array
    outcomes: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...], steps: int) -> Copies:
        return cls(jnp.zeros(shape, jnp.int32), jnp.zeros((steps, *shape), jnp.uint16))

    def renew(self) -> Copies:
        return self.replace(visits=jnp.zeros_like(self.visits))

    def draw(self, pair: Pair, u: Array, others: Array) -> tuple[Array, Array, Array]:
        """The pair's visits; a copy; and a uniform below the weight of the `others`, which is negative for the copy."""
        visits = self.visits[pair]
        ball = u * (others + visits)
        return visits, self.outcomes[(jnp.minimum(ball, visits).astype(jnp.int32), *pair)], ball - visits

    def add(self, pair: Pair, visits: Array, after: Array) -> Copies:
        outcomes = self.outcomes.at[(visits, *pair)].set(after.astype(jnp.uint16), mode="clip")
        return Copies(self.visits.at[pair].set(visits + 1, mode="clip"), outcomes)


@dataclass(frozen=True, eq=False)
class DirichletUrns(Record):
    copies: Copies
    totals: Array
    edges: Array

    @classmethod
    def of(cls, rows: Dirichlet, steps: int) -> DirichletUrns:
        totals = rows.totals()
        return cls(Copies.empty(totals.shape, steps), totals, _row_edges(rows.posterior))

    def renew(self, key: Array) -> DirichletUrns:
        return self.replace(copies=self.copies.renew())

    def move(self, pair: Pair, bits: Array) -> tuple[DirichletUrns, Array]:
        total = self.totals[pair]
        visits, copy, ball = self.copies.draw(pair, uniform_from_bits(bits[0]), total)
        after = jnp.where(ball < 0, copy, _look_up(self.edges, pair, ball / total))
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
    def of(cls, rows: SparseDirichlet, steps: int) -> SparseUrns:
        visits, flags = rows.seen[0][..., 0], jnp.moveaxis(rows.counts > 0, -1, 0).astype(jnp.uint32)
        places = lax.broadcasted_iota(jnp.uint32, flags.shape, 0) % WORD
        words = [(flags << places)[j : j + WORD].sum(0, dtype=jnp.uint32) for j in range(0, len(flags), WORD)]
        return cls(
            copies=Copies.empty(visits.shape, steps),
            concentration=jnp.broadcast_to(rows.concentration[..., 0], visits.shape),
            real_visits=visits,
            count_edges=_row_edges(rows.counts.astype(jnp.float32)),
            size_edges=_row_edges(jnp.exp(rows.log_size_weights())),
            size_noise=jnp.uint32(0),
            seen=jnp.stack(words),
            named=jnp.stack(words),
        )

    def renew(self, key: Array) -> SparseUrns:
        return self.replace(copies=self.copies.renew(), size_noise=_draws.bits(key), named=self.seen)

    def move(self, pair: Pair, bits: Array) -> tuple[SparseUrns, Array]:
        # The same at every visit to the pair, and so is the size.
        u_size = uniform_from_bits(
            reshuffle(self.size_noise, jnp.ravel_multi_index(pair, self.real_visits.shape, "clip"))
        )
        size = 1 + _look_up(self.size_edges, pair, u_size)
        real, alpha = self.real_visits[pair], self.concentration[pair]
        visits, copy, ball = self.copies.draw(pair, uniform_from_bits(bits[0]), real + size * alpha)
        counted = _look_up(self.count_edges, pair, ball / real)

        named = self.named[:, *pair]
        known = _ones(named).sum(dtype=jnp.int32)
        place = jnp.clip((ball - real) / alpha, 0, size - 1).astype(jnp.int32)
        unnamed = (uniform_from_bits(bits[1]) * (self.size_edges.shape[-1] - known)).astype(jnp.int32)
        placed = _nth_one(jnp.where(place < known, named, ~named), jnp.where(place < known, place, unnamed))
        after = jnp.where(ball < 0, copy, jnp.where(ball < real, counted, placed))
        word, bit = after >> 5, (after & (WORD - 1)).astype(jnp.uint32)
        named |= jnp.where(word == jnp.arange(len(named)), jnp.uint32(1) << bit, 0)
        return self.replace(
            copies=self.copies.add(pair, visits, after), named=self.named.at[:, *pair].set(named, mode="clip")
        ), after


def _row_edges(weights: Array) -> Array:
    """Each row's cumulative shares, ending at infinity so that every draw lands somewhere."""
    # Unlike in `jnp.cumsum`, a weight of 0 then changes exactly nothing.
    by_outcome = jnp.moveaxis(weights, -1, 0)
    total, sums = lax.scan(lambda total, term: (total + term, total + term), jnp.zeros_like(by_outcome[0]), by_outcome)
    return jnp.moveaxis(jnp.where(sums < total, sums / total, jnp.inf), 0, -1)


@_compiler.named("count_in_row")
def _look_up(edges: Array, pair: Pair, u: Array) -> Array:
    return (edges[pair] <= u).sum(dtype=jnp.int32)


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
