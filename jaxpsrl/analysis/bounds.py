"""Bounds on regret after `episodes`, for rewards from 0 to 1. T is the number of steps.

The three rates hide logarithms and constants: each is given here with a constant of 1, so compare slopes and not
heights. If the problem is stage-dependent, S in a rate counts the states of all stages, SH.
"""

import math
from typing import Any

import numpy as np

from jaxpsrl import _checks
from jaxpsrl.models import MDP
from jaxpsrl.priors import Prior


def optimism_rate(problem: MDP | Prior, episodes: Any) -> Any:
    """HS√(AT): UCRL2's regret with high probability, and PSRL's BayesRegret if the truth is drawn from its prior."""
    states, actions, horizon, steps = _sizes(problem, episodes)
    return horizon * states * np.sqrt(actions * steps)


def sampling_rate(problem: MDP | Prior, episodes: Any) -> Any:
    """H√(SAT): PSRL's BayesRegret under independent Dirichlet rows (Osband and Van Roy 2017).

    The proof needs V_{h+1} to be independent of the row that it multiplies, as in a stage-dependent problem.
    """
    states, actions, horizon, steps = _sizes(problem, episodes)
    return horizon * np.sqrt(states * actions * steps)


def minimax_rate(problem: MDP | Prior, episodes: Any) -> Any:
    """√(HSAT): no agent does better on the worst MDP. That PSRL reaches it is a conjecture."""
    states, actions, horizon, steps = _sizes(problem, episodes)
    return np.sqrt(horizon * states * actions * steps)


def ucrl2(problem: MDP | Prior, episodes: Any, delta: Any = 0.05) -> Any:
    """f: with probability 1 - δ, `UCRL2(delta)` has at most this regret. Every reward must be from 0 to 1.

    With K episodes and N pairs, f = min(T, 2H²N + c √(8NT) + H² √(K log(2/δ) / 2)), where
    c = 2 √(3.5 log(2SAT/δ)) + (H - 1) √(14 S log(2AT/δ)). Here S is the number of states at one stage.

    All the confidence sets hold with probability 1 - δ/2. An episode then loses at most the expected sum, along its
    path, of min(H, c/√n). A pair's first 2H visits give the first term and the rest the second. Azuma's inequality
    gives the third, for the gap between those sums and their expectations.
    """
    (states, actions, horizon, _), pairs = problem.sizes, math.prod(problem.sizes.pairs)
    steps, delta = _sizes(problem, episodes)[3], _checks.bounded("delta", delta, _checks.SMALLEST, 1)
    of_rewards = 2 * np.sqrt(3.5 * np.log(2 * states * actions * steps / delta))
    of_moves = (horizon - 1) * np.sqrt(14 * states * np.log(2 * actions * steps / delta))
    luck = np.sqrt(steps / horizon * np.log(2 / delta) / 2)
    return np.minimum(steps, horizon**2 * (2 * pairs + luck) + (of_rewards + of_moves) * np.sqrt(8 * pairs * steps))


def psrl(problem: MDP | Prior, episodes: Any) -> Any:
    """2f + 2, with `ucrl2`'s f at δ = 1/T: PSRL's BayesRegret under any prior, if the truth is drawn from it."""
    return 2 * ucrl2(problem, episodes, 1 / _sizes(problem, episodes)[3]) + 2


def _sizes(problem: MDP | Prior, episodes: Any) -> tuple[int, int, int, Any]:
    steps = problem.horizon * _checks.bounded("episodes", episodes, least=1)
    return math.prod(problem.sizes.pairs[:-1]), problem.actions, problem.horizon, steps
