"""Making an MDP from a user's arrays."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from jaxpsrl import _checks
from jaxpsrl._axes import nearest
from jaxpsrl.models import forms, layouts
from jaxpsrl.models.assembly import assemble
from jaxpsrl.models.mdp import MDP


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
    if layout not in layouts.LAYOUTS:
        raise ValueError(f"layout must be one of {layouts.LAYOUTS}, not {layout!r}.")
    successors = None
    if forms.is_sparse(transitions):
        successors, p = forms.lists_of(forms.by_pair("transitions", transitions))
        action_first = layout == "action_first" or not hasattr(transitions, "tocsr")
    else:
        action_first = layout == "action_first"
        if not action_first:
            transitions, rewards = forms.evened(transitions, rewards)
        p = _checks.real_array("transitions", transitions)
        p = layouts.actions_second(p) if action_first else p
        layouts.require_square(p.shape, action_first)

    if not forms.is_sparse(rewards):
        rewards = layouts.reward_array(rewards)
        if action_first:
            rewards = layouts.from_action_first(rewards, p.shape, horizon)
        elif successors is None:
            rewards = layouts.like_transitions(rewards, p.shape, horizon)
    elif successors is None:
        rewards = forms.listed_rewards(rewards, np.broadcast_to(np.arange(p.shape[-1]), p.shape[-3:]))
    if successors is not None:
        rewards = layouts.for_lists(rewards, successors, horizon)
        has_row = (p != 0).any(-1)
        allowed = has_row if allowed is None else allowed
    return assemble(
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
    if unknown := options.keys() - (known := assemble.__kwdefaults__ or {}):
        raise TypeError(f"There is no option {min(unknown)!r}. The nearest is {nearest(min(unknown), list(known))!r}.")
    p = _checks.real_array("probabilities", probabilities)
    is_whole = getattr(successors, "dtype", np.dtype(float)).kind in "iu" and not np.ma.isMaskedArray(successors)
    after = successors if is_whole else _checks.real_array("successors", successors)
    if after.shape != p.shape or p.ndim not in (3, 4) or 0 in p.shape:
        raise ValueError(
            f"successors and probabilities have shapes {after.shape} and {p.shape}, but must both be laid out "
            "(S, A, K) or (H, S, A, K)."
        )
    return assemble(
        p, after if _checks.is_traced(after) else np.asarray(after), layouts.reward_array(rewards), horizon, **options
    )
