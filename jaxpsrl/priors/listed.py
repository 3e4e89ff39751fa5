"""Dirichlet transitions for large models, which hold a short list of next states for each pair."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._compiler import compiled_once, is_tracing
from jaxpsrl._record import STATIC
from jaxpsrl.models import MDP, Lists, Table, Trajectory
from jaxpsrl.models.lists import UnlistedMoves, column_of, from_lists, lists_of_moves
from jaxpsrl.priors import sticks
from jaxpsrl.priors.dirichlet import Dirichlet, dirichlet_log_density
from jaxpsrl.priors.parts import Index, TransitionModel
from jaxpsrl.random import _draws
from jaxpsrl.random._scores import dirichlet_score, drawn, scoring


@dataclass(frozen=True, eq=False)
class Listed(TransitionModel):
    """Counts of the moves to `successors`, both (S, A, K). If a state repeats, its first column counts."""

    successors: Array
    listed_counts: Array

    @property
    def counts(self) -> Array:  # type: ignore[override]
        return from_lists(self.listed_counts, self.successors)

    @property
    def posterior(self) -> Array:
        """The parameters of every whole row."""
        return self.whole().posterior

    def visits(self) -> Array:
        return self.listed_counts.sum(-1, dtype=jnp.int32)

    @abstractmethod
    def whole(self) -> Dirichlet:
        """With a count for every move."""


@dataclass(frozen=True, eq=False)
class KnownSupport(Listed):
    """Dirichlet rows over the moves that are `possible`. `strays` counts any others that were seen."""

    possible: Array
    concentration: Array
    strays: Array

    @property
    def listed_posterior(self) -> Array:
        return jnp.where(self.possible, self.concentration, 0) + self.listed_counts.astype(jnp.float32)

    @jax.jit
    def update(self, moves: Index) -> Self:
        column, is_listed = column_of(self.successors, moves)
        counts = self.listed_counts.at[(*moves[:-1], column)].add(is_listed.astype(jnp.int32))
        return self.replace(listed_counts=counts, strays=self.strays + (~is_listed).sum(dtype=jnp.int32))

    def rules_out(self, moves: Index) -> Array:
        return ~column_of(self.successors, moves)[1]

    def contradicted(self) -> Array:
        return (self.strays > 0).any()

    def sample(self, key: Array, horizon: int) -> tuple[Table, Array]:
        p, log_p = _draw_on_support(key, self.listed_posterior)
        return Lists(p, self.successors), log_p

    def expected(self) -> Table:
        return Lists(self.listed_posterior / self.totals()[..., None], self.successors)

    def totals(self) -> Array:
        return self.listed_posterior.sum(-1)

    def log_density(self, mdp: MDP) -> Array:
        log_p = jnp.log(mdp.probabilities) if mdp.log_transitions is None else mdp.log_transitions
        after = jnp.arange(mdp.states) if mdp.successors is None else mdp.successors
        same = (self.successors[..., None] == after[..., None, :]) & self.possible[..., None]
        inside = (same.any(-2) | jnp.isneginf(log_p)).all(-1)
        listed = jax.nn.logsumexp(jnp.where(same, log_p[..., None, :], -jnp.inf), -1)
        return jnp.where(inside, dirichlet_log_density(self.listed_posterior, listed), -jnp.inf)

    def whole(self) -> Dirichlet:
        return Dirichlet(from_lists(jnp.where(self.possible, self.concentration, 0), self.successors), self.counts)


@compiled_once
def _draw_on_support(key: Array, alpha: Array) -> tuple[Array, Array]:
    return drawn(_draws.dirichlet(key, alpha, alpha.shape), dirichlet_score, alpha)


@dataclass(frozen=True, eq=False)
class OpenSupport(Listed):
    """Dirichlet rows over all states, with one `concentration` for each. A draw is a short list too: see `sticks`.

    Attributes:
        has_room: whether the lists include every move of the true MDP. A loop cannot make them longer as it goes.
    """

    concentration: float = field(metadata=STATIC)
    has_room: bool = field(default=False, metadata=STATIC)

    @classmethod
    def empty(cls, pairs: tuple[int, ...], concentration: float) -> Self:
        none = jnp.zeros((*pairs, 1), jnp.int32)
        return cls(none, none, concentration)

    @property
    def mass(self) -> float:
        """The total of a row's prior parameters."""
        return self.concentration * self.successors.shape[-3]

    def with_room(self, successors: Array | None) -> TransitionModel:
        if successors is None or successors.ndim > self.successors.ndim:
            return self.whole() if is_tracing() else self
        successors = jnp.broadcast_to(successors, (*self.successors.shape[:-1], successors.shape[-1]))
        return self.replace(
            successors=jnp.concatenate([self.successors, successors], -1),
            listed_counts=jnp.concatenate([self.listed_counts, jnp.zeros_like(successors)], -1),
            has_room=True,
        )

    def ready_for(self, steps: Trajectory, moves: Index) -> TransitionModel:
        if self.has_room:
            if not steps.were_played("states", "actions", "next_states"):
                raise UnlistedMoves
            return self
        if _checks.is_traced((self, moves)):
            return self.whole()
        counts = np.asarray(self.listed_counts)
        old = np.nonzero(counts)
        seen = (*old[:-1], np.asarray(self.successors)[old])
        every = [np.concatenate(both) for both in zip(seen, moves, strict=True)]
        successors, listed = lists_of_moves(counts.shape[:-1], every, np.pad(counts[old], (0, len(moves[0]))))
        return self.replace(successors=successors, listed_counts=listed)

    @jax.jit
    def update(self, moves: Index) -> Self:
        column, _ = column_of(self.successors, moves)
        return self.replace(listed_counts=self.listed_counts.at[(*moves[:-1], column)].add(1))

    def sample(self, key: Array, horizon: int) -> tuple[Table, Array | None]:
        if scoring.value is not None:  # a score needs whole rows
            return self.whole().sample(key, horizon)
        return sticks.sample_lists(key, self.successors, self.listed_counts, mass=self.mass, horizon=horizon), None

    def expected(self) -> Table:
        totals = self.totals()
        return Lists(self.listed_counts.astype(jnp.float32) / totals[..., None], self.successors, self.mass / totals)

    def totals(self) -> Array:
        return self.mass + self.visits().astype(jnp.float32)

    def log_density(self, mdp: MDP) -> Array:
        if mdp.successors is not None:
            raise ValueError(
                "A prior this large draws short lists, which have no density. For whole rows, give concentration as "
                "an array."
            )
        return self.whole().log_density(mdp)

    def whole(self) -> Dirichlet:
        return Dirichlet(jnp.float32(self.concentration), self.counts)

    def with_full_rank(self, rank: int) -> Self:
        return self.replace(has_room=False)
