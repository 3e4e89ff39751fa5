"""Importing Gymnasium's tabular environments. Gymnasium itself is not imported."""

import math
import numbers
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from jax.typing import ArrayLike

from jaxpsrl.envs import gymnasium_layers
from jaxpsrl.models import MDP, Setting, Sizes, from_successors, initial_distribution
from jaxpsrl.models.forms import padded


class Outcome(NamedTuple):
    state: int
    action: int
    probability: float
    next_state: Any
    reward: float
    terminated: bool


def from_gymnasium(
    env: Any,
    horizon: int,
    initial: ArrayLike | list[float] | None = None,
    *,
    discount: float = 1.0,
    terminal_rewards: Any = None,
) -> MDP:
    """The sparse MDP in the table `P` of an environment such as FrozenLake or Taxi, or of a wrapper round one.

    States keep their numbers. An action that a state does not list is not allowed there. Each outcome pays its own
    reward. A step that terminates leads to one more state, which absorbs and pays 0, unless the state that it reaches
    already does. A wrapper or subclass that may depart from the table is refused.

    Args:
        env: has `P[state][action]`, a list of (probability, next state, reward, terminated).
        horizon: steps in an episode. It takes the place of any time limit.
        initial: the first state, or a distribution over states. By default `initial_state_distrib`, or else `isd`.
        discount: as for `make_mdp`.
        terminal_rewards: by the environment's states. Only an episode that has not terminated by the horizon gets one.
    """
    owner = gymnasium_layers.table_owner(env)
    table = [_listed(row, f"P[{state}]", "action") for state, row in enumerate(_listed(owner.P, "P", "state"))]
    states, actions = len(table), max(map(len, table), default=0)
    outcomes = _possible_outcomes(table)
    start = np.asarray(initial_distribution(gymnasium_layers.start(env) if initial is None else initial, states))
    given = Setting().changed(Sizes(states, actions, horizon), terminal_rewards=terminal_rewards).terminal_rewards
    final = np.zeros(states) if given is None else np.asarray(given)
    _require_an_action(outcomes, start)
    gymnasium_layers.require_plays_table(owner, outcomes)

    lively = {x.state for x in outcomes if x.next_state != x.state or x.reward != 0}
    absorbing = set(np.flatnonzero(final == 0).tolist()) - lively
    outcomes = [
        x._replace(next_state=states) if x.terminated and x.next_state not in absorbing else x for x in outcomes
    ]
    size = max(states, max(int(x.next_state) for x in outcomes) + 1)
    ends = set(range(size)) - {x.state for x in outcomes}
    outcomes += [Outcome(end, action, 1.0, end, 0.0, True) for end in ends for action in range(actions)]

    state, action, p, after, reward, _ = np.array(sorted(outcomes, key=lambda x: (x.state, x.action)), float).T
    lengths = np.bincount((state * actions + action).astype(int), minlength=size * actions)
    successors, p, reward = (x.reshape(size, actions, -1) for x in padded(lengths, after, p, reward))
    return from_successors(
        successors,
        p,
        reward[None],
        horizon,
        initial=np.pad(start, (0, size - states)),
        allowed=lengths.reshape(size, actions) > 0,
        discount=discount,
        terminal_rewards=np.pad(final, (0, size - states)),
    )


def _listed(entries: Any, place: str, kind: str) -> list[Any]:
    """The entries of a list, or of a dict whose keys count from 0. An action that has no key has no outcomes."""
    if not isinstance(entries, Collection) or isinstance(entries, str):
        raise ValueError(f"{place} must be a dict or a list with an entry for each {kind}, not {entries!r:.60}.")
    if not isinstance(entries, Mapping):
        return list(entries)
    for key in entries:
        if not _is_index(key, len(entries) if kind == "state" else math.inf):
            raise ValueError(f"{place} has the {kind} {key!r}. Number the {kind}s 0, 1, 2 and so on, with no gaps.")
    return [entries.get(index, []) for index in range(int(max(entries, default=-1)) + 1)]


def _possible_outcomes(table: list[list[Any]]) -> list[Outcome]:
    outcomes = []
    for state, row in enumerate(table):
        for action, listed in enumerate(row):
            place = f"In P, state {state}, action {action}"
            try:
                read = [Outcome(state, action, float(p), to, float(r), bool(ends)) for p, to, r, ends in listed]
            except TypeError, ValueError:
                form = "a list of (probability, next state, reward, terminated)"
                raise ValueError(f"{place} must be {form}, not {listed!r:.60}.") from None
            if read and not any(x.probability for x in read):
                raise ValueError(f"{place} has only outcomes of probability 0. To forbid the action, list none.")
            outcomes += [_checked(x, place, len(table)) for x in read if x.probability != 0]
    if not outcomes:
        raise ValueError("P has no outcomes. It must list those of each state and action.")
    return outcomes


def _checked(outcome: Outcome, place: str, states: int) -> Outcome:
    if not 0 < outcome.probability < math.inf:
        raise ValueError(f"{place} has the probability {outcome.probability}, which must be from 0 to 1.")
    if not math.isfinite(outcome.reward):
        raise ValueError(f"{place} has the reward {outcome.reward}, which must be finite.")
    if _is_index(outcome.next_state, states):
        return outcome
    if not outcome.terminated:
        rule = f"A step that does not terminate must lead to a state from 0 to {states - 1}"
        raise ValueError(f"{place} leads to {outcome.next_state!r}. {rule}.")
    return outcome._replace(next_state=None)


def _require_an_action(outcomes: list[Outcome], start: np.ndarray) -> None:
    """A state in which every episode has ended may list none."""
    entered = {*np.flatnonzero(start).tolist(), *(int(x.next_state) for x in outcomes if not x.terminated)}
    if stuck := entered - {x.state for x in outcomes}:
        raise ValueError(
            f"In P, state {min(stuck)} has no outcome for any action, but an episode can be in it. List an action for "
            "it, or mark the steps that lead to it as terminated."
        )


def _is_index(value: Any, count: float) -> bool:
    return isinstance(value, numbers.Real) and float(value).is_integer() and 0 <= float(value) < count
