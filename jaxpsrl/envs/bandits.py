"""Bandits: MDPs with one state and one step."""

from typing import Any

import numpy as np

from jaxpsrl import _checks
from jaxpsrl.models import MDP, make_mdp
from jaxpsrl.priors import Mixture, mixture


def bernoulli_bandit(means: Any) -> MDP:
    """Arm a pays 1 with probability means[a], and otherwise 0."""
    return _bandit(_checks.bounded("means", means, 0, 1, axes=("arm",)), bernoulli=True)


def gaussian_bandit(means: Any, std: Any = 1.0) -> MDP:
    """Arm a pays N(means[a], std²)."""
    return _bandit(_checks.bounded("means", means, axes=("arm",)), reward_std=std)


def plus_minus_bandit(arms: int = 5, p_plus: float = 0.5, epsilon: float = 0.1) -> Mixture:
    """A prior over two noise-free bandits, M+ and M-, that only arm 1 tells apart.

    Arm 0 pays 1. Arm 1 pays 2 in M+, which has probability `p_plus`, and -2 in M-. The other arms pay 1 - epsilon.
    """
    others = [1 - _checks.bounded("epsilon", epsilon, 0, 3)] * (_checks.integer("arms", arms, least=3) - 2)
    members = [_bandit(np.array([1, informative, *others]), reward_range=(-2, 2)) for informative in (2, -2)]
    p_plus = _checks.bounded("p_plus", p_plus, 0, 1)
    return mixture(members, [p_plus, 1 - p_plus])


def _bandit(means: Any, **options: Any) -> MDP:
    if means.ndim != 1 or not means.size:
        raise ValueError(f"means must list one number for each arm, but has shape {means.shape}.")
    return make_mdp(np.ones((1, means.size, 1)), means[None], horizon=1, **options)
