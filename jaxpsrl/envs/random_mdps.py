"""Randomly generated benchmarks."""

import numpy as np

from jaxpsrl import _checks
from jaxpsrl.models import MDP, make_mdp


def garnet(states: int, actions: int, branching: int, horizon: int, seed: int = 0) -> MDP:
    """Each pair has `branching` distinct successors with Dirichlet(1) probabilities.

    Rewards are noise-free and uniform on [0, 1], and the first state is uniform.
    """
    states, actions = _checks.integer("states", states), _checks.integer("actions", actions)
    branching = _checks.integer("branching", branching, most=states)
    _checks.fits_in_memory(f"A Garnet with {states} states", 20 * states**2 * actions, "Use a smaller one.")
    rng = np.random.default_rng(_checks.integer("seed", seed, 0, 2**64 - 1))
    rows = np.zeros((states, actions, states))
    rows[..., :branching] = rng.dirichlet(np.ones(branching), (states, actions))
    rewards, initial = rng.random((states, actions)), np.full(states, 1 / states)
    return make_mdp(rng.permuted(rows, axis=-1), rewards, horizon, initial, reward_range=(0, 1))
