"""The examples of Osband and Van Roy (2017), in which optimism overshoots more as S or H grows and sampling does not.

With no `gap` there is one action, so only estimation matters. A gap adds a second action, to measure regret.
"""

import numpy as np

from jaxpsrl import _checks
from jaxpsrl.models import MDP, make_mdp


def miscalibration_in_states(size: int, gap: float | None = None) -> MDP:
    """State 0 leads uniformly to 2 `size` absorbing states, of which the odd ones pay 1. H = 2 and V* = 1/2.

    With a gap, action 1 reaches an odd state with probability 1/2 + gap.
    """
    size = _checks.integer("size", size)
    pays = np.arange(2 * size + 1) % 2
    chances = np.array([0.5] if gap is None else [0.5, 0.5 + _checked(gap)])[:, None]
    transitions = _absorbing(len(pays), len(chances))
    transitions[0, :, 0], transitions[0, :, 1:] = 0, np.where(pays[1:], chances, 1 - chances) / size
    return make_mdp(transitions, np.tile(pays[:, None], len(chances)), horizon=2, reward_range=(0, 1))


def miscalibration_in_horizon(horizon: int, gap: float | None = None) -> MDP:
    """State 0 pays 1/2 and leads evenly to two absorbing states, of which the first pays 1. V* = H / 2.

    With a gap, action 0 reaches the first with probability 1/2 + gap, and state 0's reward has unit noise.
    """
    chances = np.array([0.5] if gap is None else [0.5 + _checked(gap), 0.5])
    transitions = _absorbing(3, len(chances))
    transitions[0] = np.stack([0 * chances, chances, 1 - chances], -1)
    rewards, noise = np.tile([[0.5], [1], [0]], len(chances)), [[gap is not None], [0], [0]]
    return make_mdp(transitions, rewards, horizon, reward_std=noise, reward_range=(0, 1))


def _absorbing(states: int, actions: int) -> np.ndarray:
    _checks.fits_in_memory(f"An MDP with {states} states", 40 * states**2, "Use a smaller one.")
    return np.repeat(np.eye(states)[:, None], actions, axis=1)


def _checked(gap: float) -> float:
    return float(_checks.bounded("gap", gap, 0, 0.5))
