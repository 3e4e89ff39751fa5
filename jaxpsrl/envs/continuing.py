"""The domains of Guez, Silver and Dayan (2012). They have no resets, so a whole run is one long episode."""

import numpy as np

from jaxpsrl import _checks
from jaxpsrl.models import MDP, from_successors, make_mdp

SLIP = 0.1


def double_loop(horizon: int = 1000) -> MDP:
    """Two loops of five steps from state 0. The first pays 1 whatever is done; the second pays 2, but only action 1
    advances along it, and action 0 returns to the start."""
    after = np.array([[1, 5], [2, 2], [3, 3], [4, 4], [0, 0], [0, 6], [0, 7], [0, 8], [0, 0]])
    rewards = np.zeros((9, 2))
    rewards[4], rewards[8] = 1, 2
    return make_mdp(np.eye(9)[after], rewards, horizon=horizon)


def grid_world(size: int = 5, horizon: int = 1000) -> MDP:
    """Grid5 and Grid10: a square grid with state x * size + y, whose far corner pays 1 and returns to the start.

    The actions are y + 1, x + 1, y - 1 and x - 1. Each slips to either side with probability 0.1, and walls stop it.
    """
    size = _checks.integer("size", size)
    _checks.fits_in_memory(f"A grid of size {size}", 1000 * size**2, "Use a smaller one.")
    x, y = np.divmod(np.arange(size**2)[:, None], size)
    dx, dy = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)]).T
    neighbours = np.clip(x + dx, 0, size - 1) * size + np.clip(y + dy, 0, size - 1)
    neighbours[-1] = 0
    successors = neighbours[:, (np.arange(4)[:, None] + [0, 1, -1]) % 4]
    rewards = np.zeros((size**2, 4))
    rewards[-1] = 1
    probabilities = np.broadcast_to([1 - 2 * SLIP, SLIP, SLIP], successors.shape)
    return from_successors(successors, probabilities, rewards, horizon, reward_range=(0, 1))
