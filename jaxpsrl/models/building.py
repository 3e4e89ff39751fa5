"""Making an MDP from a user's arrays."""

from collections.abc import Hashable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._axes import nearest
from jaxpsrl.models import forms
from jaxpsrl.models.lists import Lists
from jaxpsrl.models.mdp import MDP
from jaxpsrl.models.setting import Setting, checked_mask, checked_names, initial_distribution
from jaxpsrl.models.sizes import Sizes

_ACTION_FIRST = 'pass layout="action_first"'


def make_mdp(
    transitions: Any,
    rewards: Any,
    horizon: int | None = None,
    initial: Any = None,
    reward_std: Any = 0.0,
    reward_range: tuple[float, float] | None = None,
    bernoulli: bool = False,
    *,
    allowed: Any = None,
    discount: float = 1.0,
    terminal_rewards: Any = None,
    layout: str = "state_first",
    state_names: Iterable[Hashable] | None = None,
    action_names: Iterable[Hashable] | None = None,
) -> MDP:
    """Check a model and return it as an `MDP`. An invalid model raises ValueError.

    Args:
        transitions: (S, A, S'), or (H, S, A, S') for stage-dependent dynamics. Rows sum to 1 within 1e-5, and
            are scaled to sum to exactly 1. SciPy's sparse matrices give a sparse MDP: a list of one (S, S') for each
            action, or a single (S * A, S').
        rewards: mean rewards, (S, A) or (S, A, S'), which may lead with the stage. That of a move with probability 0
            is ignored. One that is -inf or masked forbids its pair.
        horizon: steps in an episode. Stage-dependent transitions imply it.
        initial: the first state, or a distribution over states. By default it is state 0.
        reward_std: the deviation of Normal reward noise; a scalar or an array that broadcasts over pairs.
        reward_range: the least and greatest mean reward that an agent should expect. It defaults to the least and
            greatest that can be paid, and to (0, 1) for Bernoulli rewards.
        bernoulli: pay 0 or 1, with the given means.
        allowed: (S, A) or (H, S, A) booleans. The row and the reward of a pair that is not allowed are ignored.
        discount, terminal_rewards: an episode is worth Σ discount^h r_h + discount^H terminal_rewards[s_H].
        layout: "action_first" for (A, S, S'), as pymdptoolbox has it. Rewards are then (S, A), (A, S, S') or (S,).
        state_names, action_names: what policies, tables, plots and errors call them. `initial` then takes a name.
    """
    if layout not in forms.LAYOUTS:
        raise ValueError(f"layout must be one of {forms.LAYOUTS}, not {layout!r}.")
    successors = None
    if forms.is_sparse(transitions):
        successors, p = forms.lists_of(forms.by_pair("transitions", transitions))
        action_first = layout == "action_first" or not hasattr(transitions, "tocsr")
    else:
        action_first = layout == "action_first"
        if not action_first:
            transitions, rewards = forms.evened(transitions, rewards)
        p = _checks.real_array("transitions", transitions)
        p = forms.actions_second(p) if action_first else p
        _require_square(p.shape, action_first)

    if not forms.is_sparse(rewards):
        rewards = _reward_array(rewards)
        rewards = _from_action_first(rewards, p.shape, horizon) if action_first else rewards
    elif successors is None:
        rewards = forms.listed_rewards(rewards, np.broadcast_to(np.arange(p.shape[-1]), p.shape[-3:]))
    if successors is not None:
        rewards = _for_lists(rewards, successors, horizon)
        has_row = (p != 0).any(-1)
        allowed = has_row if allowed is None else allowed
    return _assemble(
        p,
        successors,
        rewards,
        horizon,
        initial=initial,
        reward_std=reward_std,
        reward_range=reward_range,
        bernoulli=bernoulli,
        allowed=allowed,
        discount=discount,
        terminal_rewards=terminal_rewards,
        state_names=state_names,
        action_names=action_names,
    )


