"""DeepSea: dithering needs about 2^N episodes to find its one reward, and deep exploration a polynomial number."""

import numpy as np

from jaxpsrl import _checks
from jaxpsrl.models import MDP, from_successors


def deep_sea(size: int, stochastic: bool = False, seed: int = 0) -> MDP:
    """bsuite's DeepSea. The state is the column and the stage is the row, so it has `size` states, not `size`².

    In each cell a coin, fixed by `seed`, says which action moves right. That costs 0.01 / size, and pays 1 in the last
    cell. In the stochastic form it fails with probability 1 / size, and the last row's corners add N(0, 1) noise.
    """
    size = _checks.integer("size", size)
    _checks.fits_in_memory(f"A DeepSea of size {size}", 400 * size**2, "Use a smaller one.")
    row, column = np.indices((size, size))
    right = np.random.default_rng(_checks.integer("seed", seed, 0, 2**64 - 1)).integers(2, size=(size, size))
    failure, cost = stochastic / size, 0.01 / size

    successors, probabilities = np.zeros((size, size, 2, 2), int), np.zeros((size, size, 2, 2))
    successors[row, column, 1 - right] = np.maximum(column - 1, 0)[..., None]
    successors[row, column, right] = np.stack([np.minimum(column + 1, size - 1), column], -1)
    probabilities[row, column, 1 - right] = 1, 0
    probabilities[row, column, right] = 1 - failure, failure
    rewards, noise = np.zeros((2, size, size, 2))
    rewards[row, column, right] = -cost
    rewards[-1, -1, right[-1, -1]] += 1
    noise[-1, [0, -1]] = stochastic
    outcomes = np.s_[..., : 2 if stochastic else 1]
    return from_successors(
        successors[outcomes], probabilities[outcomes], rewards, reward_std=noise, reward_range=(-cost, 1)
    )
