"""Scores of random draws: the derivatives of their log densities by the distributions' parameters.

While the gradient of regret traces an agent, each draw leaves its score in the trace. A score here is a scalar whose
gradient is the score; its value means nothing. Written out, it costs a fraction of differentiating a log density.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxpsrl._compiler import named

UNDERFLOW = -128.0  # a probability with a lower logarithm is exactly 0 in float32

scoring = jax.make_user_context(None)
"""None, "plain" or "integrated". An integrated score is averaged over parts of the draw that cannot change what happens
next. That keeps its covariance with regret, and lowers its variance."""


class Score(NamedTuple):
    """What a draw leaves in the trace.

    Attributes:
        of_policy: the score to use if the draw matters only through the optimal policy of the MDP that it is part of.
        atoms: moves with the parameters wherever nothing is random. No score sees that, so it must not move.
    """

    score: Array
    of_policy: Array
    atoms: Array

    @classmethod
    def of(cls, score: Array, of_policy: Array | None = None, atoms: Array | float = 0.0) -> Score:
        return cls(score, score if of_policy is None else of_policy, jnp.float32(atoms))


def drawn[T](value: T, score: Callable[..., Score], *parameters: Array, late: bool = False) -> T:
    """Mark a value as a draw whose law has these parameters, and the score `score(value, *parameters)`.

    A `late` draw is made in play, after the episode's regret is settled.
    """
    if scoring.value is None:
        return value

    def scored(value: T, *parameters: Array) -> tuple[Score, T]:
        return score(stop_gradient(value), *parameters), value

    return named("late_draw" if late else "draw", through_vmap=True)(scored)(value, *parameters)[1]


def for_policy(table: Array) -> Array:
    """Mark an MDP's rewards or transitions as read only for its optimal policy."""
    return table if scoring.value != "integrated" else named("for_policy")(lambda x: x)(table)


def for_value(shift: Array, rewards: Array) -> Array:
    """Mark that whatever uses the rewards' shift needs more of them than their optimal policy."""
    return shift if scoring.value != "integrated" else named("for_value")(lambda x, _: x)(shift, rewards)


def normal_score(x: Array, mean: Array, std: Array) -> Score:
    mean, std = (jnp.broadcast_to(parameter, x.shape) for parameter in (mean, std))
    inverse = _inverse(std)
    z = stop_gradient(x - mean) * inverse

    def score(z: Array, square: Array) -> Array:
        return (mean * (z * inverse) + std * ((square - 1) * inverse)).sum()

    atoms = _atoms(mean + 0.37 * std, std == 0)
    if x.ndim < 2:
        return Score.of(score(z, z * z), atoms=atoms)

    def over_pairs(reduce: Callable[..., Array], x: Array) -> Array:
        return reduce(x, axis=(-2, -1), keepdims=True)

    # Adding one number to all of a stage's rewards changes no policy. That moves z along 1 / std, and z's component
    # in that direction is independent of the rest.
    along = over_pairs(jnp.min, stop_gradient(std)) * inverse  # all 0 if a known reward pins the others
    length = _inverse(over_pairs(jnp.sum, along * along))
    across = z - along * length * over_pairs(jnp.sum, along * z)
    return Score(score(z, z * z), score(across, across * across + along * along * length), atoms)


def log_gamma_score(log_g: Array, a: Array) -> Score:
    return Score.of((a * (log_g - digamma(stop_gradient(a)))).sum())


def dirichlet_score(rows: tuple[Array, Array], alpha: Array) -> Score:
    """Of probabilities and their logarithms. An entry whose alpha is 0 is outside the support, and has no score."""
    a = stop_gradient(alpha)
    terms = alpha * jnp.where(a > 0, _surprise(rows[1], a) + digamma(a.sum(-1, keepdims=True)), 0)
    # Nothing follows the last stage of stage-dependent transitions.
    return Score.of(terms.sum(), terms[:-1].sum() if terms.ndim == 4 else None)


def beta_score(draw: tuple[Array, Array], alpha: Array, beta: Array) -> Score:
    """Of probabilities and their log odds."""
    a, b = stop_gradient((alpha, beta))
    log_p, log_q, total = jax.nn.log_sigmoid(draw[1]), jax.nn.log_sigmoid(-draw[1]), digamma(a + b)
    return Score.of((alpha * (_surprise(log_p, a) + total) + beta * (_surprise(log_q, b) + total)).sum())


def categorical_score(outcome: Array, probabilities: Array) -> Score:
    chosen = jnp.arange(probabilities.shape[-1]) == outcome[..., None]
    share = _inverse(probabilities) * chosen - _inverse(probabilities.sum(-1, keepdims=True))
    return Score.of((probabilities * share).sum(), atoms=_atoms(probabilities, probabilities == 0))


def log_weights_score(outcome: Array, log_weights: Array) -> Score:
    """Of outcomes whose log probabilities are these, up to a constant."""
    chosen = jnp.arange(log_weights.shape[-1]) == outcome[..., None]
    share = chosen - jax.nn.softmax(stop_gradient(log_weights))
    return Score.of((jnp.where(jnp.isneginf(log_weights), 0, log_weights) * share).sum())


@jax.jit
def digamma(x: Array) -> Array:
    """ψ(x) for x > 0, from ψ(x + 3) and its series in x + 2.5. XLA's own costs more than a whole gamma draw."""
    t = 1 / (x + 2.5) ** 2
    series = t * (1 / 24 + t * (-7 / 960 + t * (31 / 8064 - t * 127 / 30720)))
    return jnp.log(x + 2.5) + series - (2 * x + 3) / ((x + 1) * (x + 2)) - 1 / x


def _surprise(log_p: Array, a: Array) -> Array:
    if scoring.value == "integrated":  # below any small bound, log p is the bound less an exponential draw of rate a
        log_p = jnp.where(log_p < UNDERFLOW, UNDERFLOW - 1 / a, log_p)
    return log_p - digamma(a)


def _atoms(x: Array, fixed: Array) -> Array:
    """Each entry has another weight, so that opposite moves do not cancel."""
    weights: Any = 1 + jnp.arange(x.size, dtype=jnp.float32).reshape(x.shape) * 0.618034 % 1
    return jnp.where(fixed, x * weights, 0).sum()


def _inverse(x: Array) -> Array:
    """1 / x as a constant, and 0 at 0."""
    x = stop_gradient(x)
    return jnp.where(x > 0, 1 / x, 0)
