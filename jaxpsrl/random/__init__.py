"""Draws with no rejection loop, through which regret has a gradient. docs/random.md gives the method and its error.

They take any JAX key, and results are float32.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpsrl import _checks
from jaxpsrl._compiler import compiled_once
from jaxpsrl.random import _draws, _scores
from jaxpsrl.random._categorical import edges, outcome
from jaxpsrl.random._scores import drawn

__all__ = ["beta", "categorical", "dirichlet", "loggamma", "normal"]

Shape = tuple[int, ...]


def normal(key: Array, mean: ArrayLike = 0.0, std: ArrayLike = 1.0, shape: Sequence[int] | None = None) -> Array:
    """Normal draws. `shape` defaults to that of `mean` and `std` broadcast together."""
    mean, std = _checks.bounded("mean", mean), _checks.bounded("std", std, least=0)
    return _normal(key, mean, std, shape=_result_shape(shape, mean=mean.shape, std=std.shape))


def loggamma(key: Array, a: ArrayLike, shape: Sequence[int] | None = None) -> Array:
    """Logarithms of Gamma(a, 1) draws. `shape` defaults to that of `a`, which must broadcast to it."""
    a = _checks.concentration("a", a)
    return _loggamma(key, a, shape=_result_shape(shape, a=a.shape))


def dirichlet(key: Array, alpha: ArrayLike, shape: Sequence[int] | None = None) -> Array:
    """Dirichlet draws of shape `shape + alpha.shape[-1:]`. An entry whose alpha is 0 is exactly 0."""
    alpha = _checks.dirichlet_rows("alpha", alpha)
    if alpha.ndim == 0:
        raise ValueError("alpha must have one entry for each category, but is a scalar.")
    return _dirichlet(key, alpha, shape=_result_shape(shape, alpha=alpha.shape[:-1]) + alpha.shape[-1:])


def beta(key: Array, a: ArrayLike, b: ArrayLike, shape: Sequence[int] | None = None) -> Array:
    """Beta(a, b) draws. `shape` defaults to that of `a` and `b` broadcast together."""
    a, b = _checks.concentration("a", a), _checks.concentration("b", b)
    return _beta(key, a, b, shape=_result_shape(shape, a=a.shape, b=b.shape))


def categorical(key: Array, probabilities: ArrayLike) -> Array:
    """An outcome for each row of probabilities. Unlike its namesake in `jax.random`, it does not take logits."""
    rows = _checks.real_array("probabilities", probabilities)
    if rows.ndim == 0:
        raise ValueError("probabilities must have one entry for each outcome, but is a scalar.")
    return _categorical(key, _checks.distributions("probabilities", rows, ()))


def _result_shape(shape: Sequence[int] | None, **parameters: Shape) -> Shape:
    least = np.broadcast_shapes(*parameters.values())
    if shape is None:
        return least
    shape = tuple(int(n) for n in np.atleast_1d(shape))
    if not _checks.broadcasts(least, shape):
        raise ValueError(f"The batch shape of {' and '.join(parameters)}, {least}, must broadcast to shape={shape}.")
    return shape


@compiled_once
def _normal(key: Array, mean: Array, std: Array, *, shape: Shape) -> Array:
    mean, std = jnp.float32(mean), jnp.float32(std)
    return drawn(mean + std * _draws.normal(key, shape), _scores.normal_score, mean, std)


@compiled_once
def _loggamma(key: Array, a: Array, *, shape: Shape) -> Array:
    a = jnp.float32(a)
    return drawn(_draws.log_gamma(key, a, shape), _scores.log_gamma_score, a)


@compiled_once
def _dirichlet(key: Array, alpha: Array, *, shape: Shape) -> Array:
    alpha = jnp.float32(alpha)
    return drawn(_draws.dirichlet(key, alpha, shape), _scores.dirichlet_score, alpha)[0]


@compiled_once
def _beta(key: Array, a: Array, b: Array, *, shape: Shape) -> Array:
    a, b = jnp.float32(a), jnp.float32(b)
    return drawn(_draws.beta(key, a, b, shape), _scores.beta_score, a, b)[0]


@compiled_once
def _categorical(key: Array, probabilities: Array) -> Array:
    rows = jnp.float32(probabilities)
    chosen = outcome(edges(rows), jnp.indices(rows.shape[:-1], sparse=True), _draws.bits(key, rows.shape[:-1]))
    return drawn(chosen, _scores.categorical_score, rows)
