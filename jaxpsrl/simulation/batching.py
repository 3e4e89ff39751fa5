"""Making an agent act for a chunk of runs, whether it was written for one run or for many."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import for_runs
from jaxpsrl._checks import ROW_TOLERANCE
from jaxpsrl._record import STATIC, Record
from jaxpsrl.agents import Agent
from jaxpsrl.mdp import MDP, Sizes, Trajectory
from jaxpsrl.planning.induction import require_policy_shape
from jaxpsrl.priors import Prior
from jaxpsrl.random._stream import Stream


def batched(agent: Agent, state: Any, sizes: Sizes) -> Any:
    """An object with the agent's `policy` and `update`, for states that end in a run axis."""
    priors = [x for x in jax.tree.leaves(state, is_leaf=lambda x: isinstance(x, Prior)) if isinstance(x, Prior)]
    return for_runs(agent, 1) if all(map(_takes_runs_last, (agent, *priors))) else Vmapped(agent, sizes)


def draw_truths(prior: Prior, stream: Stream) -> MDP:
    """One MDP for each run, along a trailing axis."""
    if _takes_runs_last(prior):
        native: Any = for_runs(prior, *stream.runs)
        return native.sample(stream)
    return jax.vmap(prior.sample, out_axes=-1)(stream.to_key())


def _takes_runs_last(part: Record) -> bool:
    # Not inherited: a subclass may override a method with code for one run.
    return vars(type(part)).get("runs_last", False)


@dataclass(frozen=True, eq=False)
class Vmapped(Record):
    """A user's agent. It gets JAX keys, and its policies are checked."""

    agent: Agent
    sizes: Sizes = field(metadata=STATIC)

    def policy(self, state: Any, stream: Stream) -> Array:
        return jax.vmap(self._checked_policy, (-1, 0), -1)(state, stream.to_key())

    def update(self, state: Any, trajectory: Trajectory) -> Any:
        return jax.vmap(self.agent.update, -1, -1)(state, trajectory)

    def _checked_policy(self, state: Any, key: Array) -> Array:
        """An invalid policy is replaced by one that makes the regret NaN, which the runner reports."""
        policy = jnp.asarray(self.agent.policy(state, key))
        require_policy_shape(f"The policy of {type(self.agent).__name__}", policy.shape, self.sizes)
        if policy.ndim == 2:
            policy = policy[..., None] == jnp.arange(self.sizes.actions)
        policy = policy.astype(jnp.float32)
        valid = (policy >= 0).all() & (abs(policy.sum(-1) - 1) <= ROW_TOLERANCE).all()
        return jnp.where(valid, policy, jnp.nan)
