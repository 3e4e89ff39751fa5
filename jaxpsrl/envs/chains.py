"""Lines of states with the large reward at the far end, which only persistent exploration reaches."""

import numpy as np

from jaxpsrl import _checks
from jaxpsrl.models import MDP, make_mdp

LEFT, RIGHT = 0, 1


def chain(size: int) -> MDP:
    """The stochastic chain of Osband and Van Roy (2017), with `size` states and as many steps.

    Left always works; right slips left with probability 1 / size. Going left in the first state pays N(0, 1), and
    going right in the last pays N(1, 1). The optimal value is (1 - 1 / size)^(size - 1).
    """
    size = _checks.integer("size", size)
    _checks.fits_in_memory(f"A chain of size {size}", 40 * size**2, "Use a smaller one.")
    rewards, noise = np.zeros((2, size, 2))
    rewards[-1, RIGHT] = noise[-1, RIGHT] = noise[0, LEFT] = 1
    transitions = _line(np.tile([1 / size, 0, 1 - 1 / size], (size, 1)))
    return make_mdp(transitions, rewards, horizon=size, reward_std=noise, reward_range=(0, 1))


def river_swim(states: int = 6, horizon: int = 20) -> MDP:
    """RiverSwim: left always works and pays 0.005 in the first state; right fights a current and pays 1 in the last."""
    states = _checks.integer("states", states, least=2)
    _checks.fits_in_memory(f"A river of {states} states", 40 * states**2, "Use a shorter one.")
    rewards = np.zeros((states, 2))
    rewards[0, LEFT], rewards[-1, RIGHT] = 0.005, 1
    upstream = np.tile([0.05, 0.6, 0.35], (states, 1))
    upstream[0], upstream[-1] = (0, 0.4, 0.6), (0.4, 0.6, 0)
    return make_mdp(_line(upstream), rewards, horizon=horizon, reward_range=(0, 1))


def _line(right: np.ndarray) -> np.ndarray:
    """Transitions in which RIGHT moves by -1, 0 or +1 with the probabilities in each state's row, between walls."""
    count = len(right)
    state = np.arange(count)
    transitions = np.zeros((count, 2, count))
    transitions[state, LEFT, np.maximum(state - 1, 0)] = 1
    for step in (-1, 0, 1):
        transitions[state, RIGHT, np.clip(state + step, 0, count - 1)] += right[:, step + 1]
    return transitions
