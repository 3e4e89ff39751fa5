"""Solving and evaluating a model, with an error that does not grow with the horizon.

One level is not enough where states earn at different rates, as absorbing ones do: their values drift apart without
end. So a long episode goes in blocks of stages. Each block takes the values that follow it as a potential Φ, and plans
on the rewards r + γ P Φ - Φ. That changes no gap, and leaves values no larger than one block can earn.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler import by_rows, named
from jaxpsrl._precision import Sum
from jaxpsrl.models import MDP, Lists, Setting, Table, at_stage, at_stage_if_any
from jaxpsrl.planning.backup import Induction, Stage, looks_ahead, maximise, stages_of
from jaxpsrl.planning.choice import Ties

FINE_BLOCK, BLOCK = 32, 256  # their values are rounded to about 2e-6 and 2e-5 of the rewards' range


def _centre(rewards: Array, residuals: Array | None = None) -> tuple[Array, Array, Array]:
    """The rewards less a shift, that shift, and the width of their range.

    The shift is the point of the range nearest to 0. It changes no policy, but a large one would leave float32 few
    digits for the differences between actions.
    """
    least, most = lax.stop_gradient(rewards).min(), lax.stop_gradient(rewards).max()
    shift = jnp.clip(0, least, most)
    if residuals is None:
        return rewards - shift, shift, most - least
    centred, rest, width = _centre((rewards - shift) + residuals)
    return centred + rest, shift, width


def _nearest_to_zero(values: Array) -> Array:
    """Of the points in their range."""
    return jnp.clip(0, values.min(), values.max())


class Centred(NamedTuple):
    """An MDP's rewards, and its setting's terminal rewards, each less a shift.

    Attributes:
        width: that of the range of both.
        shift: what was taken off each reward.
        final_shift: what was taken off each terminal reward.
    """

    rewards: Array
    setting: Setting
    width: Array
    shift: Array
    final_shift: Array | float

    @classmethod
    def of(cls, mdp: MDP, rewards: Array | None = None) -> Centred:
        rewards, shift, width = _centre(mdp.rewards if rewards is None else rewards, mdp.reward_residuals)
        if mdp.setting.terminal_rewards is None:
            return cls(rewards, mdp.setting, width, shift, 0.0)
        terminal, final_shift, final_width = _centre(mdp.setting.terminal_rewards)
        return cls(rewards, mdp.setting.replace(terminal_rewards=terminal), width + final_width, shift, final_shift)

    def taken_off(self, horizon: int) -> Array:
        """(H,): what the shifts took off the values of each stage."""
        durations, weights = self.setting.durations(horizon)[:-1], self.setting.weights(horizon)[:0:-1]
        return jnp.float32(durations) * self.shift + jnp.float32(weights) * self.final_shift


def last_values(setting: Setting, states: int) -> Array:
    """V_H."""
    return jnp.zeros(states, jnp.float32) if setting.terminal_rewards is None else setting.terminal_rewards


def optimise(
    transitions: Table,
    rewards: Array,
    setting: Setting,
    horizon: int,
    ties: Ties,
    block: int,
    tolerance: float | None = None,
) -> Induction:
    """Solve a model whose rewards are centred. The `levels` are (H, S)."""
    by_action = rewards.mT

    def induct(
        stages: Array, last: Array, potential: Array | None, shaping: Array | None
    ) -> tuple[Array, tuple[Array, ...]]:
        def backup(values: Array, stage: Stage) -> Array:
            paid = at_stage_if_any(by_action, stage.number, 2).T
            # If nothing follows, the work of making the transitions is dropped.
            future = at_stage_if_any(transitions, stage.number, 3) @ values if looks_ahead(setting, horizon) else 0
            return future + (paid if shaping is None else paid + shaping)

        own = ties if potential is None else ties.replace(size=abs(potential))
        steady = tolerance if transitions.ndim == 3 and rewards.ndim == 2 else None
        # Measured from a state with a vast terminal penalty, the others would have no digits left.
        level_by = jnp.min if setting.terminal_rewards is None else _nearest_to_zero
        values, policy, q, levels = maximise(backup, setting, horizon, stages, last, own, steady, level_by)
        return values, (policy, q, levels[:, None] + (jnp.zeros_like(last) if potential is None else potential))

    values, outputs = _in_blocks(induct, transitions, setting, horizon, block)
    return Induction(values, *outputs)


def policy_values(
    transitions: Table, rewards: Array, setting: Setting, policy: Array, horizon: int, block: int = BLOCK
) -> Array:
    """V_0 (S,) of a policy: actions (H, S) or probabilities (H, S, A), or one stage that stands for all.

    Its values are only added to, never compared, so they need no level.
    """
    by_action, choices = rewards.mT, policy if policy.ndim == 2 else policy.mT
    has_future = looks_ahead(setting, horizon)

    def induct(stages: Array, last: Array, _: Array | None, shaping: Array | None) -> tuple[Array, None]:
        def backup(values: Array, stage: Array) -> tuple[Array, None]:
            table, paid = at_stage_if_any(transitions, stage, 3), at_stage_if_any(by_action, stage, 2)
            choice = at_stage(choices, stage) if len(choices) > 1 else choices[0]
            values = setting.discounted(values)
            paid = paid if shaping is None else paid + shaping.T
            if choice.ndim == 1 and has_future and getattr(table, "spread", None) is None:
                return _follow(paid, choice, values, table), None
            weights = choice if choice.ndim == 2 else choice == jnp.arange(len(paid))[:, None]
            return (weights * (paid + (table @ values).T if has_future else paid)).sum(0), None

        return lax.scan(backup, last, stages, reverse=True)

    return _in_blocks(induct, transitions, setting, horizon, block)[0]


@named("follow")
def _follow(rewards: Array, actions: Array, values: Array, transitions: Table) -> Array:
    """r + P V for one action in each state. The rewards are (A, S)."""
    states = jnp.arange(len(values))
    if isinstance(transitions, Lists):
        p, successors = transitions.probabilities[states, actions], transitions.successors[states, actions]
        return rewards[actions, states] + (p * values[successors]).sum(-1)
    return rewards[actions, states] + transitions[states, actions] @ values


def _mean_change(transitions: Table, values: Array) -> Array:
    """P V - V. Subtracting first keeps the digits, however large the values are."""
    if not isinstance(transitions, Lists):
        return _mean_change_by_rows(transitions, values, values)
    change = _listed_change(transitions.probabilities, transitions.successors, values)
    return change if transitions.spread is None else change + transitions.spread * (values.mean() - values[:, None])


@by_rows
def _mean_change_by_rows(transitions: Array, next_values: Array, values: Array) -> Array:
    return (transitions * (next_values - values[:, None, None])).sum(-1)


@named("listed_change")
def _listed_change(probabilities: Array, successors: Array, values: Array) -> Array:
    return _mean_change_by_rows(probabilities, values[successors], values)


def _in_blocks[T](
    induct: Callable[..., tuple[Array, T]], transitions: Table, setting: Setting, horizon: int, block: int
) -> tuple[Array, T]:
    """V_0 and every stage's outputs, from `values, outputs = induct(stages, last, Φ, γ P Φ - Φ)` on each block."""
    if transitions.ndim == 4 and horizon > block:
        block = 1  # the shaping differs at every stage
    stages, cut = stages_of(horizon), (horizon - 1) // block * block
    values, final = induct(stages[cut:], last_values(setting, transitions.shape[-1]), None, None)
    if not cut:
        return values, final

    def back(known: Sum, stages: Array) -> tuple[Sum, T]:
        potential = known.value
        shaping = _mean_change(at_stage_if_any(transitions, stages[0], 3), potential)
        if setting.discount < 1:
            shaping = setting.discounted(shaping) - (1 - setting.discount) * potential[:, None]
        added, outputs = induct(stages, -known.excess, potential, shaping)
        return Sum.of(potential).add(added), outputs

    known, earlier = lax.scan(back, Sum.of(values), stages[:cut].reshape(-1, block), reverse=True)
    return known.value, jax.tree.map(lambda x, y: jnp.concatenate([x.reshape(cut, *y.shape[1:]), y]), earlier, final)
