"""Checking a model's values, and putting it together."""

from collections.abc import Hashable, Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl.models import layouts
from jaxpsrl.models.lists import Lists
from jaxpsrl.models.mdp import MDP
from jaxpsrl.models.setting import Setting, checked_mask, checked_names, initial_distribution
from jaxpsrl.models.sizes import Sizes


def assemble(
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
    r = layouts.with_every_axis(r, p.shape, horizon)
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