def from_successors(
    successors: Any, probabilities: Any, rewards: Any, horizon: int | None = None, **options: Any
) -> MDP:
    """A sparse MDP, which holds K next states for each pair and is never made dense.

    Args:
        successors, probabilities: (S, A, K), or (H, S, A, K) for stage-dependent dynamics. A next state may repeat.
            Fill up a shorter list with probability 0.
        rewards: mean rewards, (S, A) or (S, A, K), which may lead with the stage. Each outcome pays its own.
        options: as for `make_mdp`, from `initial` on, but for `layout`.
    """
    if unknown := options.keys() - (known := _assemble.__kwdefaults__ or {}):
        raise TypeError(f"There is no option {min(unknown)!r}. The nearest is {nearest(min(unknown), list(known))!r}.")
    p = _checks.real_array("probabilities", probabilities)
    is_whole = getattr(successors, "dtype", np.dtype(float)).kind in "iu" and not np.ma.isMaskedArray(successors)
    after = successors if is_whole else _checks.real_array("successors", successors)
    if after.shape != p.shape or p.ndim not in (3, 4) or 0 in p.shape:
        raise ValueError(
            f"successors and probabilities have shapes {after.shape} and {p.shape}, but must both be laid out "
            "(S, A, K) or (H, S, A, K)."
        )
    return _assemble(
        p, after if _checks.is_traced(after) else np.asarray(after), _reward_array(rewards), horizon, **options
    )


def _assemble(
    p: Any,
    successors: Any,
    r: Any,
    horizon: int | None,
    *,
    initial: Any = None,
    reward_std: Any = 0.0,
    reward_range: tuple[float, float] | None = None,
    bernoulli: bool = False,
    allowed: Any = None,
    discount: float = 1.0,
    terminal_rewards: Any = None,
    state_names: Iterable[Hashable] | None = None,
    action_names: Iterable[Hashable] | None = None,
) -> MDP:
    """The columns of `p` are the `successors`, or else all states."""
    states, actions = p.shape[-3:-1]
    horizon = _checks.integer("horizon", len(p) if horizon is None and p.ndim == 4 else horizon)
    if p.ndim == 4 and len(p) != horizon:
        raise ValueError(f"transitions has {len(p)} stages, but horizon is {horizon}.")
    setting = Setting(
        state_names=checked_names("state_names", state_names, states),
        action_names=checked_names("action_names", action_names, actions),
    )
    r = _with_every_axis(r, p.shape, horizon)
    mask = _mask(allowed, p, r, Sizes(states, actions, horizon), setting)
    sizes = Sizes(states, actions, horizon, p.ndim == 4 or len(r) > 1 or (mask is not None and mask.ndim == 3))
    numpy = jnp if _checks.is_traced((p, r, mask)) else np
    axes = setting.axes(sizes.stage_dependent)

    p, successors = _checked_rows(p, successors, mask, setting)
    r = numpy.broadcast_to(r if sizes.stage_dependent else r[0], (*sizes.pairs, r.shape[-1]))
    by_move = r.shape[-1] > 1
    r = _possible_rewards(p, r) if by_move else r[..., 0]
    reward_axes = (*axes, _column_axis(successors, setting)) if by_move else axes
    if mask is not None:
        r = _without_forbidden(r, mask[..., None] if by_move else mask)
    least, most = (0, 1) if bernoulli else (-_checks.LARGEST, _checks.LARGEST)
    r = _checks.bounded("Bernoulli rewards" if bernoulli else "rewards", r, least, most, reward_axes)

    if reward_range is None:
        reward_range = (0, 1) if bernoulli else (r.min(), r.max())
    means, by_move = _pair_rewards(p, r) if by_move else (r, False)
    probabilities = jnp.array(p, jnp.float32)
    return MDP(
        transitions=probabilities if successors is None else Lists(probabilities, jnp.array(successors, jnp.int32)),
        rewards=jnp.array(means, jnp.float32),
        initial=initial_distribution(initial, states, setting),
        reward_std=_checked_noise(reward_std, bernoulli, mask, sizes, axes),
        reward_range=_reward_range(reward_range, r, reward_axes),
        sizes=sizes,
        bernoulli=bool(bernoulli),
        move_rewards=jnp.array(r, jnp.float32) if by_move else None,
        reward_residuals=_residuals(means),
        setting=setting.changed(sizes, allowed=mask, discount=discount, terminal_rewards=terminal_rewards),
    )


