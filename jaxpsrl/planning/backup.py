"""The Bellman backup and the loop over stages.

Arrays end in a run axis, of length 1 if all runs share them. Rewards and Q put actions before states, (A, S, runs), so
that each action is one long row, which vectorises well at any number of runs. Rewards may have a leading stage axis.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import flatten, fold, in_one_kernel, rows, settle
from jaxpsrl.planning.choice import TIE_TOLERANCE, chosen_values, first_best, random_best
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.random._stream import Stream

T = TypeVar("T")

Backup = Callable[[Array, Array], Array]
"""From V_{h+1} (S, runs) and the stage h to Q_h (A, S, runs)."""

ROW_STATES = 64  # from here on, the sum along one row of a table vectorises
REUSE_HORIZON, REUSE_STATES = 16, 13  # below these, looking for a backup to reuse costs more than it saves


def bellman(dynamics: Dynamics, rewards: Array, horizon: int) -> Backup:
    """Q_h = r_h + P_h V_{h+1}."""

    def backup(values: Array, stage: Array) -> Array:
        # With one stage nothing follows, and XLA then drops whatever work made the transitions.
        future = at_stage(dynamics, stage, dynamics.stage_dependent).expect(values) if horizon > 1 else values
        return at_stage(rewards, stage, rewards.ndim == 4) + future

    return backup


def maximise(
    backup: Backup, shape: tuple[int, ...], stream: Stream | None, steady: bool = False
) -> tuple[Array, Array, Array]:
    """V_0 (S, runs), Q of the given shape (H, A, S, runs), and a greedy policy (H, S, runs). The stream breaks ties.

    A backup is `steady` if it is the same at every stage, and adding a constant to V adds it to Q.
    """
    horizon, actions, states, runs = shape
    bits = None if stream is None else flatten(stream.bits((actions, states)), 1)

    def step(values: Array, stage: Array, *known: Array) -> tuple[Any, ...]:
        q, *kept = _reuse(backup, values, stage, *known) if known else [flatten(backup(values, stage), 1)]
        best = settle(fold(jnp.maximum, q, 0))
        return best, (q, settle(first_best(q, best) if bits is None else random_best(q, best, bits, stage))), *kept

    # Only one run inside one kernel can branch cheaply. At first an uneven V is known, so V_H is backed up.
    reuses = steady and runs == 1 and in_one_kernel.value and horizon >= REUSE_HORIZON and states >= REUSE_STATES
    known = (
        (jnp.arange(states, dtype=jnp.float32)[:, None], jnp.zeros((actions, states), jnp.float32)) if reuses else ()
    )
    values, (q, policy) = _induct(step, horizon, states, runs, *known)
    return values, q.reshape(shape), policy.reshape(horizon, states, runs)


def soften(backup: Backup, shape: tuple[int, ...], temperature: Array) -> tuple[Array, Array]:
    """V_0 and the Boltzmann policy (H, S, A, runs), where V_h = τ logsumexp(Q_h / τ)."""
    horizon, _, states, runs = shape
    tau = flatten(jnp.broadcast_to(temperature, (states, runs)))

    def step(values: Array, stage: Array) -> tuple[Array, Array]:
        q = flatten(backup(values, stage), 1)
        best = settle(fold(jnp.maximum, q, 0))
        weights = settle(jnp.exp((q - best) / tau))
        total = settle(fold(jnp.add, weights, 0))
        return best + tau * jnp.log(total), settle(weights / total)

    values, policy = _induct(step, horizon, states, runs)
    return values, policy.reshape(shape).swapaxes(1, 2)


def policy_values(dynamics: Dynamics, rewards: Array, policy: Array) -> Array:
    """V_0 (S, runs) of a policy: actions (H, S, runs) or probabilities (H, S, A, runs)."""
    horizon, states, *_, runs = policy.shape
    if policy.shape[2:] == (1,) and states >= ROW_STATES and dynamics.matrix is not None:
        return _follow_rows(dynamics, rewards, policy)
    backup = bellman(dynamics, rewards, horizon)
    choices = flatten(policy, 1) if policy.ndim == 3 else flatten(policy.swapaxes(1, 2), 2)

    def step(values: Array, stage: Array) -> tuple[Array, None]:
        return chosen_values(flatten(backup(values, stage), 1), at_stage(choices, stage)), None

    return _induct(step, horizon, states, runs)[0]


def centre(rewards: Array) -> tuple[Array, Array]:
    """An MDP's rewards (S, A, runs) in this module's layout and less a constant for each run, and that constant.

    It is the point of their range nearest to 0. A shift changes no policy, but a large one would leave float32 few
    digits for the differences between actions.
    """
    flat = lax.stop_gradient(rewards).reshape(-1, rewards.shape[-1])
    shift = settle(jnp.clip(0, fold(jnp.minimum, flat, 0), fold(jnp.maximum, flat, 0)))
    return settle(rewards).swapaxes(-2, -3) - shift, shift


def at_stage(tables: T, stage: Array, stage_dependent: bool = True) -> T:
    """One stage of each table, if they have a stage axis."""
    if not stage_dependent:
        return tables
    return jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, stage, 0, False, allow_negative_indices=False), tables)


def _follow_rows(dynamics: Dynamics, rewards: Array, policy: Array) -> Array:
    """Runs side by side need every action's row of the table. A single run reads only the rows that it plays."""
    horizon, states, runs = policy.shape
    earned = flatten(rewards, rewards.ndim - 3)

    def step(values: Array, stage: Array) -> tuple[Array, None]:
        pairs = settle(at_stage(policy, stage)[:, 0] * states + jnp.arange(states, dtype=jnp.int32))
        now, paid = at_stage(dynamics, stage, dynamics.stage_dependent), at_stage(earned, stage, earned.ndim == 2)
        return rows(paid, pairs) + now.expect_after(pairs, values[:, 0]), None

    return _induct(step, horizon, states, runs)[0]


def _reuse(backup: Backup, values: Array, stage: Array, known_values: Array, known_q: Array) -> tuple[Array, ...]:
    """Q, and the last V that was backed up with its Q. Far from the end, V grows by the same amount in every state.

    If it has, to within the tolerance of a tie, then Q has grown by that amount too.
    """
    growth = settle(values - known_values)
    uneven = settle((abs(growth - growth[0]) > TIE_TOLERANCE * abs(values)).astype(jnp.int32))
    known_values, known_q, gain = lax.cond(
        uneven.sum() > 0,
        lambda: (values, flatten(backup(values, stage), 1), jnp.float32(0)),
        lambda: (known_values, known_q, growth[0, 0]),
    )
    return settle(known_q + gain), known_values, known_q


def _induct(step: Callable[..., Any], horizon: int, states: int, runs: int, *kept: Array) -> tuple[Array, Any]:
    """Scan `V_h, output, *kept = step(V_{h+1}, h, *kept)` back from V_H = 0. The step returns V flat."""

    def back(carry: list[Array], stage: Array) -> tuple[list[Array], Any]:
        values, output, *kept = step(carry[0].reshape(states, runs), stage, *carry[1:])
        return [values, *kept], output

    last = [jnp.zeros(states * runs, jnp.float32), *kept]
    (values, *_), outputs = lax.scan(back, last, jnp.arange(horizon, dtype=jnp.int32), reverse=True)
    return values.reshape(states, runs), outputs
