"""Batches of MDPs."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpsrl import _checks
from jaxpsrl._record import Record
from jaxpsrl.models.lists import Lists
from jaxpsrl.models.mdp import MDP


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
        if _names(mdp) != _names(members[0]):
            raise ValueError(f"stack needs the same names of states and actions, in one order, but 0 and {i} differ.")

    # jnp.stack compiles a program with one operand for each member, which takes minutes for thousands.
    numpy = jnp if _checks.is_traced(members) else np
    members = _in_one_form([as_given(mdp) for mdp in members], numpy)
    return jax.tree.map(lambda *leaves: jnp.asarray(numpy.stack(leaves)), *members)


def as_given(mdp: MDP) -> MDP:
    """Without what marks it as a prior's."""
    return Record.replace(mdp, log_transitions=None, reward_logits=None, tolerance=None)


def as_batch(mdps: Iterable[MDP] | MDP) -> MDP:
    """A batch with one leading axis, from a list, a single MDP or such a batch."""
    if not isinstance(mdps, MDP):
        return stack(mdps)
    return mdps if len(mdps.batch_shape) == 1 else stack([mdps])


def _in_one_form(members: list[MDP], numpy: Any) -> list[MDP]:
    """What any member holds, all get. If one is sparse, all are lists of one length, and a whole row is such a list."""
    states, pairs = members[0].states, members[0].sizes.pairs
    is_listed = any(mdp.successors is not None for mdp in members)
    rows = max((mdp.table.shape[:-1] for mdp in members), key=len)
    columns = max(states if mdp.successors is None else mdp.successors.shape[-1] for mdp in members)
    by_move = any(mdp.move_rewards is not None for mdp in members)
    offset = any(mdp.reward_residuals is not None for mdp in members)
    mask_shape = max((mdp.setting.mask.shape for mdp in members if mdp.setting.mask is not None), key=len, default=None)
    terminal = any(mdp.setting.terminal_rewards is not None for mdp in members)

    def widened(table: Any, leading: tuple[int, ...], mode: str) -> Any:
        table = numpy.broadcast_to(table, (*leading, table.shape[-1]))
        extra = columns - table.shape[-1]
        return numpy.pad(table, [(0, 0)] * len(leading) + [(0, extra)], mode) if extra else table

    def convert(mdp: MDP) -> MDP:
        table = widened(mdp.probabilities, rows, "constant")
        if is_listed:
            successors = np.arange(states, dtype=np.int32) if mdp.successors is None else mdp.successors
            table = Lists(table, widened(successors, rows, "edge"))
        changes = {"transitions": table}
        if by_move:
            paid = numpy.asarray(mdp.rewards)[..., None] if mdp.move_rewards is None else mdp.move_rewards
            changes["move_rewards"] = widened(paid, pairs, "edge")
        if offset and mdp.reward_residuals is None:
            changes["reward_residuals"] = np.zeros(pairs, np.float32)
        changes["setting"] = mdp.setting.replace(
            mask=None if mask_shape is None else numpy.broadcast_to(mdp.allowed, mask_shape),
            terminal_rewards=mdp.terminal_rewards if terminal else None,
        )
        return Record.replace(mdp, **changes)

    return list(map(convert, members))


def _kind(mdp: MDP) -> str:
    dynamics = "stage-dependent" if mdp.sizes.stage_dependent else "stationary"
    discount = "" if mdp.discount == 1 else f", discount {mdp.discount}"
    return f"{mdp.sizes} ({dynamics}, {'Bernoulli' if mdp.bernoulli else 'Normal'} rewards{discount})"


def _names(mdp: MDP) -> tuple[Any, Any]:
    return mdp.setting.state_names, mdp.setting.action_names
