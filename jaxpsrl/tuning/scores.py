"""Scores of random draws: the derivatives of their log densities by the distributions' parameters.

Each function returns a scalar whose gradient is the score; its value means nothing. Arrays end in a run axis, so the
gradient holds every run's own score. Written out, a score costs a fraction of what differentiating `log_density` does.

With `integrate`, a score is replaced by its mean over parts of the draw that cannot change what happens next. That
keeps its covariance with regret, and lowers its variance.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxpsrl._arrays import add_at, elementwise, fold, map_runs, settle, take
from jaxpsrl._checks import LARGEST
from jaxpsrl.mdp import MDP, Trajectory
from jaxpsrl.priors import Conjugate, Prior
from jaxpsrl.priors.maybe_noisy import MaybeNoisy
from jaxpsrl.priors.rewards import Beta, Normal, NormalGamma, Rewards
from jaxpsrl.priors.transitions import Dirichlet

UNDERFLOW = -128.0  # a probability with a lower logarithm is exactly 0 in float32


def mdp_score(prior: Prior, mdp: MDP, integrate: bool, planned: bool = False) -> Array:
    """Of an MDP drawn from a prior. If it is only `planned` on, nothing but its optimal policy matters."""
    if not isinstance(prior, Conjugate):
        return _by_log_density(prior, mdp.replace(runs_last=False))
    drawn = Rewards(mdp.rewards, mdp.reward_std, 0, 0, mdp.reward_logits)
    policy_only = planned and integrate
    score = rewards_score(prior.rewards, drawn, integrate, shift_free=policy_only)
    assert mdp.log_transitions is not None
    if not isinstance(prior.transitions, Dirichlet):
        return score + _by_log_density(prior.transitions, mdp.log_transitions)
    if mdp.states == 1 or (policy_only and mdp.horizon == 1):
        return score
    # Nothing follows the last stage.
    stages = slice(-1 if policy_only and prior.sizes.stage_dependent else None)
    return score + dirichlet_score(prior.transitions.posterior[stages], mdp.log_transitions[stages], integrate)


def rewards_score(
    belief: Normal | NormalGamma | Beta, drawn: Rewards, integrate: bool, shift_free: bool = False
) -> Array:
    """Of mean rewards. They are `shift_free` if adding one number to all of a stage's would change nothing."""
    if isinstance(belief, Beta):
        assert drawn.logits is not None
        log_p = jax.nn.log_sigmoid(jnp.stack([drawn.logits, -drawn.logits], -2))
        return dirichlet_score(jnp.stack(belief.posterior, -2), log_p, integrate)
    if isinstance(belief, MaybeNoisy):  # whether a pair is drawn as noisy depends on no parameter
        belief = belief.given(drawn.noise_std > 0)
    if isinstance(belief, Normal):
        (mean, std), of_noise = belief.posterior, jnp.float32(0)
    else:
        mean, strength, shape, rate = belief.posterior
        std, of_noise = drawn.noise_std / jnp.sqrt(strength), _precision_score(shape, rate, drawn.noise_std)
    return of_noise + normal_score(mean, std, (drawn.means - mean) * _inverse(std), shift_free)


def normal_score(mean: Array | float, std: Array, z: Array, shift_free: bool = False) -> Array:
    """Of the draws mean + std z. A point mass has no score."""
    z, inverse = settle(stop_gradient(z)), settle(_inverse(std))
    square = z * z
    if shift_free:
        # A shift moves z along 1 / std, and z's component in that direction is independent of the rest.
        least = _over_pairs(jnp.minimum, stop_gradient(std))
        along = least * inverse  # all 0 if a known reward pins the others
        length = _inverse(_over_pairs(jnp.add, along * along))
        z -= along * length * _over_pairs(jnp.add, along * z)
        square = z * z + along * along * length
    return (mean * (z * inverse) + std * ((square - 1) * inverse)).sum()


def dirichlet_score(alpha: Array, log_p: Array, integrate: bool) -> Array:
    """Of rows along the axis before the runs. An entry whose alpha is 0 is outside the support, and has no score."""

    def by_entry(a: Array, log_p: Array) -> Array:
        if integrate:  # below any small bound, log p is the bound less an exponential draw of rate a
            log_p = jnp.where(log_p < UNDERFLOW, UNDERFLOW - 1 / a, log_p)
        return log_p - digamma(a)

    a = settle(stop_gradient(alpha))
    by_row = elementwise(digamma, fold(jnp.add, a, -2))[..., None, :]
    return (alpha * jnp.where(a > 0, elementwise(by_entry, a, log_p) + by_row, 0)).sum()


def noise_score(truth: MDP, steps: Trajectory) -> Array:
    """Of the rewards that the true MDP paid, by their deviation: one entry for each pair and run."""
    pairs = steps.pair_index(truth.sizes)
    by_move = truth.move_rewards
    means = take(truth.rewards, pairs) if by_move is None else take(by_move, (*pairs, steps.next_states))
    inverse = _inverse(take(truth.reward_std, pairs))
    empty = jnp.zeros(truth.sizes.pairs + steps.rewards.shape[1:], jnp.float32)
    return add_at(empty, pairs, (((steps.rewards - means) * inverse) ** 2 - 1) * inverse)


def digamma(x: Array) -> Array:
    """ψ(x) for x > 0, from ψ(x + 3) and its series in x + 2.5. XLA's own costs more than a whole gamma draw."""
    t = 1 / (x + 2.5) ** 2
    series = t * (1 / 24 + t * (-7 / 960 + t * (31 / 8064 - t * 127 / 30720)))
    return jnp.log(x + 2.5) + series - (2 * x + 3) / ((x + 1) * (x + 2)) - 1 / x


def _precision_score(shape: Array, rate: Array, noise_std: Array | float) -> Array:
    """Of the Gamma(shape, rate) precision that gave this deviation."""
    a, b = stop_gradient((shape, rate))
    # The sampler caps the deviation. Beyond the cap, the log precision is its mean given only that.
    log_precision = -2 * jnp.log(noise_std) - jnp.where(noise_std > 0.9999 * LARGEST, 1 / a, 0)
    return (shape * (jnp.log(b) - digamma(a) + log_precision) + rate * (a / b - 1 / noise_std**2)).sum()


def _by_log_density(belief: Any, drawn: Any) -> Array:
    return map_runs(type(belief).log_density, belief, drawn).sum()


def _inverse(x: Array) -> Array:
    """1 / x as a constant, and 0 at 0."""
    x = stop_gradient(x)
    return jnp.where(x > 0, 1 / x, 0)


def _over_pairs(op: Any, x: Array) -> Array:
    """Reduce over states and actions, keeping those axes."""
    return settle(fold(op, settle(x).reshape(*x.shape[:-3], -1, x.shape[-1]), -2))[..., None, None, :]
