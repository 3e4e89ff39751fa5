"""Bandits: MDPs with one state and one step."""

from typing import Any

import numpy as np

from jaxpsrl import _checks
from jaxpsrl.mdp import MDP, make_mdp


def bernoulli_bandit(means: Any) -> MDP:
    """Arm a pays 1 with probability means[a], and otherwise 0."""
    means = _checks.bounded("means", means, 0, 1, axes=("arm",))
    if means.ndim != 1 or not means.size:
        raise ValueError(f"means must list one probability for each arm, but has shape {means.shape}.")
    return make_mdp(np.ones((1, means.size, 1)), means[None], horizon=1, bernoulli=True)
