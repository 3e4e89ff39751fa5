"""Solving an MDP and evaluating a policy, by backward induction."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpsrl import _checks
from jaxpsrl._compiler import compiled_once
from jaxpsrl._record import Record
from jaxpsrl.models import MDP, Sizes
from jaxpsrl.planning.choice import Ties, first_best
from jaxpsrl.planning.models import BLOCK, FINE_BLOCK, centre, optimise, policy_values
from jaxpsrl.random._scores import for_policy, for_value


@dataclass(frozen=True, eq=False)
class Solution(Record):
    """Optimal values `q` (H, S, A), an optimal `policy` (H, S), and its expected total reward, `value`."""

    q: Array
    policy: Array
    value: Array


def solve(mdp: MDP, key: Array | None = None) -> Solution:
    """Solve an MDP. With a key, ties between actions are broken uniformly; without one, the first action wins."""
    _require_single(mdp, "solve")
    return _solve(mdp, key)


@compiled_once
def _solve(mdp: MDP, key: Array | None) -> Solution:
    mdp.check_shapes("the caller of solve")
    rewards, shift, width = centre(for_policy(mdp.rewards), mdp.reward_residuals)
    ties = Ties.of(key, mdp.actions, (mdp.states,), mdp.reward_logits).replace(reward_range=width)
    block = FINE_BLOCK if mdp.tolerance is None else BLOCK
    values, policy, q, levels = optimise(for_policy(mdp.transitions), rewards, mdp.horizon, ties, block, mdp.tolerance)
    shift, steps_left = for_value(shift, mdp.rewards), jnp.arange(mdp.horizon, 0, -1, dtype=jnp.float32)
    q = q.mT + (levels + steps_left[:, None] * shift)[..., None]
    value = (mdp.initial * values).sum() + mdp.horizon * shift
    if mdp.horizon == 1 and ties.logits is not None:  # they alone decide, so the rewards need not be computed
        logits = ties.logits.reshape(mdp.actions, mdp.states)
        best = logits.max(0)
        policy, value = first_best(logits, best)[None], (mdp.initial * jax.nn.sigmoid(best)).sum()
    return Solution(q, policy, value)


def evaluate(mdp: MDP, policy: ArrayLike | list[Any]) -> Array:
    """The expected total reward of a policy: (H, S) actions, or (H, S, A) probabilities."""
    _require_single(mdp, "evaluate")
    return _evaluate(mdp, _checked_policy(policy, mdp.sizes))


def require_policy_shape(name: str, shape: tuple[int, ...], sizes: Sizes) -> None:
    full = (sizes.horizon, sizes.states, sizes.actions)
    if shape not in (full[:2], full):
        raise ValueError(f"{name} has shape {shape}, but must be {full[:2]} actions or {full} probabilities.")


@compiled_once
def _evaluate(mdp: MDP, policy: Array) -> Array:
    rewards, shift, _ = centre(mdp.rewards, mdp.reward_residuals)
    return (mdp.initial * policy_values(mdp.transitions, rewards, policy, FINE_BLOCK)).sum() + mdp.horizon * shift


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
