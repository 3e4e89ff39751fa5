"""What an agent that knew the true MDP would earn in an episode, on average over a prior."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # each of its modules is slow to import, and loads when first used
from jax import Array

from jaxpsrl._compiler import Program, cheap, for_each_run
from jaxpsrl.planning import solve
from jaxpsrl.priors import Beta, Conjugate, Mixture, Normal, Prior

DRAWS = 2**20
MOST_ENTRIES = 2**27  # of all the draws' transition tables
CHUNK = 256


def expected_optimum(prior: Prior) -> tuple[float, float]:
    """The mean of V*, and its standard error. A conjugate prior must have Beta or known rewards."""
    if isinstance(prior, Mixture):
        return float(scipy.special.softmax(np.float64(prior.log_weights)) @ _optima(prior)), 0.0
    assert isinstance(prior, Conjugate)
    if prior.states == 1:
        return _best_arms(prior), 0.0
    chunks = max(1, min(DRAWS, MOST_ENTRIES // math.prod(prior.sizes.moves)) // CHUNK)
    values = np.float64(_drawn_optima(prior, jnp.arange(chunks * CHUNK, dtype=jnp.uint32).reshape(chunks, CHUNK)))
    return float(values.mean()), float(values.std() / np.sqrt(values.size))


def _best_arms(prior: Conjugate) -> float:
    """With one state, each stage is a bandit."""
    assert isinstance(prior.rewards, Beta | Normal)
    stages = prior.horizon if prior.sizes.stage_dependent or prior.allowed.ndim == 3 else 1
    allowed, *parameters = (
        np.broadcast_to(x, (stages, 1, prior.actions))[:, 0] for x in (prior.allowed, *prior.rewards.posterior)
    )
    arms = [[x[stage, allowed[stage]].astype(float) for x in parameters] for stage in range(stages)]
    best = [_best_beta(*arm) if isinstance(prior.rewards, Beta) else arm[0].max() for arm in arms]
    *weights, last = prior.setting.weights(prior.horizon)
    return float((np.array(weights) * best).sum() + last * float(prior.terminal_rewards[0]))


def _optima(prior: Mixture) -> np.ndarray:
    """In float64, as the value is: regret is their small difference, multiplied by the episodes."""
    mdps, sizes = prior.members, prior.sizes
    p = np.asarray(mdps.transitions, np.float64)
    p /= p.sum(-1, keepdims=True)
    r = mdps.exact_rewards()
    values = np.broadcast_to(np.float64(prior.terminal_rewards), mdps.initial.shape)
    allowed = np.broadcast_to(prior.allowed, (sizes.horizon, sizes.states, sizes.actions))
    for stage in reversed(range(sizes.horizon)):
        now = np.s_[:, stage] if sizes.stage_dependent else np.s_[:]
        q = r[now] + prior.discount * np.einsum("msaj,mj->msa", p[now], values)
        values = np.where(allowed[stage], q, -np.inf).max(-1)
    return np.average(values, 1, np.asarray(mdps.initial, np.float64))


def _best_beta(alpha: np.ndarray, beta: np.ndarray) -> float:
    """The expected greatest of independent Beta variables."""
    # Breaking at quantiles keeps the quadrature from stepping over a sharp prior.
    breaks = np.unique(scipy.special.betaincinv(alpha, beta, np.array([[1e-12], [0.5], [1 - 1e-12]])).round(12))
    below = scipy.integrate.quad_vec(
        lambda x: scipy.special.betainc(alpha, beta, x).prod(), 0, 1, 1e-12, 0, points=breaks
    )
    return 1 - float(below[0])


@Program
def _drawn_optima(prior: Prior, numbers: Array) -> Array:
    def optimum(number: Array) -> Array:
        return solve(prior.sample(cheap(jax.random.fold_in(jax.random.key(0, impl="threefry2x32"), number)))).value

    return jax.lax.map(lambda numbers: for_each_run(optimum, numbers), numbers)
