"""Making an MDP from a DataFrame with a row for each outcome."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxpsrl import _checks
from jaxpsrl._axes import Labels, nearest, place
from jaxpsrl.models.building import from_successors
from jaxpsrl.models.forms import padded
from jaxpsrl.models.frames import Rows, plain_name
from jaxpsrl.models.mdp import MDP
from jaxpsrl.models.setting import Setting, checked_mask, checked_names
from jaxpsrl.models.sizes import Sizes


def from_table(
    frame: pd.DataFrame,
    horizon: int,
    initial: Any = None,
    *,
    state_names: Iterable[Hashable] | None = None,
    action_names: Iterable[Hashable] | None = None,
    allowed: Any = None,
    terminal_rewards: Any = None,
    **options: Any,
) -> MDP:
    """A sparse MDP from the columns state, action, next_state, probability and reward.

    Each row is an outcome that pays its own reward, even if another has the same next state. A pair with no row is not
    allowed.

    Args:
        initial: the first state's name, or a dict or Series of probabilities by name. It may be left out only if the
            order of the rows cannot matter: the states are whole numbers, or `state_names` lists them.
        state_names, action_names: the order to hold them in. By default it is that of first appearance in the columns
            state and action, but whole numbers are sorted.
        allowed, terminal_rewards, options: as for `make_mdp`.

    Example:
        jp.from_table(pd.read_csv("stock.csv"), horizon=20, initial="empty", discount=0.95)
    """
    rows = Rows("table", frame, ["state", "action", "next_state"], ["probability", "reward"])
    if not len(rows):
        raise ValueError("The table has no rows. It needs one for each outcome of each state and action.")
    rows.require("probability", lambda x: (x >= 0) & (x <= 1 + _checks.ROW_TOLERANCE), "from 0 to 1")
    rows.require("reward", lambda x: (abs(x) <= _checks.LARGEST) | np.isneginf(x), "finite, or -inf to forbid its pair")
    states, actions = _names(rows, "state", state_names), _names(rows, "action", action_names)
    if state_names is None:
        _require_rows_for_next_states(rows, states)
        _require_one_spelling(rows, states)
        if initial is None and not _are_whole(states):
            raise ValueError(
                f"Name the first state, as in initial={states[0]!r}: it must not depend on the rows' order."
            )

    pair = rows.numbered("state", "state", states).astype(np.int64) * len(actions)
    pair += rows.numbered("action", "action", actions)
    outcomes = rows.numbered("next_state", "state", states), rows.numbers["probability"], rows.numbers["reward"]
    order = np.lexsort((*outcomes[::-1], pair))  # so that the order of the rows changes no draw
    lengths = np.bincount(pair, minlength=len(states) * len(actions))
    shape = len(states), len(actions)
    successors, p, r = (x.reshape(*shape, -1) for x in padded(lengths, *(column[order] for column in outcomes)))

    listed = lengths.reshape(shape) > 0
    named = Setting(state_names=states, action_names=actions)
    if allowed is not None:
        listed = listed & checked_mask(allowed, Sizes(*shape, horizon), named)
    used = listed.reshape(-1, *shape).any(0) & ~np.isneginf(r).any(-1)
    if len(wrong := np.argwhere(used & (abs(p.sum(-1) - 1) > _checks.ROW_TOLERANCE))):
        row = rows.row(int(np.argmax(pair == np.ravel_multi_index(wrong[0], shape))))
        raise ValueError(
            f"The sum of probabilities is {p[*wrong[0]].sum():.7g}{place(wrong[0], named.axes(False))}, but must be 1. "
            f"{row} is the first of that pair. Look for a row that is missing, repeated or misspelt."
        )
    if state_names is None:
        initial, terminal_rewards = _with_plain_names(initial), _with_plain_names(terminal_rewards)
    known = {"initial": initial, "allowed": listed, "terminal_rewards": terminal_rewards}
    return from_successors(
        successors, p, r[None], horizon, state_names=states, action_names=actions, **known, **options
    )


def _names(rows: Rows, column: str, given: Iterable[Hashable] | None) -> Labels:
    if given is not None:
        names = given if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable) else list(given)
        return checked_names(f"{column}_names", names) or tuple(names)
    labels: Any = rows.names[column].labels
    return tuple(sorted(labels)) if _are_whole(labels) else labels


def _are_whole(names: Labels) -> bool:
    return all(type(name) is int for name in names)


def _with_plain_names(value: Any) -> Any:
    """A state, or values by state, spelt as the table's states now are."""
    if isinstance(value, Mapping | pd.Series):
        return {plain_name(name): number for name, number in value.items()}
    return plain_name(value) if isinstance(value, str) and value.strip() else value


def _require_rows_for_next_states(rows: Rows, states: Labels) -> None:
    if (numbers := rows.names["next_state"].among(states)).min() < 0:
        name = rows.names["next_state"].at(first := int(numbers.argmin()))
        raise ValueError(
            f"{rows.row(first)} leads to {name!r}, which has no row as a state, so no action is allowed in it. The "
            f"nearest state is {nearest(name, states)!r}. If episodes end in {name!r}, add a row that stays in it, "
            "with probability 1 and reward 0."
        )


def _require_one_spelling(rows: Rows, states: Labels) -> None:
    """A slip of letter case would quietly take an action away from its state."""
    reached = set(rows.names["next_state"].labels)
    by_text = {name.casefold(): name for name in reached if isinstance(name, str)}
    for name in states:
        if isinstance(name, str) and name not in reached and name.casefold() in by_text:
            first = int(rows.names["state"].among([name]).argmax())
            raise ValueError(
                f"{rows.row(first)} has the state {name!r}, which no row leads to. Spell it "
                f"{by_text[name.casefold()]!r}, or if they are two states, list all in state_names=."
            )
