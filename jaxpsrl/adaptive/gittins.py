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
ROUGH_STEPS, FINAL_STEPS = 6, 2  # of Newton's method: at a sixth of the depth, and then at all of it
BLOCK = 64


def gittins_index(alpha: Any, beta: Any, discount: float) -> np.ndarray:
    """The Gittins index of an arm whose mean is Beta(alpha, beta), to about 1e-5. The two broadcast.

    It is the sure payment for each round at which retiring for ever is just as good as pulling the arm once more.
    """
    alpha, beta = np.broadcast_arrays(_checks.concentration("alpha", alpha), _checks.concentration("beta", beta))
    return alpha / (alpha + beta) + gittins_bonus(alpha, beta, discount)


def gittins_bonus(alpha: np.ndarray, beta: np.ndarray, discount: Any) -> np.ndarray:
    """The index less the arm's mean."""
    if (discount := _checks.bounded("discount", discount, 0, MOST_DISCOUNT)).ndim:
        raise ValueError(f"discount must be one number, but has shape {discount.shape}.")
    depth = 8 + math.ceil(math.log(LEAST_WEIGHT) / math.log(max(discount, LEAST_WEIGHT)))
    blocks = (np.resize(np.float32(x), (-(-x.size // BLOCK), BLOCK)) for x in (alpha, beta))
    found, gamma = [], np.float32(discount)
    for a, b in zip(*blocks, strict=True):
        rough = _calibrate(a, b, gamma, np.zeros_like(a), ROUGH_STEPS, 8 + depth // 6)
        found.append(_calibrate(a, b, gamma, rough, FINAL_STEPS, depth))
    return np.array(found, np.float64).ravel()[: alpha.size].reshape(alpha.shape)


@jax.jit(static_argnames="depth")
def _calibrate(alpha: Array, beta: Array, discount: Array, guess: Array, steps: int, depth: int) -> Array:
    """Newton's method on the gain of playing on over retiring, which is convex in the payment and falls to 0.

    Its slope is the discounted time until retiring. Means count from the first, so a small bonus keeps its digits.
    """
    pulls = wins = jnp.arange(depth + 1, dtype=jnp.float32)[:, None]
    mean = alpha / (alpha + beta)
    weights = 1 / (alpha + beta + pulls)

    def rise(pulls: Array, weight: Array) -> Array:
        return jnp.clip((wins - pulls * mean) * weight, -mean, 1 - mean)

    def improve(_: Array, bonus: Array) -> Array:
        def back(later: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
            """Rows are the numbers of wins. Those beyond the number of pulls are never read."""
            risen, plays = rise(*inputs)[:-1], (later[0] > 0).astype(jnp.float32)

            def future(x: Array) -> Array:
                won, lost = x[1:] * plays[1:], x[:-1] * plays[:-1]
                return discount * (lost + (mean + risen) * (won - lost))

            gain, time = risen - bonus + future(later[0]), 1 + future(later[1])
            return (jnp.pad(gain, ((0, 1), (0, 0))), jnp.pad(time, ((0, 1), (0, 0)))), None

        gain = (rise(pulls[-1], weights[-1]) - bonus) / (1 - discount)
        last = gain, jnp.full_like(gain, 1 / (1 - discount))
        gain, time = lax.scan(back, last, (pulls[:-1], weights[:-1]), reverse=True)[0]
        return bonus + gain[0] / time[0]

    return lax.fori_loop(0, steps, improve, guess)
