"""Importing Gymnasium's tabular environments. Gymnasium itself is not imported."""

from typing import Any

import numpy as np

from jaxpsrl.mdp import MDP, make_mdp


def from_gymnasium(env: Any, horizon: int) -> MDP:
    """The MDP in the table `P` of an environment such as FrozenLake, CliffWalking or Taxi. Wrappers are ignored.

    States keep their numbers. A step that terminates leads to one more state, which absorbs and pays 0, unless the
    state that it reaches already does. Outcomes that share a next state are merged, and pay their mean reward.
    """
    env = getattr(env, "unwrapped", env)
    if not (hasattr(env, "P") and hasattr(env, "initial_state_distrib")):
        raise ValueError(f"{type(env).__name__} has no table of transitions, P, and initial_state_distrib to import.")
    if getattr(env, "fickle_passenger", False):
        raise ValueError("Taxi's fickle_passenger acts outside its table P, so it cannot be imported.")
    states, actions = len(env.P), len(env.P[0])
    outcomes = [(s, a, *outcome) for s in range(states) for a in range(actions) for outcome in env.P[s][a]]
    state, action, chance, after, reward, ends = (np.array(column) for column in zip(*outcomes, strict=True))

    lively = state[(chance > 0) & ((after != state) | (reward != 0))]
    redirected = ends.astype(bool) & np.isin(after, lively)
    after, size = np.where(redirected, states, after), states + redirected.any()
    transitions, paid = np.zeros((2, size, actions, size))
    transitions[states:, :, states:] = 1
    np.add.at(transitions, (state, action, after), chance)
    np.add.at(paid, (state, action, after), chance * reward)

    possible = np.append(reward[chance > 0], [0] * (size - states))
    least, most = float(possible.min()), float(possible.max())
    rewards = np.clip(paid / np.where(transitions > 0, transitions, 1), least, most)
    initial = np.pad(env.initial_state_distrib, (0, size - states))
    return make_mdp(transitions, rewards, horizon, initial, reward_range=(least, most))