def _require_square(shape: tuple[int, ...], action_first: bool) -> None:
    if len(shape) in (3, 4) and shape[-3] == shape[-1] and 0 not in shape:
        return
    if action_first:
        given = (*shape[:-3], *shape[-3:-1][::-1], *shape[-1:])
        raise ValueError(f"transitions has shape {given}, but must be laid out (A, S, S') or (H, A, S, S').")
    hint = f" If it is (A, S, S'), {_ACTION_FIRST}." if len(shape) > 2 and shape[-2] == shape[-1] else ""
    raise ValueError(f"transitions has shape {shape}, but must be laid out (S, A, S') or (H, S, A, S').{hint}")


def _reward_array(rewards: Any) -> Any:
    """With -inf for what is masked."""
    if any(np.ma.isMaskedArray(part) for part in jax.tree.leaves(rewards)):
        rewards = jax.tree.map(lambda x: np.ma.filled(np.ma.asarray(x, float), -np.inf), rewards)
    return _checks.real_array("rewards", rewards)


def _from_action_first(r: Any, shape: tuple[int, ...], horizon: int | None) -> Any:
    """Only rewards by next state have the action first."""
    states, actions = shape[-3:-1]
    if r.shape == (states,):
        return r[:, None].repeat(actions, 1)
    if r.ndim == 3 and len(shape) == 3 and r.shape == (actions, states, states):
        _require_one_reading(r.shape, (horizon, states, actions))
        return forms.actions_second(r)[None]
    return forms.actions_second(r) if r.ndim == 4 and r.shape[-1] > 1 else r


def _for_lists(r: Any, successors: np.ndarray, horizon: int | None) -> Any:
    """The user does not know the columns of sparse matrices, so three axes are the stage's or the next state's."""
    states, actions, _ = successors.shape
    if not forms.is_sparse(r) and r.ndim == 3:
        if r.shape == (states, actions, states):
            _require_one_reading(r.shape, (horizon, states, actions))
        else:
            r = r[..., None]
    if not forms.is_sparse(r) and r.ndim == 4 and r.shape[-1] not in (1, states):
        raise ValueError(f"rewards has shape {r.shape}, but its last axis must be the {states} next states.")
    return forms.listed_rewards(r, successors)


def _with_every_axis(r: Any, shape: tuple[int, ...], horizon: int) -> Any:
    """The rewards as (H or 1, S, A, columns or 1)."""
    pairs, moves = shape[-3:-1], shape[-3:]
    if r.shape == pairs:
        return r[None, ..., None]
    if r.shape == moves and len(shape) == 3:
        _require_one_reading(moves, (horizon, *pairs))
        return r[None]
    if r.shape == (horizon, *pairs):
        return r[..., None]
    if r.ndim == 4 and r.shape[1:3] == pairs and _checks.broadcasts(r.shape, (horizon, *moves)):
        return r
    hint = f" If transitions are laid out (A, S, S'), {_ACTION_FIRST}." if r.shape == pairs[::-1] else ""
    raise ValueError(
        f"rewards has shape {r.shape}, but must have shape {pairs} or {shape}, or {(horizon, *pairs)} by stage.{hint}"
    )


def _require_one_reading(by_move: tuple[int, ...], by_stage: tuple[Any, ...]) -> None:
    if by_move == by_stage and by_move[0] > 1:
        raise ValueError(
            f"rewards has shape {by_move}, which could be by next state or by stage. Pass rewards[None] if they are "
            "by next state, or rewards[..., None] if they are by stage."
        )


def _mask(allowed: Any, p: Any, r: Any, sizes: Sizes, setting: Setting) -> Any:
    """The pairs that neither `allowed` nor a reward of -inf forbids, or None if that is all of them."""
    mask = None if allowed is None else checked_mask(allowed, sizes, setting)
    if not _checks.is_traced((p, r)) and (never := np.isneginf(r)).any():
        offered = ~(never.all(-1) | (never & (p > 0)).any(-1))
        mask = checked_mask(
            (offered if len(offered) > 1 else offered[0]) & (True if mask is None else mask), sizes, setting
        )
    if mask is None or _checks.is_traced(mask):
        return mask
    if mask.ndim == 3 and (mask == mask[0]).all():
        mask = mask[0]
    return None if mask.all() else mask


