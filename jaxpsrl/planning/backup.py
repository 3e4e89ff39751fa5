"""The Bellman backup and the loop over stages.

Arrays end in a run axis, of length 1 if all runs share them. Rewards and Q put actions before states, (A, S, runs), so
that each action is one long row, which vectorises well at any number of runs. Rewards may have a leading stage axis.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import flatten, fold, settle, take
from jaxpsrl.planning.choice import chosen_values, first_best, random_best
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.random._stream import Stream

ROW_STATES = 64  # from here on, the sum along one row of a table vectorises


def optimal_values(
    dynamics: Dynamics, rewards: Array, horizon: int, stream: Stream | None = None
) -> tuple[Array, Array, Array]:
    """V*_0 (S, runs), Q* (H, A, S, runs) and an optimal policy (H, S, runs). The stream breaks ties."""
    actions, states, runs = rewards.shape[-3:]
    bits = None if stream is None else flatten(stream.bits((actions, states)), 1)

    def maximise(p: Dynamics, r: Array, values: Array, stage: Array) -> tuple[Array, tuple[Array, Array]]:
        q = _backup(p, r, values, horizon)
        best = settle(fold(jnp.maximum, q, 0))
        return best, (q, settle(first_best(q, best) if bits is None else random_best(q, best, bits, stage)))

    values, (q, policy) = _induct(maximise, dynamics, rewards, jnp.arange(horizon, dtype=jnp.int32), runs)
    return values.reshape(states, runs), q.reshape(horizon, actions, states, runs), policy.reshape(-1, states, runs)


def policy_values(dynamics: Dynamics, rewards: Array, policy: Array) -> Array:
    """V_0 (S, runs) of a policy: actions (H, S, runs) or probabilities (H, S, A, runs)."""
    horizon, states, *_, runs = policy.shape

    def average(p: Dynamics, r: Array, values: Array, choice: Array) -> tuple[Array, None]:
        return chosen_values(_backup(p, r, values, horizon), choice), None

    def follow(p: Dynamics, r: Array, values: Array, pairs: Array) -> tuple[Array, None]:
        return r.ravel() + p.expect_after(settle(pairs), values), None

    if policy.shape[2:] == (1,) and states >= ROW_STATES and dynamics.successors is None:
        # Runs side by side need every action's row. A single run reads only the rows that it plays.
        stage, state = jnp.indices((horizon, states, 1), jnp.int32)[:2]
        earned = take(rewards, (stage, policy, state)[4 - rewards.ndim :])
        return _induct(follow, dynamics, earned[:, None], (state * rewards.shape[-3] + policy)[..., 0], 1)[0][:, None]
    choices = flatten(policy, 1) if policy.ndim == 3 else flatten(policy.swapaxes(1, 2), 2)
    return _induct(average, dynamics, rewards, choices, runs)[0].reshape(states, runs)


def centre(rewards: Array) -> tuple[Array, Array]:
    """An MDP's rewards (S, A, runs) in this module's layout and less a constant for each run, and that constant.

    It is the point of their range nearest to 0. A shift changes no policy, but a large one would leave float32 few
    digits for the differences between actions.
    """
    flat = lax.stop_gradient(rewards).reshape(-1, rewards.shape[-1])
    shift = settle(jnp.clip(0, fold(jnp.minimum, flat, 0), fold(jnp.maximum, flat, 0)))
    return settle(rewards).swapaxes(-2, -3) - shift, shift


def _backup(dynamics: Dynamics, rewards: Array, values: Array, horizon: int) -> Array:
    """Q = r + P V, as (A, S * runs)."""
    values = values.reshape(rewards.shape[1], -1)
    # With one stage nothing follows, and XLA then drops whatever work made the transitions.
    return flatten(rewards + (dynamics.expect(values) if horizon > 1 else jnp.zeros_like(values)), 1)


def _induct(
    step: Callable[..., tuple[Array, Any]], dynamics: Dynamics, rewards: Array, per_stage: Array, runs: int
) -> tuple[Array, Any]:
    """Scan `V_h, output = step(P_h, r_h, V_{h+1}, per_stage[h])` back from V_H = 0, with V flat."""

    def one_stage(values: Array, inputs: tuple[Any, ...]) -> tuple[Array, Any]:
        p, r, extra = inputs
        return step(dynamics if p is None else p, rewards if r is None else r, values, extra)

    staged = (dynamics if dynamics.stage_dependent else None, rewards if rewards.ndim == 4 else None, per_stage)
    return lax.scan(one_stage, jnp.zeros(rewards.shape[-2] * runs, jnp.float32), staged, reverse=True)
