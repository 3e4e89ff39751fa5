"""Log-gamma, Dirichlet and beta draws with no rejection loop, called like their namesakes in `jax.random`.

Results are float32. docs/random.md gives the method and its error.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpsrl import _checks
from jaxpsrl.random import _draws
from jaxpsrl.random._stream import as_stream

__all__ = ["beta", "dirichlet", "loggamma"]


def loggamma(key: Array, a: ArrayLike, shape: Sequence[int] | None = None) -> Array:
    """Logarithms of Gamma(a, 1) draws. `shape` defaults to that of `a`, which must broadcast to it."""
    a = _checks.concentration("a", a)
    return _loggamma(key, a, _result_shape(shape, a=a.shape))


def dirichlet(key: Array, alpha: ArrayLike, shape: Sequence[int] | None = None) -> Array:
    """Dirichlet draws of shape `shape + alpha.shape[-1:]`. An entry whose alpha is 0 is exactly 0."""
    alpha = _checks.dirichlet_rows("alpha", alpha)
    if alpha.ndim == 0:
        raise ValueError("alpha must have one entry for each category, but is a scalar.")
    return _dirichlet(key, alpha, _result_shape(shape, alpha=alpha.shape[:-1]) + alpha.shape[-1:])


def beta(key: Array, a: ArrayLike, b: ArrayLike, shape: Sequence[int] | None = None) -> Array:
    """Beta(a, b) draws. `shape` defaults to that of `a` and `b` broadcast together."""
    a, b = _checks.concentration("a", a), _checks.concentration("b", b)
    return _beta(key, a, b, _result_shape(shape, a=a.shape, b=b.shape))


def _result_shape(shape: Any, **parameters: tuple[int, ...]) -> tuple[int, ...]:
    least = np.broadcast_shapes(*parameters.values())
    if shape is None:
        return least
    shape = tuple(int(n) for n in np.atleast_1d(shape))
    if not _checks.broadcasts(least, shape):
        raise ValueError(f"The batch shape of {' and '.join(parameters)}, {least}, must broadcast to shape={shape}.")
    return shape


@jax.jit(static_argnames="shape")
def _loggamma(key: Array, a: Array, shape: tuple[int, ...]) -> Array:
    return _draws.log_gamma(as_stream(key), jnp.float32(a), shape)


@jax.jit(static_argnames="shape")
def _dirichlet(key: Array, alpha: Array, shape: tuple[int, ...]) -> Array:
    stream, alpha = as_stream(key), jnp.float32(alpha)
    factor = _draws.log_gamma_factor(stream, alpha, shape)

    def normalise() -> Array:
        return _draws.normalise(factor, alpha, len(shape) - 1)[0]

    # Outside `simulate` XLA may ignore `settle` and draw again for every use. It never fuses across a branch.
    return jax.lax.cond(stream.words[0] > 0, normalise, lambda: normalise())


@jax.jit(static_argnames="shape")
def _beta(key: Array, a: Array, b: Array, shape: tuple[int, ...]) -> Array:
    return _draws.beta(as_stream(key), jnp.float32(a), jnp.float32(b), shape)[0]
