"""The Bellman backup and the loop over stages. Arguments end in a run axis, of length 1 if all runs share them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import combine, flatten, fold, settle
from jaxpsrl._record import STATIC, Record
from jaxpsrl.planning.choice import chosen_values, first_best, random_best
from jaxpsrl.random._stream import Stream

MATRIX_STATES = 24  # from here on, a shared table is faster as a matrix product
ROW_STATES = 64  # from here on, the sum along one row vectorises
UNROLLED_STATES = 112  # above this, LLVM stops vectorising the written-out sum


@dataclass(frozen=True, eq=False)
class Dynamics(Record):
    """Transition probabilities, (S, A, K, runs), with a leading axis of stages if they are stage-dependent.

    Column k is next state k, unless `successors` (S, A, K) lists the next states of a sparse table that runs share.
    `rows` is the same dense table as (runs * S * A, S').
    """

    probabilities: Array
    stage_dependent: bool = field(metadata=STATIC)
    successors: Array | None = None
    rows: Array | None = None

    def with_rows(self) -> "Dynamics":
        """Prepare to evaluate many policies, if reading only the rows that each one plays pays off."""
        *stages, states, actions, _, _ = self.probabilities.shape
        if self.successors is not None or states < ROW_STATES or (actions <= 2 and states <= UNROLLED_STATES):
            return self
        return self.replace(rows=jnp.moveaxis(self.probabilities, -1, -4).reshape(*stages, -1, states))

    def expect(self, values: Array) -> Array:
        """The mean of values (S, runs) over the next state, (A, S, runs)."""
        p, successors = self.probabilities, self.successors
        *_, columns, runs = p.shape
        if successors is None and runs == 1 and columns >= MATRIX_STATES:
            return settle(jnp.matmul(p[..., 0], values, precision="highest")).swapaxes(0, 1)
        p = p.swapaxes(0, 1)
        if successors is not None:
            return combine(jnp.add, [p[:, :, k] * _rows(values, successors[:, :, k].T) for k in range(columns)])
        if columns <= UNROLLED_STATES:
            return combine(jnp.add, [p[:, :, k] * values[k] for k in range(columns)])
        return (p * values).sum(2)


def optimal_values(
    dynamics: Dynamics, rewards: Array, horizon: int, stream: Stream | None = None
) -> tuple[Array, Array, Array]:
    """V*_0 (S, runs), Q* (H, S, A, runs) and an optimal policy (H, S, runs). The stream breaks ties."""
    states, actions, runs = rewards.shape[-3:]
    bits = None if stream is None else flatten(stream.bits((actions, states)), 1)

    def maximise(p: Dynamics, r: Array, values: Array, stage: Array) -> tuple[Array, tuple[Array, Array]]:
        q = _backup(p, r, values, horizon)
        best = settle(fold(jnp.maximum, q, 0))
        return best, (q, settle(first_best(q, best) if bits is None else random_best(q, best, bits, stage)))

    values, (q, policy) = _induct(maximise, dynamics, rewards, jnp.arange(horizon, dtype=jnp.int32), runs)
    return values, q.reshape(horizon, actions, states, runs).swapaxes(1, 2), policy.reshape(horizon, states, runs)


def policy_values(dynamics: Dynamics, rewards: Array, policy: Array) -> Array:
    """V_0 (S, runs) of a policy: actions (H, S, runs) or probabilities (H, S, A, runs)."""
    horizon, states, *_, runs = policy.shape
    actions = rewards.shape[-2]

    def average(p: Dynamics, r: Array, values: Array, choice: Array) -> tuple[Array, None]:
        return chosen_values(_backup(p, r, values, horizon), choice), None

    def follow(p: Dynamics, r: Array, values: Array, choice: Array) -> tuple[Array, None]:
        """Read only the rows that the policy plays. Everything here is (runs, S)."""
        state = jnp.arange(states, dtype=jnp.int32)
        owner = jnp.arange(p.probabilities.shape[-1], dtype=jnp.int32)[:, None]
        pair = state * actions + choice
        rows = _rows(p.rows, settle(owner * states * actions + pair))
        future = (rows * values.reshape(runs, 1, states)).sum(-1)
        return flatten(_rows(r.ravel(), pair * r.shape[-1] + owner) + settle(future)), None

    if policy.ndim == 3 and dynamics.rows is not None:
        return _induct(follow, dynamics, rewards, settle(policy.swapaxes(1, 2)), runs)[0].reshape(runs, states).T
    choices = flatten(policy, 1) if policy.ndim == 3 else flatten(policy.swapaxes(1, 2), 2)
    return _induct(average, dynamics, rewards, choices, runs)[0]


def centre(rewards: Array) -> tuple[Array, Array]:
    """Rewards less a constant for each run, and that constant: the point of their range nearest to 0.

    A shift changes no policy, but a large one would leave float32 few digits for the differences between actions.
    """
    flat = lax.stop_gradient(rewards).reshape(-1, rewards.shape[-1])
    shift = settle(jnp.clip(0, fold(jnp.minimum, flat, 0), fold(jnp.maximum, flat, 0)))
    return rewards - shift, shift


def _backup(dynamics: Dynamics, rewards: Array, values: Array, horizon: int) -> Array:
    """Q = r + P V as (A, S * runs): one long row for each action vectorises well at any number of runs."""
    # With one stage nothing follows, and XLA then drops whatever work made the transitions.
    q = rewards.swapaxes(0, 1) + (dynamics.expect(values) if horizon > 1 else jnp.zeros_like(values))
    return flatten(q, 1)


def _induct(
    step: Callable[..., tuple[Array, Any]], dynamics: Dynamics, rewards: Array, per_stage: Array, runs: int
) -> tuple[Array, Any]:
    """Scan `V_h, output = step(P_h, r_h, V_{h+1}, per_stage[h])` back from V_H = 0. Rewards may have a stage axis."""
    states = rewards.shape[-3]

    def one_stage(values: Array, inputs: tuple[Any, ...]) -> tuple[Array, Any]:
        p, r, extra = inputs
        return step(dynamics if p is None else p, rewards if r is None else r, values.reshape(states, runs), extra)

    staged = (dynamics if dynamics.stage_dependent else None, rewards if rewards.ndim == 4 else None, per_stage)
    values, outputs = lax.scan(one_stage, jnp.zeros(states * runs, jnp.float32), staged, reverse=True)
    return values.reshape(states, runs), outputs


def _rows(table: Array, index: Array) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
