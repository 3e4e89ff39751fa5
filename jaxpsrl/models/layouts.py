"""Which axis of a user's array is which."""

import logging
from typing import Any

import jax
import numpy as np

from jaxpsrl import _checks
from jaxpsrl.models import forms

LAYOUTS = "state_first", "action_first"
_ACTION_FIRST = 'pass layout="action_first"'
_SAY_WHICH = "Pass rewards[None] if they are by next state, or rewards[..., None] if they are by stage."


def actions_second(table: Any) -> Any:
    """From (..., A, S, S') to (..., S, A, S')."""
    return table.swapaxes(-2, -3) if table.ndim >= 3 else table


def require_square(shape: tuple[int, ...], action_first: bool) -> None:
    if len(shape) in (3, 4) and shape[-3] == shape[-1] and 0 not in shape:
        return
    if action_first:
        given = (*shape[:-3], *shape[-3:-1][::-1], *shape[-1:])
        raise ValueError(f"transitions has shape {given}, but must be laid out (A, S, S') or (H, A, S, S').")
    hint = f" If it is (A, S, S'), {_ACTION_FIRST}." if len(shape) > 2 and shape[-2] == shape[-1] else ""
    raise ValueError(f"transitions has shape {shape}, but must be laid out (S, A, S') or (H, S, A, S').{hint}")


def reward_array(rewards: Any) -> Any:
    """With -inf for what is masked."""
    if any(np.ma.isMaskedArray(part) for part in jax.tree.leaves(rewards)):
        rewards = jax.tree.map(lambda x: np.ma.filled(np.ma.asarray(x, float), -np.inf), rewards)
    return _checks.real_array("rewards", rewards)


def like_transitions(r: Any, shape: tuple[int, ...], horizon: int | None) -> Any:
    """Rewards with the shape of a whole table of transitions are by next state, whatever the horizon is."""
    if r.shape != shape or len(shape) != 3:
        return r
    if shape == (horizon, *shape[:2]) and shape[0] > 1:
        logging.getLogger("jaxpsrl").warning("rewards has shape %s, and is read as (S, A, S'). %s", shape, _SAY_WHICH)
    return r[None]


def from_action_first(r: Any, shape: tuple[int, ...], horizon: int | None) -> Any:
    """Only rewards by next state have the action first."""
    states, actions = shape[-3:-1]
    if r.shape == (states,):
        return r[:, None].repeat(actions, 1)
    if r.ndim == 3 and len(shape) == 3 and r.shape == (actions, states, states):
        _require_one_reading(r.shape, (horizon, states, actions))
        return actions_second(r)[None]
    return actions_second(r) if r.ndim == 4 and r.shape[-1] > 1 else r


def for_lists(r: Any, successors: np.ndarray, horizon: int | None) -> Any:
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


def with_every_axis(r: Any, shape: tuple[int, ...], horizon: int) -> Any:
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
        raise ValueError(f"rewards has shape {by_move}, which could be by next state or by stage. {_SAY_WHICH}")
