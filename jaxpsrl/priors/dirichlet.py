"""Dirichlet transitions."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from jaxpsrl._compiler import compiled_once
from jaxpsrl.models import MDP
from jaxpsrl.priors import sticks
from jaxpsrl.priors.parts import TransitionModel
from jaxpsrl.random import _draws
from jaxpsrl.random._scores import dirichlet_score, drawn


@dataclass(frozen=True, eq=False)
class Dirichlet(TransitionModel):
    """Independent Dirichlet rows. `counts` are integers, so they keep growing past 2^24."""

    concentration: Array
    counts: Array

    @property
    def posterior(self) -> Array:
        """The parameters of every row, given the counts."""
        return self.concentration + self.counts.astype(jnp.float32)

    def sample(self, key: Array, horizon: int) -> tuple[Array, Array]:
        return _draw(key, self.concentration, self.counts, horizon=horizon)

    def totals(self) -> Array:
        return self.posterior.sum(-1)

    def expected(self) -> Array:
        posterior = self.posterior
        return posterior / posterior.sum(-1, keepdims=True)

    def log_density(self, mdp: MDP) -> Array:
        return dirichlet_log_density(self.posterior, whole_logarithms(mdp))


@compiled_once
def _draw(key: Array, concentration: Array, counts: Array, *, horizon: int) -> tuple[Array, Array]:
    alpha = Dirichlet(concentration, counts).posterior
    if counts.shape[-1] >= sticks.LEAST_STATES and concentration.size == 1 and horizon > 1:
        return drawn(sticks.sample(key, concentration.reshape(()), counts, horizon), dirichlet_score, alpha)
    return drawn(_draws.dirichlet(key, alpha, alpha.shape), dirichlet_score, alpha)


def whole_logarithms(mdp: MDP) -> Array:
    return (
        jnp.log(mdp.transitions) if mdp.log_transitions is None or mdp.successors is not None else mdp.log_transitions
    )


def dirichlet_log_density(alpha: Array, log_p: Array) -> Array:
    """Of each row. An entry whose alpha is 0 is outside the row's support, and must have probability 0."""
    inside = alpha > 0
    # The inner `where`s keep gradients finite, and make 0 log 0 = 0.
    safe = jnp.where(inside, alpha, 1)
    terms = (safe - 1) * jnp.where((safe == 1) & jnp.isneginf(log_p), 0, log_p) - gammaln(safe)
    return jnp.where((inside | jnp.isneginf(log_p)).all(-1), terms.sum(-1) + gammaln(alpha.sum(-1)), -jnp.inf)
