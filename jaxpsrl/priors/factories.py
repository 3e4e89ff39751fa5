"""The named priors. Hyperparameters are scalars or arrays that broadcast; they may be traced by JAX."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._checks import LARGEST, SMALLEST
from jaxpsrl._precision import Sum
from jaxpsrl.models import Described
from jaxpsrl.priors import sticks
from jaxpsrl.priors.beta import Beta
from jaxpsrl.priors.conjugate import Conjugate
from jaxpsrl.priors.dirichlet import Dirichlet
from jaxpsrl.priors.listed import KnownSupport, OpenSupport
from jaxpsrl.priors.normal import Normal
from jaxpsrl.priors.normal_gamma import NormalGamma
from jaxpsrl.priors.outline import Outline, possible_moves
from jaxpsrl.priors.parts import RewardModel, TransitionModel
from jaxpsrl.priors.sparse import SparseDirichlet
from jaxpsrl.priors.tally import Tally
from jaxpsrl.priors.unsized import Unsized

MOST_WHOLE_MOVES = 2**21  # a larger prior holds only the moves that it has seen
_LEAST = {"mean": -LARGEST, "decay": -LARGEST, "std": 0, "noise_std": 0}
_LEAST |= dict.fromkeys(["strength", "shape", "rate", "alpha", "beta"], SMALLEST)


def dirichlet_normal(
    states: Any = None,
    actions: Any = None,
    horizon: int | None = None,
    *,
    concentration: Any = None,
    mean: Any = 0.0,
    std: Any = 1.0,
    noise_std: Any = 1.0,
    initial: Any = None,
    stage_dependent: bool | None = None,
    like: Described | None = None,
    known_support: bool = False,
    allowed: Any = None,
    discount: float | None = None,
    terminal_rewards: Any = None,
) -> Conjugate:
    """Dirichlet transitions and Normal mean rewards, seen through Normal noise of known size.

    Args:
        states, actions, horizon: the first two are counts or lists of names. Without all three or `like`, it can only
            be an agent's belief, and takes them from the problem.
        concentration: the Dirichlet parameter of each next state. By default a row's add up to 1. A 0 rules a move out.
        mean, std: the prior of each mean reward. With std=0 the rewards are known.
        noise_std: the deviation of a reward about its mean. With 0, one visit reveals the mean.
        initial: the first state, or a distribution over states.
        stage_dependent: give every stage its own transitions and rewards.
        like: an MDP from which to take the sizes, names, start, allowed actions, discount and terminal rewards.
        known_support: allow only the moves that are possible in `like`, and hold only those.
        allowed, discount, terminal_rewards: as for `make_mdp`. An agent goes by those of its problem.
    """
    return _conjugate(dirichlet_normal, _normal, **locals())


def sparse_dirichlet_normal(
    states: Any = None,
    actions: Any = None,
    horizon: int | None = None,
    *,
    concentration: Any = 0.2,
    decay: Any = 2.0,
    mean: Any = 0.0,
    std: Any = 1.0,
    noise_std: Any = 1.0,
    initial: Any = None,
    stage_dependent: bool | None = None,
    like: Described | None = None,
    allowed: Any = None,
    discount: float | None = None,
    terminal_rewards: Any = None,
) -> Conjugate:
    """As `dirichlet_normal`, but each pair leads to only a few states: the sparse Dirichlet-multinomial prior.

    Their number is c with probability proportional to c^-decay, and any c states are as likely as any others. Each has
    the Dirichlet parameter `concentration`. Both hyperparameters broadcast over pairs.
    """
    return _conjugate(sparse_dirichlet_normal, _normal, **locals())


def dirichlet_normal_gamma(
    states: Any = None,
    actions: Any = None,
    horizon: int | None = None,
    *,
    concentration: Any = None,
    mean: Any = 0.0,
    strength: Any = 1.0,
    shape: Any = 1.0,
    rate: Any = 1.0,
    initial: Any = None,
    stage_dependent: bool | None = None,
    like: Described | None = None,
    known_support: bool = False,
    allowed: Any = None,
    discount: float | None = None,
    terminal_rewards: Any = None,
) -> Conjugate:
    """As `dirichlet_normal`, but the noise is unknown too.

    Its precision τ is Gamma(shape, rate), and the mean reward is N(mean, 1 / (strength τ)).
    """
    return _conjugate(dirichlet_normal_gamma, _normal_gamma, **locals())


def dirichlet_beta(
    states: Any = None,
    actions: Any = None,
    horizon: int | None = None,
    *,
    concentration: Any = None,
    alpha: Any = 1.0,
    beta: Any = 1.0,
    initial: Any = None,
    stage_dependent: bool | None = None,
    like: Described | None = None,
    known_support: bool = False,
    allowed: Any = None,
    discount: float | None = None,
    terminal_rewards: Any = None,
) -> Conjugate:
    """As `dirichlet_normal`, but rewards are 0 or 1, with Beta(alpha, beta) means."""
    return _conjugate(dirichlet_beta, _beta, **locals())


def beta_bernoulli(arms: Any = None, alpha: Any = 1.0, beta: Any = 1.0) -> Conjugate:
    """A bandit whose arms pay 0 or 1, with Beta(alpha, beta) means. `arms` is a count, a list of names, or None."""
    is_count = arms is not None and np.ndim(arms) == 0
    return dirichlet_beta(1, _checks.integer("arms", arms) if is_count else arms, 1, alpha=alpha, beta=beta)


def _conjugate(
    family: Callable[..., Conjugate],
    rewards_of: Callable[..., RewardModel],
    concentration: Any,
    known_support: bool = False,
    **arguments: Any,
) -> Any:
    given = {name: arguments.pop(name) for name in _LEAST if name in arguments}
    if arguments["like"] is None and any(arguments[name] is None for name in ("states", "actions", "horizon")):
        return _unsized(family, given, concentration, known_support, arguments)
    outline = Outline.of(**arguments)
    sizes, axes = outline.sizes, outline.setting.axes(outline.sizes.stage_dependent)
    checked = {name: _checks.bounded(name, value, _LEAST[name], axes=axes) for name, value in given.items()}
    parameters = {name: outline.per_pair(name, array) for name, array in checked.items()}
    if rewards_of is _normal:
        _require_visible_gaps(checked["mean"], checked["std"], outline)
    transitions: TransitionModel
    if "decay" in parameters:
        alpha = outline.per_pair("concentration", _checks.concentration("concentration", concentration, axes))
        transitions = SparseDirichlet(alpha[..., None], parameters.pop("decay")[..., None], _no_moves(outline))
    elif known_support:
        transitions = _on_support(outline, concentration, arguments["like"])
    else:
        transitions = _on_all_states(outline, concentration)
    return Conjugate(transitions, rewards_of(sizes.pairs, **parameters), outline.initial, sizes, outline.setting)


def _unsized(
    family: Callable[..., Conjugate],
    given: dict[str, Any],
    concentration: Any,
    known_support: bool,
    rest: dict[str, Any],
) -> Unsized:
    of_problem = [name for name in ("initial", "allowed", "discount", "terminal_rewards") if rest[name] is not None]
    if known_support or of_problem:
        name = "known_support=True needs like=mdp" if known_support else f"{of_problem[0]} needs sizes"
        raise ValueError(f"{name}. A prior without states, actions and horizon takes all that from an agent's problem.")
    arrays = {name: _checks.bounded(name, value, _LEAST[name]) for name, value in given.items()}
    fixed = {name: tuple(x) if np.ndim(x) else x for name, x in rest.items() if x is not None}
    if concentration is not None:
        alpha = _checks.dirichlet_rows("concentration", concentration)
        # Only a plain number can choose short lists.
        is_number = alpha.ndim == 0 and not _checks.is_traced(alpha)
        (fixed if is_number else arrays)["concentration"] = float(alpha) if is_number else alpha
    return Unsized(family, {name: jnp.array(x, jnp.float32) for name, x in arrays.items()}, tuple(fixed.items()))


def _normal(pairs: tuple[int, ...], mean: Array, std: Array, noise_std: Array) -> Normal:
    return Normal(mean, std, noise_std, Tally.empty(pairs))


def _normal_gamma(pairs: tuple[int, ...], mean: Array, strength: Array, shape: Array, rate: Array) -> NormalGamma:
    return NormalGamma(mean, strength, shape, rate, Tally.empty(pairs), Sum.zeros(pairs))


def _beta(pairs: tuple[int, ...], alpha: Array, beta: Array) -> Beta:
    none = jnp.zeros(pairs, jnp.int32)
    return Beta(alpha, beta, none, none)


def _require_visible_gaps(mean: Any, std: Any, outline: Outline) -> None:
    if not _checks.is_traced((mean, std)) and (width := np.ptp(mean)) > 0:
        means = np.broadcast_to(np.asarray(mean, float), outline.sizes.pairs).reshape(1, -1, outline.sizes.actions)
        _checks.keeps_gaps("The prior's means", means, np.array([max(width, np.max(std))]))


def _on_all_states(outline: Outline, concentration: Any) -> TransitionModel:
    sizes = outline.sizes
    alpha = _checked_concentration(1 / sizes.states if concentration is None else concentration, outline)
    may_list = math.prod(sizes.moves) > MOST_WHOLE_MOVES and alpha.ndim == 0 and not _checks.is_traced(alpha)
    if may_list and sticks.needed(float(alpha) * sizes.states, 1, sizes.horizon) <= sizes.states // 8:
        return OpenSupport.empty(sizes.pairs, float(alpha))
    return Dirichlet(jnp.array(alpha, jnp.float32), _no_moves(outline))


def _on_support(outline: Outline, concentration: Any, like: Any) -> KnownSupport:
    successors, possible = possible_moves(like, outline.sizes)
    if concentration is None:
        alpha = 1 / possible.sum(-1, keepdims=True, dtype=jnp.float32)
    else:
        alpha = jnp.array(_checked_concentration(concentration, outline), jnp.float32)
    if alpha.shape[-1:] not in ((), (1,)):
        alpha = jnp.take_along_axis(alpha.reshape((1,) * (successors.ndim - alpha.ndim) + alpha.shape), successors, -1)
        axes = outline.setting.move_axes(outline.sizes.stage_dependent)
        _checks.dirichlet_rows("concentration on the possible moves", jnp.where(possible, alpha, 0), axes)
    return KnownSupport(successors, jnp.zeros_like(successors), possible, alpha, jnp.int32(0))


def _checked_concentration(concentration: Any, outline: Outline) -> Any:
    axes = outline.setting.move_axes(outline.sizes.stage_dependent)
    alpha = _checks.dirichlet_rows("concentration", concentration, axes)
    _checks.broadcastable("concentration", alpha, outline.sizes.moves, axes)
    return alpha


def _no_moves(outline: Outline) -> Array:
    sizes, remedy = outline.sizes, "Use fewer states, known_support=True, or the default concentration."
    _checks.fits_in_memory(f"A prior with {sizes}", 4 * math.prod(sizes.moves), remedy)
    return jnp.zeros(sizes.moves, jnp.int32)
