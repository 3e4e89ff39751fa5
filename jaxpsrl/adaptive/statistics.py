"""Beliefs as rows of integers, for exact planning on the host in float64. Equal beliefs have equal rows.

A pair has a list of outcomes, each a next state and a reward. Arrays of beliefs lead with an axis of nodes.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy

from jaxpsrl.models import MDP
from jaxpsrl.priors import Beta, Conjugate, Mixture, Normal, Prior
from jaxpsrl.priors.dirichlet import Dirichlet
from jaxpsrl.priors.mixtures import matches

USE_BAMCP = "jp.agents.BAMCP plans approximately with any prior."
LOG_UNIT = 2.0**-40
RULED_OUT = -(2**61)


class Outcomes(NamedTuple):
    """For each pair, (pairs, outcomes): a next state, or -1 as padding; and a reward, or NaN if it tells nothing."""

    states: np.ndarray
    rewards: np.ndarray


class Statistics(ABC):
    """How one kind of prior predicts and learns.

    Attributes:
        root: the prior's row.
        starts: the states in which an episode can begin.
    """

    root: np.ndarray
    outcomes: Outcomes
    starts: np.ndarray
    reward_width: float = 1.0

    @abstractmethod
    def predict(self, rows: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (nodes, A) pairs: the probability of each outcome, (nodes, A, outcomes), and the mean reward."""

    @abstractmethod
    def learn(self, rows: np.ndarray, pairs: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """The rows after one outcome each. The given ones may be overwritten."""

    @abstractmethod
    def predict_start(self, rows: np.ndarray) -> np.ndarray:
        """The probability of each of the `starts`, (nodes, starts)."""

    def learn_start(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return rows

    def allows(self, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Which outcomes are possible."""
        return self.predict(rows, pairs)[0] > 0


def statistics_of(prior: Prior, steps: int) -> Statistics:
    if type(prior) is Mixture:
        return Weights(prior)
    if type(prior) is Conjugate and isinstance(rows := prior.transitions.whole(), Dirichlet):
        return Counts(prior.replace(transitions=rows), steps)
    raise ValueError(f"Exact planning takes dense Dirichlet priors, Beta bandits and mixtures. {USE_BAMCP}")


class Counts(Statistics):
    """A conjugate prior: the moves of each pair that has several, and its wins and losses if they are unknown."""

    def __init__(self, prior: Conjugate, steps: int) -> None:
        sizes, belief, count = prior.sizes, prior.rewards, math.prod(prior.sizes.pairs)

        def by_pair(x: Any) -> np.ndarray:
            return np.broadcast_to(np.asarray(x, float), sizes.pairs).ravel()

        alpha, parameters = jax.device_get(_posterior(prior))
        alpha = np.asarray(alpha, float).reshape(count, -1)
        successors = _listed(alpha > 0)
        self.alpha = np.where(successors >= 0, np.take_along_axis(alpha, successors, 1), 0)
        self.beta, paid = None, np.array([np.nan])
        if isinstance(belief, Beta):
            self.beta, paid = np.stack([by_pair(x) for x in parameters[::-1]], 1), np.array([0.0, 1.0])
        elif isinstance(belief, Normal) and not parameters[1].any():
            self.means = by_pair(parameters[0])
        else:
            raise ValueError(f"Exact planning needs Beta rewards, or known ones (std=0). {USE_BAMCP}")
        self.outcomes = Outcomes(successors.repeat(len(paid), 1), np.tile(paid, (count, successors.shape[1])))

        # Column 0 stands for every count that would change nothing, and stays 0.
        counted = (successors >= 0) & (successors[:, 1:2] >= 0).any(1, keepdims=True)
        self.move_columns = np.where(counted, counted.cumsum().reshape(counted.shape), 0)
        self.reward_columns = 1 + counted.sum() + np.arange(0 if self.beta is None else 2 * count).reshape(count, -1)
        self.root = np.zeros(1 + counted.sum() + self.reward_columns.size, np.min_scalar_type(steps))
        self.starts = np.flatnonzero(np.asarray(prior.initial))
        self.initial = _normalised(np.asarray(prior.initial, float)[self.starts])

    def predict(self, rows: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def posterior(prior: np.ndarray, columns: np.ndarray) -> np.ndarray:
            if columns.shape[1] == 1:
                return np.ones((*pairs.shape, 1))
            first = rows.shape[1] * np.arange(len(rows))[:, None, None]
            return _normalised(prior.take(pairs, 0) + rows.take(first + columns.take(pairs, 0)))

        moves = posterior(self.alpha, self.move_columns)
        if self.beta is None:
            return moves, self.means[pairs]
        paid = posterior(self.beta, self.reward_columns)
        return (moves[..., None] * paid[..., None, :]).reshape(*pairs.shape, -1), paid[..., 1]

    def allows(self, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return (self.outcomes.states >= 0).take(pairs, 0)

    def learn(self, rows: np.ndarray, pairs: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        flat, first = rows.ravel(), np.arange(0, rows.size, rows.shape[1])  # one index is much faster than two
        if self.beta is not None:
            outcomes, won = outcomes >> 1, outcomes & 1
            flat[first + self.reward_columns.take(2 * pairs + won)] += 1
        if (kinds := self.move_columns.shape[1]) > 1:
            flat[first + self.move_columns.take(kinds * pairs + outcomes)] += 1
            flat[first] = 0
        return flat.reshape(rows.shape)

    def predict_start(self, rows: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.initial, (len(rows), len(self.initial)))


class Weights(Statistics):
    """A mixture: each member's log weight, less the greatest, in units of 2^-40.

    Sums of integers do not depend on their order, so histories with the same evidence merge exactly.
    """

    def __init__(self, prior: Mixture) -> None:
        mdps, shape = prior.members, (len(prior.log_weights), math.prod(prior.sizes.pairs), -1)
        whole, by_move = _whole_tables(mdps)
        p, std = _normalised(whole.reshape(shape)), np.asarray(mdps.reward_std, float).reshape(shape)
        means = by_move.reshape(shape)
        self.means, self.reward_width = mdps.exact_rewards().reshape(shape[:2]).T, float(prior.reward_width)
        if mdps.bernoulli:
            paid, chances = np.array([0.0, 1.0]), np.stack([1 - means, means], -1)
        else:
            paid, chances = _noise_free_rewards(means, std, p > 0, self.reward_width)

        likelihood = (p[..., None] * chances).reshape(shape)
        listed = _listed(likelihood.any(0))
        rewards = np.take_along_axis(np.broadcast_to(paid, chances.shape[1:]).reshape(shape[1:]), listed, 1)
        self.outcomes = Outcomes(np.where(listed >= 0, listed // chances.shape[-1], -1), rewards)
        self.likelihood = np.moveaxis(np.take_along_axis(likelihood, listed[None], 2) * (listed >= 0), 0, -1)
        self.starts = np.flatnonzero(np.any(mdps.initial, 0))
        self.initial = _normalised(np.asarray(mdps.initial, float)[:, self.starts]).T
        self.evidence, self.start_evidence = _log_units(self.likelihood), _log_units(self.initial)
        log_weights = np.asarray(prior.log_weights, float)
        self.root = _rebased(np.maximum(log_weights / LOG_UNIT, RULED_OUT).astype(np.int64)[None])[0]

    def predict(self, rows: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = scipy.special.softmax(rows * LOG_UNIT, 1)
        return tuple(np.einsum("na...m,nm->na...", x[pairs], weights) for x in (self.likelihood, self.means))

    def allows(self, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return ((self.likelihood > 0)[pairs] & (rows > RULED_OUT)[:, None, None]).any(-1)

    def learn(self, rows: np.ndarray, pairs: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        return _rebased(rows + self.evidence[pairs, outcomes])

    def predict_start(self, rows: np.ndarray) -> np.ndarray:
        return scipy.special.softmax(rows * LOG_UNIT, 1) @ self.initial.T

    def learn_start(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return _rebased(rows + self.start_evidence[starts])


@jax.jit  # one small program; run operation by operation, it would take most of a second to refuse a problem
def _posterior(prior: Any) -> Any:
    return prior.transitions.posterior, prior.rewards.posterior


def _whole_tables(mdps: MDP) -> tuple[np.ndarray, np.ndarray]:
    """The probability and the mean reward of every move of a batch, both (members, *moves)."""
    p = np.asarray(mdps.transitions, float)
    paid = np.asarray(mdps.rewards[..., None] if mdps.move_rewards is None else mdps.move_rewards, float)
    if mdps.successors is None or mdps.move_rewards is None:
        return p, np.broadcast_to(paid, p.shape)
    possible = np.nonzero(mdps.probabilities)
    moves, means = (*possible[:-1], np.asarray(mdps.successors)[possible]), np.zeros(p.shape)
    means[moves] = paid[possible]
    if (means[moves] != paid[possible]).any():
        raise ValueError(f"Exact planning needs one mean reward for each pair and next state. {USE_BAMCP}")
    return p, means


def _noise_free_rewards(
    means: np.ndarray, std: np.ndarray, possible: np.ndarray, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rewards of each move, (pairs, S', R), and a mask of those that each member pays."""
    noisy = (std > 0).any(0)
    reference = np.take_along_axis(means, possible.argmax(0)[None], 0)
    if (noisy & ((std != std[0]) | (possible & (means != reference)))).any():
        raise ValueError(f"Exact planning needs members that differ in no noisy reward. {USE_BAMCP}")
    paid, chances, left = [], [], possible
    while left.any():
        reward = np.take_along_axis(means, left.argmax(0)[None], 0)[0]
        match = left & matches(means, reward, width)
        paid.append(np.where(noisy, np.nan, reward))
        chances.append(match)
        left = left & ~match
    return np.stack(paid, -1), np.stack(chances, -1)


def _listed(possible: np.ndarray) -> np.ndarray:
    """The true columns of each row, padded with -1."""
    columns = np.argsort(~possible, 1, kind="stable")[:, : possible.sum(1).max()]
    return np.where(np.take_along_axis(possible, columns, 1), columns, -1)


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / np.einsum("...j->...", weights)[..., None]  # `sum` is slow over a short axis


def _log_units(p: np.ndarray) -> np.ndarray:
    return np.where(p > 0, np.rint(np.log(np.where(p > 0, p, 1)) / LOG_UNIT), RULED_OUT).astype(np.int64)


def _rebased(rows: np.ndarray) -> np.ndarray:
    return np.where(rows > RULED_OUT, rows - rows.max(1, keepdims=True), RULED_OUT)
