"""The Bellman backup and the loop over stages. Every array here ends in a run axis, of length 1 if it is shared."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import fold, settle
from jaxpsrl._record import STATIC, Record

MATRIX_STATES = 24  # from here on, a shared table is faster as a matrix product
UNROLLED_STATES = 128  # above this, LLVM stops vectorising the written-out sum


@dataclass(frozen=True, eq=False)
class Dynamics(Record):
    """Transition probabilities, (S, A, K, runs), with a leading axis of stages if they are stage-dependent.

    Column k is next state k, unless `successors` (S, A, K) lists the next states of a sparse table that runs share.
    """

    probabilities: Array
    stage_dependent: bool = field(metadata=STATIC)
    successors: Array | None = None

    def expect(self, values: Array) -> Array:
        """The mean of values (S, runs) over the next state, (S, A, runs)."""
        p, successors = self.probabilities, self.successors
        *_, columns, runs = p.shape
        if successors is not None:
            terms = [p[:, :, k] * values.at[successors[:, :, k]].get(mode="promise_in_bounds") for k in range(columns)]
        elif runs == 1 and columns >= MATRIX_STATES:
            return jnp.matmul(p[..., 0], values, precision="highest")
        elif columns <= UNROLLED_STATES:
            terms = [p[:, :, k] * values[k] for k in range(columns)]
        else:
            return fold(jnp.add, p * values, 2)
        return functools.reduce(jnp.add, terms)


def induct(
    dynamics: Dynamics, rewards: Array, horizon: int, choose: Callable[[Array, Any], Array], per_stage: Any, runs: int
) -> tuple[Array, Array]:
    """Run Q_h = r_h + P_h V_{h+1} and V_h = choose(Q_h, per_stage[h]) back from V_H = 0.

    `rewards` is (S, A, runs) or (H, S, A, runs). Returns V_0, (S, runs), and Q, (H, S, A, runs).
    """
    states, actions, _ = rewards.shape[-3:]
    staged = (dynamics if dynamics.stage_dependent else None, rewards if rewards.ndim == 4 else None, per_stage)

    def backup(values: Array, stage: Any) -> tuple[Array, Array]:
        p, r, extra = stage
        q = rewards if r is None else r
        # With one stage nothing follows, and XLA then drops whatever work made the transitions.
        if horizon > 1:
            q = settle(q + (p or dynamics).expect(values))
        q = jnp.broadcast_to(q, (states, actions, runs))
        return choose(q, extra), q

    return lax.scan(backup, jnp.zeros((states, runs), jnp.float32), staged, length=horizon, reverse=True)


def optimal_values(dynamics: Dynamics, rewards: Array, horizon: int) -> tuple[Array, Array]:
    """V*_0 and Q*."""
    runs = max(rewards.shape[-1], dynamics.probabilities.shape[-1])
    return induct(dynamics, rewards, horizon, lambda q, _: fold(jnp.maximum, q, 1), None, runs)


def policy_values(dynamics: Dynamics, rewards: Array, policy: Array) -> Array:
    """V_0 of a policy: actions (H, S, runs) or probabilities (H, S, A, runs)."""

    def follow(q: Array, choice: Array) -> Array:
        if choice.ndim == 3:
            return fold(jnp.add, q * choice, 1)
        return fold(jnp.add, jnp.where(lax.broadcasted_iota(choice.dtype, q.shape, 1) == choice[:, None], q, 0), 1)

    return induct(dynamics, rewards, len(policy), follow, policy, policy.shape[-1])[0]


def centre(rewards: Array) -> tuple[Array, Array]:
    """Rewards less a constant for each run, and that constant: the point of their range nearest to 0.

    A shift changes no policy, but a large one would leave float32 few digits for the differences between actions.
    """
    flat = rewards.reshape(-1, rewards.shape[-1])
    shift = settle(jnp.clip(0, fold(jnp.minimum, flat, 0), fold(jnp.maximum, flat, 0)), flat.size)
    shift = jax.lax.stop_gradient(shift)
    return rewards - shift, shift
