"""Solving an MDP and evaluating a policy, by backward induction."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._compiler import compiled_once, is_tracing
from jaxpsrl._record import Record
from jaxpsrl.models import MDP, Lists
from jaxpsrl.models.policies import checked_policy
from jaxpsrl.planning.backup import looks_ahead
from jaxpsrl.planning.choice import Ties, first_best
from jaxpsrl.planning.models import BLOCK, FINE_BLOCK, Centred, optimise, policy_values
from jaxpsrl.random._scores import for_policy, for_value

MOST_Q = 2**22  # entries that are computed before anyone asks for them
COPIES = 3  # of the outputs, while the blocks of a long episode are joined


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Record):
    """An optimal `policy` (H, S), its expected total reward, `value`, and the optimal values `q` (H, S, A)."""

    _q: Array | MDP
    _policy: Array
    value: Array

    @property
    def policy(self) -> Array:
        # That of a large sparse MDP is stored in fewer bits.
        return self._policy if self._policy.dtype == jnp.int32 else self._kept("_policy", jnp.int32(self._policy))

    @property
    def q(self) -> Array:
        """It is -inf for a forbidden action. For a large sparse MDP it is computed when it is first read."""
        if not isinstance(mdp := self._q, MDP):
            return mdp
        _require_room("Q", mdp, mdp.actions + 1)
        return self._kept("_q", _solve(mdp, None, with_q=True).q)

    def _kept(self, name: str, array: Array) -> Array:
        if not _checks.is_traced(array):
            vars(self)[name] = array
        return array

    def __repr__(self) -> str:
        return f"Solution(value={self.value}, policy={self.policy})"


def solve(mdp: MDP, key: Array | None = None) -> Solution:
    """Solve an MDP. With a key, ties between actions are broken uniformly; without one, the first action wins."""
    _require_single(mdp, "solve")
    if mdp.horizon * mdp.states * mdp.actions <= MOST_Q or is_tracing():
        return _solve(mdp, key, with_q=True)
    with_q = not isinstance(mdp.table, Lists)  # it grows with the horizon, and can dwarf a sparse model
    _require_room("A policy", mdp, 1 + with_q * mdp.actions)
    solution = _solve(mdp, key, with_q=with_q)
    return solution if with_q else solution.replace(_q=mdp)


@compiled_once
def _solve(mdp: MDP, key: Array | None, *, with_q: bool) -> Solution:
    mdp.check_shapes("the caller of solve")
    centred, horizon = Centred.of(mdp, for_policy(mdp.rewards)), mdp.horizon
    logits = None if mdp.reward_logits is None else mdp.setting.restricted(mdp.reward_logits)
    ties = Ties.of(key, mdp.actions, (mdp.states,), logits).replace(reward_range=centred.width)
    ties = ties if with_q else ties.replace(dtype=np.min_scalar_type(-mdp.actions))
    block = FINE_BLOCK if mdp.tolerance is None else BLOCK
    # That mark leaves the last stage's transitions out of a gradient.
    is_marked = isinstance(mdp.table, Array) and mdp.setting.terminal_rewards is None
    table = for_policy(mdp.table) if is_marked else mdp.table  # type: ignore[arg-type]
    values, policy, q, levels = optimise(table, centred.rewards, centred.setting, horizon, ties, block, mdp.tolerance)
    taken_off = centred._replace(shift=for_value(centred.shift, mdp.rewards)).taken_off(horizon)
    q = q.mT + (levels + taken_off[:, None])[..., None]
    value = (mdp.initial * values).sum() + taken_off[0]
    if not looks_ahead(mdp.setting, horizon) and ties.logits is not None:  # the rewards need not be computed
        logits = ties.logits.reshape(mdp.actions, mdp.states)
        best = logits.max(0)
        policy, value = first_best(logits, best)[None], (mdp.initial * jax.nn.sigmoid(best)).sum()
    return Solution(q if with_q else None, policy, value)  # type: ignore[arg-type]


def evaluate(mdp: MDP, policy: Any) -> Array:
    """The expected total reward of a policy.

    Args:
        policy: actions (H, S) or probabilities (H, S, A); or the same at every stage, as (S,), (S, A), or a dict from
            each state's name to an action's.
    """
    _require_single(mdp, "evaluate")
    return value_of(mdp, checked_policy("policy", policy, mdp))


@compiled_once
def value_of(mdp: MDP, policy: Array) -> Array:
    """Of a `checked_policy`."""
    centred = Centred.of(mdp)
    values = policy_values(mdp.table, centred.rewards, centred.setting, policy, mdp.horizon, FINE_BLOCK)
    return (mdp.initial * values).sum() + centred.taken_off(mdp.horizon)[0]


def _require_room(what: str, mdp: MDP, per_state: int) -> None:
    entries = mdp.horizon * mdp.states * per_state
    _checks.fits_in_memory(f"{what} for {mdp.sizes}", 4 * COPIES * entries, "Use a shorter horizon.")


def _require_single(mdp: MDP, function: str) -> None:
    if not isinstance(mdp, MDP):
        raise TypeError(f"{function} takes an MDP, not {type(mdp).__name__}. A prior gives one with sample or mean.")
    if mdp.batch_shape:
        raise ValueError(f"{function} takes one MDP, not a batch of shape {mdp.batch_shape}. Use jax.vmap({function}).")
