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
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.planning.models import BLOCK, centre, optimise, policy_values
from jaxpsrl.random._stream import Key, Stream, as_stream

FINE_BLOCK = 32  # its values are rounded to about 2e-6 of the rewards' range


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
    stream = None if key is None else for_runs(as_stream(key), 1)
    return only_run(solve_runs(for_runs(mdp, 1), stream, block=FINE_BLOCK))


def solve_runs(mdp: MDP, stream: Stream | None, dynamics: Dynamics | None = None, block: int = BLOCK) -> Solution:
    """`solve` for a chunk of runs. Any `dynamics` take the place of the MDP's transitions."""
    rewards, shift, width = centre(mdp.rewards, mdp.reward_residuals)
    dynamics = Dynamics.of(mdp.transitions) if dynamics is None else dynamics
    values, policy, q, levels = optimise(dynamics, rewards, width, mdp.horizon, stream, mdp.reward_logits, block)
    steps_left = jnp.arange(mdp.horizon, 0, -1, dtype=jnp.float32)[:, None, None]
    value = fold(jnp.add, mdp.initial * values, 0) + mdp.horizon * shift
    return Solution(q.swapaxes(1, 2) + (levels + steps_left * shift)[:, :, None], policy, value)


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
    rewards, shift, _ = centre(mdp.rewards, mdp.reward_residuals)
    values = policy_values(Dynamics.of(mdp.transitions), rewards, policy, FINE_BLOCK)
    return (fold(jnp.add, mdp.initial * values, 0) + mdp.horizon * shift)[0]


def _checked_policy(policy: Any, sizes: Sizes) -> Array:
    array = _checks.real_array("policy", policy)
    require_policy_shape("policy", array.shape, sizes)
    if array.ndim == 3:
        return jnp.asarray(_checks.distributions("policy", array, ("stage", "state", "action")), jnp.float32)
    rule = f"an action from 0 to {sizes.actions - 1}"
    _checks.require("policy", array, lambda x: np.isin(x, np.arange(sizes.actions)), rule, ("stage", "state"))
    return jnp.asarray(array, jnp.int32)


def _require_single(mdp: MDP, function: str) -> None:
    if not isinstance(mdp, MDP):
        raise TypeError(f"{function} takes an MDP, not {type(mdp).__name__}. A prior gives one with sample or mean.")
    if mdp.batch_shape:
        raise ValueError(f"{function} takes one MDP, not a batch of shape {mdp.batch_shape}. Use jax.vmap({function}).")