def _checked_rows(p: Any, successors: Any, mask: Any, setting: Setting) -> tuple[Any, Any]:
    """Normalised. A pair that is never allowed stays in its state, and so does a column of probability 0."""
    numpy = jnp if _checks.is_traced((p, successors, mask)) else np
    (states, _, columns), axes = p.shape[-3:], (*setting.axes(p.ndim == 4), _column_axis(successors, setting))
    own_state = np.arange(states, dtype=np.int32)[:, None, None]
    if mask is not None:
        used = (mask.any(0) if mask.ndim == p.ndim == 3 else mask)[..., None]
        p = numpy.where(used, p, np.arange(columns) == (own_state if successors is None else 0))
        successors = None if successors is None else numpy.where(used, successors, own_state)
    if successors is None:
        hint = " (the last axis is the next state; for a pair that has no row, pass allowed=)"
        return _checks.distributions("transitions", p, axes, hint), None
    p = _checks.distributions("probabilities", p, axes)
    successors = numpy.where(p > 0, successors, own_state)
    rule = f"a state from 0 to {states - 1}"
    _checks.require("successors", successors, lambda x: (x >= 0) & (x < states) & (x == np.floor(x)), rule, axes)
    return p, successors


def _column_axis(successors: Any, setting: Setting) -> str:
    return setting.move_axes(False)[-1] if successors is None else "outcome"


def _possible_rewards(p: Any, r: Any) -> Any:
    """An impossible move gets the reward of its pair's likeliest one, so that it counts for nothing."""
    numpy = jnp if _checks.is_traced((p, r)) else np
    likeliest = numpy.broadcast_to(p.argmax(-1)[..., None], (*r.shape[:-1], 1))
    return numpy.where(p > 0, r, numpy.take_along_axis(r, likeliest, -1))


def _without_forbidden(r: Any, mask: Any) -> Any:
    """A forbidden pair gets the least reward of the others, so that it sets no range."""
    numpy = jnp if _checks.is_traced((r, mask)) else np
    return numpy.where(mask, r, numpy.where(mask & (abs(r) <= _checks.LARGEST), r, _checks.LARGEST).min())


def _pair_rewards(p: Any, r: Any) -> tuple[Any, bool]:
    """Each pair's mean reward, and whether any pair's moves pay differently."""
    if _checks.is_traced((p, r)) or (r != r[..., :1]).any():
        return (p * r).sum(-1), True
    return r[..., 0], False


def _checked_noise(reward_std: Any, bernoulli: bool, mask: Any, sizes: Sizes, axes: tuple[str, ...]) -> Array:
    std = _checks.real_array("reward_std", reward_std)
    if mask is not None and _checks.broadcasts(std.shape, sizes.pairs):
        std = (jnp if _checks.is_traced((std, mask)) else np).where(mask, std, 0)
    std = _checks.bounded("reward_std", std, least=0, axes=axes)
    if bernoulli:
        _checks.require("reward_std", std, lambda x: x == 0, "0 with bernoulli=True", axes)
    return jnp.broadcast_to(_checks.broadcastable("reward_std", std, sizes.pairs, axes), sizes.pairs)


def _residuals(means: Any) -> Array | None:
    """Rewards within their own range of 0 lose nothing that planning could have kept."""
    if _checks.is_traced(means) or not 0 < np.ptp(means) < abs(means).min():
        return None
    return jnp.array(means - means.astype(np.float32), jnp.float32)


def _reward_range(reward_range: Any, rewards: Any, axes: tuple[str, ...]) -> Array:
    limits = _checks.bounded("reward_range", reward_range)
    if limits.shape != (2,):
        raise ValueError(f"reward_range must be a pair (least, greatest), not {reward_range!r}.")
    if not _checks.is_traced(limits):
        least, most = limits.astype(np.float32)
        rule = f"inside reward_range, from {least:g} to {most:g}"
        _checks.require("rewards", rewards.astype(np.float32), lambda x: (least <= x) & (x <= most), rule, axes)
    return jnp.array(limits, jnp.float32)
