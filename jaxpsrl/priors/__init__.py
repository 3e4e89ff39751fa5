"""Distributions over MDPs. The same object generates true MDPs and serves as an agent's belief."""

from jaxpsrl.priors.base import Prior
from jaxpsrl.priors.beta import Beta
from jaxpsrl.priors.conjugate import Conjugate
from jaxpsrl.priors.factories import (
    beta_bernoulli,
    dirichlet_beta,
    dirichlet_normal,
    dirichlet_normal_gamma,
    sparse_dirichlet_normal,
)
from jaxpsrl.priors.mixtures import Mixture, mixture
from jaxpsrl.priors.normal import Normal
from jaxpsrl.priors.normal_gamma import NormalGamma
from jaxpsrl.priors.parts import RewardModel, Rewards, TransitionModel
from jaxpsrl.priors.tally import Tally

__all__ = [
    "Beta",
    "Conjugate",
    "Mixture",
    "Normal",
    "NormalGamma",
    "Prior",
    "RewardModel",
    "Rewards",
    "Tally",
    "TransitionModel",
    "beta_bernoulli",
    "dirichlet_beta",
    "dirichlet_normal",
    "dirichlet_normal_gamma",
    "mixture",
    "sparse_dirichlet_normal",
]
