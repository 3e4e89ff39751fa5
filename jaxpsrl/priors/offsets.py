"""Refusing a problem whose rewards, in float32, an agent could not tell apart."""

import math

import jax
import numpy as np

from jaxpsrl import _checks
from jaxpsrl.models import MDP
from jaxpsrl.priors.base import Prior, checked_mean
from jaxpsrl.priors.mixtures import Mixture


def require_visible_gaps(problem: MDP | Prior) -> None:
    if _checks.is_traced(problem):
        return
    mdp = problem.members if isinstance(problem, Mixture) else problem
    with jax.ensure_compile_time_eval():
        mdp = checked_mean(mdp) if isinstance(mdp, Prior) else mdp
    # An agent faces each MDP of a batch on its own scale, and a mixture on that of the whole family.
    count = math.prod(problem.batch_shape) if isinstance(problem, MDP) else 1
    means = mdp.exact_rewards().reshape(count, -1, mdp.actions)
    limits, noise = (np.asarray(x, float).reshape(count, -1) for x in (mdp.reward_range, mdp.reward_std))
    widths = np.maximum(np.ptp(limits, 1), np.ptp(means, (1, 2)))
    _checks.keeps_gaps("The rewards", means, np.where(widths > 0, np.maximum(widths, noise.max(1)), 0))
