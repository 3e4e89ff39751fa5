"""Gittins indices of Bernoulli arms with Beta beliefs."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl import _checks

MOST_DISCOUNT = 0.999
LEAST_WEIGHT = 0.01  # learning stops where discount^depth falls to this; the arm itself goes on for ever
NEWTON_STEPS = 7
BLOCK = 64


def gittins_index(alpha: Any, beta: Any, discount: float) -> np.ndarray:
    """The Gittins index of an arm whose mean is Beta(alpha, beta), to about 1e-5. The two broadcast.

    It is the sure payment for each round at which retiring for ever is just as good as pulling the arm once more.
    """
    alpha, beta = np.broadcast_arrays(_checks.concentration("alpha", alpha), _checks.concentration("beta", beta))
    return alpha / (alpha + beta) + bonus(alpha, beta, discount)


def bonus(alpha: np.ndarray, beta: np.ndarray, discount: Any) -> np.ndarray:
    """The index less the arm's mean."""
    if (discount := _checks.bounded("discount", discount, 0, MOST_DISCOUNT)).ndim:
        raise ValueError(f"discount must be one number, but has shape {discount.shape}.")
    depth = 8 + math.ceil(math.log(LEAST_WEIGHT) / math.log(max(discount, LEAST_WEIGHT)))
    blocks = (np.resize(np.float32(x), (-(-x.size // BLOCK), BLOCK)) for x in (alpha, beta))
    found = [_calibrate(a, b, np.float32(discount), depth) for a, b in zip(*blocks, strict=True)]
    return np.array(found, np.float64).ravel()[: alpha.size].reshape(alpha.shape)


@jax.jit(static_argnames="depth")
def _calibrate(alpha: Array, beta: Array, discount: Array, depth: int) -> Array:
    """Newton's method on the gain of playing on over retiring, which is convex in the payment and falls to 0.

    Its slope is the discounted time until retiring. Means count from the first, so a small bonus keeps its digits.
    """
    total, wins = alpha + beta, jnp.arange(depth + 1, dtype=jnp.float32)[:, None]
    mean = alpha / total

    def rise(pulls: Array | int) -> Array:
        return jnp.clip((wins - pulls * mean) / (total + pulls), -mean, 1 - mean)

    def improve(_: Array, bonus: Array) -> Array:
        def back(later: Array, pulls: Array) -> tuple[Array, None]:
            later = jnp.where(later[0] > 0, later, 0)
            future = later + (mean + rise(pulls)) * (jnp.roll(later, -1, 1) - later)
            return jnp.stack([rise(pulls) - bonus, jnp.ones_like(future[1])]) + discount * future, None

        last = jnp.stack([rise(depth) - bonus, jnp.ones_like(rise(depth))]) / (1 - discount)
        gain, time = lax.scan(back, last, wins[:-1, 0], reverse=True)[0][:, 0]
        return bonus + gain / time

    return lax.fori_loop(0, NEWTON_STEPS, improve, jnp.zeros_like(mean))
