"""Refusing a problem whose rewards, in float32, an agent could not tell apart."""

import jax
import numpy as np

from jaxpsrl import _checks
from jaxpsrl.mdp import MDP
from jaxpsrl.priors.base import Prior
from jaxpsrl.priors.mixtures import Mixture


def require_visible_gaps(problem: MDP | Prior) -> None:
    if _checks.is_traced(problem):
        return
    with jax.ensure_compile_time_eval():
        mdp = problem.members if isinstance(problem, Mixture) else problem
        mdp = mdp.mean() if isinstance(mdp, Prior) else mdp
    means, limits = mdp.exact_rewards(), np.asarray(mdp.reward_range, float)
    if width := max(np.ptp(limits), np.ptp(means)):
        _checks.keeps_gaps("The rewards", means, max(width, float(np.max(np.asarray(mdp.reward_std)))))
