"""Lazy sampling of transitions. Every array ends in a run axis.

Drawing a Dirichlet row and then next states from it has the same law as Pólya's urn, in which each draw adds a copy of
its outcome. So no row is ever drawn: a step repeats one of the pair's outcomes in this simulation, or else asks the
posterior. `renew` starts a simulation with another MDP, and `move` takes two uniforms for each run.
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import set_at, settle, take
from jaxpsrl._record import Record
from jaxpsrl.priors.sparse import SparseDirichlet
from jaxpsrl.priors.transitions import Dirichlet
from jaxpsrl.random import _draws
from jaxpsrl.random._categorical import bisect, edges
from jaxpsrl.random._stream import Stream

Pair = tuple[Array, ...]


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
        return cls(Copies.empty(totals.shape, steps), totals, edges(rows.posterior))

    def renew(self, stream: Stream) -> "DirichletUrns":
        return self.replace(copies=self.copies.renew())

    def move(self, pair: Pair, u: Array) -> tuple["DirichletUrns", Array]:
        total = take(self.totals, pair)
        visits, copy, ball = self.copies.draw(pair, u[0], total)
        after = settle(jnp.where(ball < 0, copy, bisect(self.edges, pair, ball / total)))
        return self.replace(copies=self.copies.add(pair, visits, after)), after


@dataclass(frozen=True, eq=False)
class SparseUrns(Record):
    """An urn holds the real counts, and a ball of weight `concentration` for each place in the row's support.

    The first `named` places hold the first states in `order`, starting with the `distinct` ones that were really seen.
    Another place is named when it is drawn, by a step of Fisher and Yates's shuffle. That is uniform whatever the order
    of the unseen states, so the order is never restored.
    """

    copies: Copies
    concentration: Array
    real_visits: Array
    distinct: Array
    count_edges: Array
    size_edges: Array
    size_noise: Array
    order: Array
    named: Array

    @classmethod
    def of(cls, rows: SparseDirichlet, steps: int) -> "SparseUrns":
        axis = rows.counts.ndim - 2
        visits, distinct = (x.squeeze(axis) for x in rows.seen(axis))
        return cls(
            copies=Copies.empty(visits.shape, steps),
            concentration=jnp.broadcast_to(rows.concentration, rows.counts.shape)[..., 0, :],
            real_visits=visits,
            distinct=distinct.astype(jnp.int32),
            count_edges=edges(rows.counts.astype(jnp.float32)),
            size_edges=edges(jnp.exp(rows.log_size_weights(axis))),
            size_noise=jnp.zeros_like(visits),
            order=jnp.argsort(rows.counts == 0, axis).astype(jnp.int32),
            named=distinct.astype(jnp.int32),
        )

    def renew(self, stream: Stream) -> "SparseUrns":
        noise = _draws.uniform(stream, self.named.shape[:-1])
        return self.replace(copies=self.copies.renew(), size_noise=noise, named=self.distinct)

    def move(self, pair: Pair, u: Array) -> tuple["SparseUrns", Array]:
        size = settle(1 + bisect(self.size_edges, pair, take(self.size_noise, pair)))
        real, alpha, named = (settle(take(x, pair)) for x in (self.real_visits, self.concentration, self.named))
        visits, copy, ball = self.copies.draw(pair, u[0], real + size * alpha)
        ball = settle(ball)
        place = jnp.clip((ball - real) / alpha, 0, size - 1).astype(jnp.int32)
        new = settle((ball >= real) & (place >= named))
        unnamed = named + (u[1] * (self.order.shape[-2] - named)).astype(jnp.int32)
        places = settle(jnp.where(new, jnp.stack([unnamed, named]), place))
        states = settle(take(self.order, (*pair, places)))
        counted = bisect(self.count_edges, pair, ball / real)
        after = settle(jnp.where(ball < 0, copy, jnp.where(ball < real, counted, states[0])))
        order, named = set_at(self.order, (*pair, places[::-1]), states), set_at(self.named, pair, named + new)
        return self.replace(copies=self.copies.add(pair, visits, after), order=order, named=named), after
