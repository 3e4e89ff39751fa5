"""Solving and evaluating a model, with an error that does not grow with the horizon.

One level is not enough where states earn at different rates, as absorbing ones do: their values drift apart without
end. So a long episode goes in blocks of stages. Each block takes the values that follow it as a potential Φ, and plans
on the rewards r + P Φ - Φ. That changes no gap, and leaves values no larger than one block can earn.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler import by_rows, named
from jaxpsrl._precision import Sum
from jaxpsrl.models import at_stage
from jaxpsrl.planning.backup import Induction, Stage, maximise, stages_of
from jaxpsrl.planning.choice import Ties

FINE_BLOCK, BLOCK = 32, 256  # their values are rounded to about 2e-6 and 2e-5 of the rewards' range


def centre(rewards: Array, residuals: Array | None = None) -> tuple[Array, Array, Array]:
    """The rewards less a shift, that shift, and the width of their range.

    The shift is the point of the range nearest to 0. It changes no policy, but a large one would leave float32 few
    digits for the differences between actions.
    """
    least, most = lax.stop_gradient(rewards).min(), lax.stop_gradient(rewards).max()
    shift = jnp.clip(0, least, most)
    if residuals is None:
        return rewards - shift, shift, most - least
    centred, rest, width = centre((rewards - shift) + residuals)
    return centred + rest, shift, width


def optimise(
    transitions: Array, rewards: Array, horizon: int, ties: Ties, block: int, tolerance: float | None = None
) -> Induction:
    """Solve a model whose rewards are centred. The `levels` are (H, S)."""
    by_action = rewards.mT

    def induct(
        stages: Array, last: Array, potential: Array | None, shaping: Array | None
    ) -> tuple[Array, tuple[Array, ...]]:
        def backup(values: Array, stage: Stage) -> Array:
            paid = _at(by_action, stage.number, 2).T
            # With one stage nothing follows, and the work of making the transitions is dropped.
            future = _at(transitions, stage.number, 3) @ values if horizon > 1 else 0
            return future + (paid if shaping is None else paid + shaping)

        own = ties if potential is None else ties.replace(size=abs(potential))
        steady = tolerance if transitions.ndim == 3 else None
        values, policy, q, levels = maximise(backup, horizon, stages, last, own, steady)
        return values, (policy, q, levels[:, None] + (jnp.zeros_like(last) if potential is None else potential))

    values, outputs = _in_blocks(induct, transitions, horizon, block)
    return Induction(values, *outputs)


def policy_values(transitions: Array, rewards: Array, policy: Array, block: int = BLOCK) -> Array:
    """V_0 (S,) of a policy: actions (H, S) or probabilities (H, S, A). The rewards may differ by stage.

    Its values are only added to, never compared, so they need no level.
    """
    horizon, by_action, choices = len(policy), rewards.mT, policy if policy.ndim == 2 else policy.mT

    def induct(stages: Array, last: Array, _: Array | None, shaping: Array | None) -> tuple[Array, None]:
        def backup(values: Array, stage: Array) -> tuple[Array, None]:
            table, choice, paid = _at(transitions, stage, 3), at_stage(choices, stage), _at(by_action, stage, 2)
            paid = paid if shaping is None else paid + shaping.T
            if choice.ndim == 1 and horizon > 1:
                return _follow(paid, table, choice, values), None
            weights = choice if choice.ndim == 2 else choice == jnp.arange(len(paid))[:, None]
            return (weights * (paid + (table @ values).T if horizon > 1 else paid)).sum(0), None

        return lax.scan(backup, last, stages, reverse=True)

    return _in_blocks(induct, transitions, horizon, block)[0]


@named("follow")
def _follow(rewards: Array, transitions: Array, actions: Array, values: Array) -> Array:
    """r + P V for one action in each state. The rewards are (A, S)."""
    states = jnp.arange(len(values))
    return rewards[actions, states] + transitions[states, actions] @ values


@by_rows
def _mean_change(transitions: Array, next_values: Array, values: Array) -> Array:
    """P V - V. Subtracting first keeps the digits, however large the values are."""
    return (transitions * (next_values - values[:, None, None])).sum(-1)


def _in_blocks[T](
    induct: Callable[..., tuple[Array, T]], transitions: Array, horizon: int, block: int
) -> tuple[Array, T]:
    """V_0 and every stage's outputs, from `values, outputs = induct(stages, last, Φ, P Φ - Φ)` on each block."""
    if transitions.ndim == 4 and horizon > block:
        block = 1  # the shaping differs at every stage
    stages, cut = stages_of(horizon), (horizon - 1) // block * block
    values, final = induct(stages[cut:], jnp.zeros(transitions.shape[-1], jnp.float32), None, None)
    if not cut:
        return values, final

    def back(known: Sum, stages: Array) -> tuple[Sum, T]:
        potential = known.value
        shaping = _mean_change(_at(transitions, stages[0], 3), potential, potential)
        added, outputs = induct(stages, -known.excess, potential, shaping)
        return Sum.of(potential).add(added), outputs

    known, earlier = lax.scan(back, Sum.of(values), stages[:cut].reshape(-1, block), reverse=True)
    return known.value, jax.tree.map(lambda x, y: jnp.concatenate([x.reshape(cut, *y.shape[1:]), y]), earlier, final)


def _at(table: Array, stage: Array, axes: int) -> Array:
    """A table with more than so many axes has one of stages."""
    return at_stage(table, stage) if table.ndim > axes else table
