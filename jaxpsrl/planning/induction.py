"""Solving an MDP and evaluating a policy, by backward induction."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpsrl import _checks
from jaxpsrl._arrays import fold, for_runs, only_run
from jaxpsrl._record import Record
from jaxpsrl.mdp import MDP, Sizes
from jaxpsrl.planning.backup import bellman, centre, maximise, policy_values
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.random._stream import Key, Stream, as_stream


@dataclass(frozen=True, eq=False)
class Solution(Record):
    """Optimal values `q` (H, S, A), an optimal `policy` (H, S), and its expected total reward, `value`."""

    q: Array
    policy: Array
    value: Array


@jax.jit
def solve(mdp: MDP, key: Key | None = None) -> Solution:
    """Solve an MDP. With a key, ties between actions are broken uniformly; without one, the first action wins."""
    _require_single(mdp, "solve")
    stream = None if key is None else as_stream(key)
    if not mdp.runs_last:
        return only_run(solve(for_runs(mdp, 1).replace(runs_last=True), for_runs(stream, 1)))
    return solve_runs(Dynamics.of(mdp.transitions), mdp.rewards, mdp.initial, mdp.horizon, stream)


def solve_runs(dynamics: Dynamics, rewards: Array, initial: Array, horizon: int, stream: Stream | None) -> Solution:
    """`solve` for a chunk of runs, from the parts of their MDPs."""
    rewards, shift = centre(rewards)
    backup, shape = bellman(dynamics, rewards, horizon), (horizon, *rewards.shape[-3:])
    values, q, policy = maximise(backup, shape, stream, steady=not dynamics.stage_dependent)
    steps_left = jnp.arange(horizon, 0, -1, dtype=jnp.float32)[:, None, None, None]
    value = fold(jnp.add, initial * values, 0) + horizon * shift
    return Solution(q.swapaxes(1, 2) + steps_left * shift, policy, value)


def evaluate(mdp: MDP, policy: ArrayLike | list[Any]) -> Array:
    """The expected total reward of a policy: (H, S) actions, or (H, S, A) probabilities."""
    _require_single(mdp, "evaluate")
    return _evaluate(for_runs(mdp, 1), _checked_policy(policy, mdp.sizes)[..., None])


def require_policy_shape(name: str, shape: tuple[int, ...], sizes: Sizes) -> None:
    full = (sizes.horizon, sizes.states, sizes.actions)
    if shape not in (full[:2], full):
        raise ValueError(f"{name} has shape {shape}, but must be {full[:2]} actions or {full} probabilities.")


@jax.jit
def _evaluate(mdp: MDP, policy: Array) -> Array:
    rewards, shift = centre(mdp.rewards)
    values = policy_values(Dynamics.of(mdp.transitions), rewards, policy)
    return (fold(jnp.add, mdp.initial * values, 0) + mdp.horizon * shift)[0]


def _checked_policy(policy: Any, sizes: Sizes) -> Array:
    array = _checks.real_array("policy", policy)
    require_policy_shape("policy", array.shape, sizes)
    if array.ndim == 3:
        _checks.distributions("policy", array, ("stage", "state", "action"))
        return jnp.asarray(array, jnp.float32)
    rule = f"an action from 0 to {sizes.actions - 1}"
    _checks.require("policy", array, lambda x: np.isin(x, np.arange(sizes.actions)), rule, ("stage", "state"))
    return jnp.asarray(array, jnp.int32)


def _require_single(mdp: MDP, function: str) -> None:
    if not isinstance(mdp, MDP):
        raise TypeError(f"{function} takes an MDP, not {type(mdp).__name__}. A prior gives one with sample or mean.")
    if mdp.batch_shape:
        raise ValueError(f"{function} takes one MDP, not a batch of shape {mdp.batch_shape}. Use jax.vmap({function}).")
