"""Making an MDP from a user's arrays, and a batch from MDPs."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpsrl import _checks
from jaxpsrl.models.mdp import MDP, Sizes


def make_mdp(
    transitions: ArrayLike | list[Any],
    rewards: ArrayLike | list[Any],
    horizon: int | None = None,
    initial: ArrayLike | list[float] = 0,
    reward_std: ArrayLike | list[Any] = 0.0,
    reward_range: tuple[float, float] | None = None,
    bernoulli: bool = False,
) -> MDP:
    """Check a model and return it as an `MDP`. An invalid model raises ValueError.

    Args:
        transitions: (S, A, S'), or (H, S, A, S') for stage-dependent dynamics. Rows sum to 1 within 1e-5, and
            are scaled to sum to exactly 1.
        rewards: mean rewards, shaped like `transitions` or like it without its last axis. That of a move with
            probability 0 is ignored.
        horizon: steps in an episode. Stage-dependent transitions imply it.
        initial: the first state, or a distribution over states.
        reward_std: the deviation of Normal reward noise; a scalar or an array that broadcasts over pairs.
        reward_range: the least and greatest mean reward that an agent should expect. It defaults to the least and
            greatest that can be paid, and to (0, 1) for Bernoulli rewards.
        bernoulli: pay 0 or 1, with the given means.
    """
    p = _checks.real_array("transitions", transitions)
    sizes = _sizes_of(p.shape, horizon)
    p = _checks.distributions("transitions", p, sizes.move_axes, hint=" (the last axis is the next state)")

    r = _checks.real_array("rewards", rewards)
    if r.shape not in (sizes.pairs, sizes.moves):
        hint = f" If transitions are laid out (A, S, S'), {_TRANSPOSE}." if r.shape == sizes.pairs[::-1] else ""
        raise ValueError(f"rewards has shape {r.shape}, but must have shape {sizes.pairs} or {sizes.moves}.{hint}")
    by_move = r.shape == sizes.moves
    axes = sizes.move_axes if by_move else sizes.pair_axes
    if by_move:
        r = _possible_rewards(p, r)
    r = _checks.bounded("Bernoulli rewards", r, 0, 1, axes) if bernoulli else _checks.bounded("rewards", r, axes=axes)

    std = _checks.bounded("reward_std", reward_std, least=0, axes=sizes.pair_axes)
    if bernoulli:
        _checks.require("reward_std", std, lambda x: x == 0, "0 with bernoulli=True", sizes.pair_axes)
    std = _checks.broadcastable("reward_std", std, sizes.pairs, sizes.pair_axes)

    if reward_range is None:
        reward_range = (0, 1) if bernoulli else (r.min(), r.max())
    limits = _reward_range(reward_range, r, axes)
    means, by_move = _pair_rewards(p, r) if by_move else (r, False)
    return MDP(
        transitions=jnp.array(p, jnp.float32),
        rewards=jnp.array(means, jnp.float32),
        initial=initial_distribution(initial, sizes.states),
        reward_std=jnp.broadcast_to(std, sizes.pairs),
        reward_range=limits,
        sizes=sizes,
        bernoulli=bool(bernoulli),
        move_rewards=jnp.array(r, jnp.float32) if by_move else None,
        reward_residuals=_residuals(means),
    )


def stack(mdps: Iterable[MDP]) -> MDP:
    """A batch of MDPs of one shape: every array gains a leading axis, for `simulate` or `jax.vmap`."""
    members = list(mdps)
    if not members:
        raise ValueError("stack needs at least one MDP.")
    for i, mdp in enumerate(members):
        if not isinstance(mdp, MDP) or mdp.batch_shape:
            raise ValueError(f"stack takes single MDPs, and item {i} is not one.")
        if _kind(mdp) != _kind(members[0]):
            raise ValueError(f"stack needs MDPs of one kind, but 0 has {_kind(members[0])} and {i} has {_kind(mdp)}.")

    by_move = any(mdp.move_rewards is not None for mdp in members)
    offset = any(mdp.reward_residuals is not None for mdp in members)

    def alike(mdp: MDP) -> MDP:
        if by_move and mdp.move_rewards is None:
            mdp = dataclasses.replace(mdp, move_rewards=jnp.broadcast_to(mdp.rewards[..., None], mdp.sizes.moves))
        if offset and mdp.reward_residuals is None:
            mdp = dataclasses.replace(mdp, reward_residuals=jnp.zeros_like(mdp.rewards))
        return as_given(mdp)

    # jnp.stack compiles a program with one operand for each member, which takes minutes for thousands.
    join = jnp.stack if _checks.is_traced(members) else lambda leaves: jnp.asarray(np.stack(leaves))
    return jax.tree.map(lambda *leaves: join(leaves), *map(alike, members))


def as_given(mdp: MDP) -> MDP:
    """Without what marks it as a prior's."""
    return dataclasses.replace(mdp, log_transitions=None, reward_logits=None, tolerance=None)


def as_batch(mdps: Iterable[MDP] | MDP) -> MDP:
    """A batch with one leading axis, from a list, a single MDP or such a batch."""
    if not isinstance(mdps, MDP):
        return stack(mdps)
    return mdps if len(mdps.batch_shape) == 1 else stack([mdps])


def initial_distribution(initial: Any, states: int) -> Array:
    """A first state or a distribution over states, checked, as a distribution."""
    array = _checks.real_array("initial", initial)
    if array.ndim == 0:
        state = array if _checks.is_traced(array) else _checks.integer("initial", initial, 0, states - 1)
        return jnp.asarray(state == np.arange(states), jnp.float32)
    if array.shape != (states,):
        raise ValueError(f"initial has shape {array.shape}, but must be a state or {states} probabilities.")
    return jnp.array(_checks.distributions("initial", array, ("state",)), jnp.float32)


_TRANSPOSE = "pass np.transpose(transitions, (1, 0, 2))"


def _sizes_of(shape: tuple[int, ...], horizon: int | None) -> Sizes:
    if len(shape) not in (3, 4) or shape[-3] != shape[-1] or 0 in shape:
        hint = f" If it is (A, S, S'), {_TRANSPOSE}." if len(shape) == 3 and shape[1] == shape[2] else ""
        raise ValueError(f"transitions has shape {shape}, but must be laid out (S, A, S') or (H, S, A, S').{hint}")
    stage_dependent = len(shape) == 4
    horizon = _checks.integer("horizon", shape[0] if horizon is None and stage_dependent else horizon)
    if stage_dependent and shape[0] != horizon:
        raise ValueError(f"transitions has {shape[0]} stages, but horizon is {horizon}.")
    return Sizes(shape[-1], shape[-2], horizon, stage_dependent)


def _possible_rewards(p: Any, r: Any) -> Any:
    """An impossible move gets the reward of its pair's likeliest one, so that it counts for nothing."""
    numpy = jnp if _checks.is_traced((p, r)) else np
    return numpy.where(p > 0, r, numpy.take_along_axis(r, p.argmax(-1)[..., None], -1))


def _pair_rewards(p: Any, r: Any) -> tuple[Any, bool]:
    """Each pair's mean reward, and whether any pair's moves pay differently."""
    if _checks.is_traced((p, r)) or (r != r[..., :1]).any():
        return (p * r).sum(-1), True
    return r[..., 0], False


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


def _kind(mdp: MDP) -> str:
    dynamics = "stage-dependent" if mdp.sizes.stage_dependent else "stationary"
    return f"{mdp.sizes} ({dynamics}, {'Bernoulli' if mdp.bernoulli else 'Normal'} rewards)"
