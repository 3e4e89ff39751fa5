"""The named priors. Hyperparameters are scalars or arrays that broadcast; they may be traced by JAX."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._checks import LARGEST, SMALLEST
from jaxpsrl._precision import Sum
from jaxpsrl.models import Sizes, initial_distribution
from jaxpsrl.priors.beta import Beta
from jaxpsrl.priors.conjugate import Conjugate
from jaxpsrl.priors.dirichlet import Dirichlet
from jaxpsrl.priors.normal import Normal
from jaxpsrl.priors.normal_gamma import NormalGamma
from jaxpsrl.priors.parts import RewardModel
from jaxpsrl.priors.sparse import SparseDirichlet
from jaxpsrl.priors.tally import Tally


def dirichlet_normal(
    states: int,
    actions: int,
    horizon: int,
    *,
    concentration: Any = None,
    mean: Any = 0.0,
    std: Any = 1.0,
    noise_std: Any = 1.0,
    initial: Any = 0,
    stage_dependent: bool = False,
) -> Conjugate:
    """Dirichlet transitions and Normal mean rewards, seen through Normal noise of known size.

    Args:
        concentration: the Dirichlet parameter of each next state; 1 / states by default. A 0 rules a move out.
        mean, std: the prior of each mean reward. With std=0 the rewards are known.
        noise_std: the deviation of a reward about its mean. With 0, one visit reveals the mean.
        initial: the first state, or a distribution over states.
        stage_dependent: give every stage its own transitions and rewards.
    """
    sizes = _sizes(states, actions, horizon, stage_dependent)
    rewards = Normal(
        _per_pair("mean", mean, sizes, -LARGEST),
        _per_pair("std", std, sizes, 0),
        _per_pair("noise_std", noise_std, sizes, 0),
        Tally.empty(sizes.pairs),
    )
    if not _checks.is_traced((mean, std)) and (width := np.ptp(mean)) > 0:
        means = np.broadcast_to(np.asarray(mean, float), sizes.pairs).reshape(1, -1, sizes.actions)
        _checks.keeps_gaps("The prior's means", means, np.array([max(width, np.max(std))]))
    return _conjugate(sizes, concentration, rewards, initial)


def sparse_dirichlet_normal(
    states: int,
    actions: int,
    horizon: int,
    *,
    concentration: Any = 0.2,
    decay: Any = 2.0,
    mean: Any = 0.0,
    std: Any = 1.0,
    noise_std: Any = 1.0,
    initial: Any = 0,
    stage_dependent: bool = False,
) -> Conjugate:
    """As `dirichlet_normal`, but each pair leads to only a few states: the sparse Dirichlet-multinomial prior.

    Their number is c with probability proportional to c^-decay, and any c states are as likely as any others. Each has
    the Dirichlet parameter `concentration`. Both hyperparameters broadcast over pairs.
    """
    rewards = {"mean": mean, "std": std, "noise_std": noise_std}
    prior = dirichlet_normal(states, actions, horizon, **rewards, initial=initial, stage_dependent=stage_dependent)
    alpha = _per_pair("concentration", concentration, prior.sizes, SMALLEST)
    decay = _per_pair("decay", decay, prior.sizes, -LARGEST)
    return prior.replace(transitions=SparseDirichlet(alpha[..., None], decay[..., None], prior.transitions.counts))


def dirichlet_normal_gamma(
    states: int,
    actions: int,
    horizon: int,
    *,
    concentration: Any = None,
    mean: Any = 0.0,
    strength: Any = 1.0,
    shape: Any = 1.0,
    rate: Any = 1.0,
    initial: Any = 0,
    stage_dependent: bool = False,
) -> Conjugate:
    """As `dirichlet_normal`, but the noise is unknown too.

    Its precision τ is Gamma(shape, rate), and the mean reward is N(mean, 1 / (strength τ)).
    """
    sizes = _sizes(states, actions, horizon, stage_dependent)
    rewards = NormalGamma(
        _per_pair("mean", mean, sizes, -LARGEST),
        _per_pair("strength", strength, sizes, SMALLEST),
        _per_pair("shape", shape, sizes, SMALLEST),
        _per_pair("rate", rate, sizes, SMALLEST),
        Tally.empty(sizes.pairs),
        Sum.zeros(sizes.pairs),
    )
    return _conjugate(sizes, concentration, rewards, initial)


def dirichlet_beta(
    states: int,
    actions: int,
    horizon: int,
    *,
    concentration: Any = None,
    alpha: Any = 1.0,
    beta: Any = 1.0,
    initial: Any = 0,
    stage_dependent: bool = False,
) -> Conjugate:
    """As `dirichlet_normal`, but rewards are 0 or 1, with Beta(alpha, beta) means."""
    sizes = _sizes(states, actions, horizon, stage_dependent)
    none = jnp.zeros(sizes.pairs, jnp.int32)
    rewards = Beta(_per_pair("alpha", alpha, sizes, SMALLEST), _per_pair("beta", beta, sizes, SMALLEST), none, none)
    return _conjugate(sizes, concentration, rewards, initial)


def beta_bernoulli(arms: int, alpha: Any = 1.0, beta: Any = 1.0) -> Conjugate:
    """A bandit whose arms pay 0 or 1, with Beta(alpha, beta) means."""
    return dirichlet_beta(1, _checks.integer("arms", arms), 1, alpha=alpha, beta=beta)


def _sizes(states: int, actions: int, horizon: int, stage_dependent: bool) -> Sizes:
    counts = {"states": states, "actions": actions, "horizon": horizon}
    sizes = Sizes(
        **{name: _checks.integer(name, n) for name, n in counts.items()}, stage_dependent=bool(stage_dependent)
    )
    _checks.fits_in_memory(f"A prior with {sizes}", 4 * math.prod(sizes.moves), "Use fewer states.")
    return sizes


def _per_pair(name: str, value: Any, sizes: Sizes, least: float) -> Array:
    array = _checks.bounded(name, value, least=least, axes=sizes.pair_axes)
    return _checks.broadcastable(name, array, sizes.pairs, sizes.pair_axes)


def _conjugate(sizes: Sizes, concentration: Any, rewards: RewardModel, initial: Any) -> Conjugate:
    alpha = 1 / sizes.states if concentration is None else concentration
    alpha = _checks.dirichlet_rows("concentration", alpha, sizes.move_axes)
    alpha = _checks.broadcastable("concentration", alpha, sizes.moves, sizes.move_axes)
    transitions = Dirichlet(alpha, jnp.zeros(sizes.moves, jnp.int32))
    return Conjugate(transitions, rewards, initial_distribution(initial, sizes.states), sizes)
