"""Distributions over MDPs. The same object generates true MDPs and serves as an agent's belief."""

from jaxpsrl.priors.base import Prior
from jaxpsrl.priors.conjugate import Conjugate
from jaxpsrl.priors.factories import (
    beta_bernoulli,
    dirichlet_beta,
    dirichlet_normal,
    dirichlet_normal_gamma,
    sparse_dirichlet_normal,
)
from jaxpsrl.priors.mixtures import Mixture, mixture

__all__ = [
    "Conjugate",
    "Mixture",
    "Prior",
    "beta_bernoulli",
    "dirichlet_beta",
    "dirichlet_normal",
    "dirichlet_normal_gamma",
    "mixture",
    "sparse_dirichlet_normal",
]
