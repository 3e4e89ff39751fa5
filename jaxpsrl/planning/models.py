"""Solving and evaluating the models of a chunk of runs, with an error that does not grow with the horizon.

One level is not enough where states earn at different rates, as absorbing ones do: their values drift apart without
end. So a long episode goes in blocks of stages. Each block takes the values that follow it as a potential Φ, and plans
on the rewards r + P Φ - Φ. That changes no gap, and leaves values no larger than one block can earn.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import Sum, flatten, fold, settle
from jaxpsrl.planning.backup import Induction, bellman, follower, maximise, stages_of
from jaxpsrl.planning.choice import Ties, first_best
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.random._stream import Stream

BLOCK = 256  # its values are rounded to about 2e-5 of the rewards' range


def centre(rewards: Array, residuals: Array | None = None) -> tuple[Array, Array, Array]:
    """An MDP's rewards (S, A, runs) as (A, S, runs) and less a shift for each run; that shift; and their range.

    The shift is the point of the range nearest to 0. It changes no policy, but a large one would leave float32 few
    digits for the differences between actions.
    """
    flat = lax.stop_gradient(rewards).reshape(-1, rewards.shape[-1])
    least, most = settle(fold(jnp.minimum, flat, 0)), settle(fold(jnp.maximum, flat, 0))
    shift = settle(jnp.clip(0, least, most))
    if residuals is None:
        return settle(rewards).swapaxes(-2, -3) - shift, shift, most - least
    centred, rest, width = centre(settle(rewards - shift) + residuals)
    return centred + rest, shift, width


def optimise(
    dynamics: Dynamics,
    rewards: Array,
    width: Array,
    horizon: int,
    stream: Stream | None = None,
    logits: Array | None = None,
    block: int = BLOCK,
) -> Induction:
    """Solve the models whose rewards and range `centre` gave. The `levels` are (H, S, runs)."""
    actions, states, runs = rewards.shape[-3:]
    ties = Ties.of(stream, states, actions, logits, reward_range=flatten(jnp.broadcast_to(width, (states, runs))))

    def induct(stages: Array, last: Array, potential: Array | None, shaping: Array | None) -> tuple[Array, Any]:
        own = ties if potential is None else dataclasses.replace(ties, size=flatten(abs(potential)))
        backup, steady_for = bellman(dynamics, rewards, horizon, shaping), 0 if dynamics.stage_dependent else horizon
        values, policy, q, levels = maximise(backup, stages, last, actions, own, steady_for)
        return values, (policy, q, levels[:, None] + (jnp.zeros_like(last) if potential is None else potential))

    values, (policy, q, levels) = _in_blocks(induct, dynamics, horizon, block, (states, runs))
    if horizon == 1 and ties.logits is not None:  # they alone decide, and XLA then drops the work of making rewards
        logits = ties.logits.reshape(actions, -1)
        policy = first_best(logits, settle(fold(jnp.maximum, logits, 0))).reshape(policy.shape)
    return Induction(values, policy, q, levels)


def policy_values(dynamics: Dynamics, rewards: Array, policy: Array, block: int = BLOCK) -> Array:
    """V_0 (S, runs) of a policy: actions (H, S, runs) or probabilities (H, S, A, runs)."""
    (horizon, states, *_, runs), follow = policy.shape, follower(dynamics, rewards, policy)

    def induct(stages: Array, last: Array, _: Array | None, shaping: Array | None) -> tuple[Array, None]:
        return follow(stages, last, shaping), None

    return _in_blocks(induct, dynamics, horizon, block, (states, runs))[0]


def _in_blocks(
    induct: Callable[..., tuple[Array, Any]], dynamics: Dynamics, horizon: int, block: int, shape: tuple[int, int]
) -> tuple[Array, Any]:
    """V_0 and every stage's outputs, from `values, outputs = induct(stages, last, Φ, P Φ - Φ)` on each block."""
    if dynamics.stage_dependent and horizon > block:
        block = 1  # the shaping differs at every stage
    stages, cut = stages_of(horizon), (horizon - 1) // block * block
    values, final = induct(stages[cut:], jnp.zeros(shape, jnp.float32), None, None)
    if not cut:
        return values, final

    def back(known: Sum, stages: Array) -> tuple[Sum, Any]:
        potential = settle(known.value)
        added, outputs = induct(stages, -known.excess, potential, dynamics.at(stages[0]).expect_change(potential))
        return Sum.of(potential).add(settle(added)), outputs

    known, earlier = lax.scan(back, Sum.of(values), stages[:cut].reshape(-1, block), reverse=True)
    return known.value, jax.tree.map(lambda x, y: jnp.concatenate([x.reshape(cut, *y.shape[1:]), y]), earlier, final)
