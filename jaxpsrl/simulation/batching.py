"""Making an agent act for a chunk of runs, whether it was written for one run or for many."""

import functools
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._arrays import for_runs, in_float32, map_runs
from jaxpsrl._checks import ROW_TOLERANCE
from jaxpsrl._record import STATIC, Record
from jaxpsrl.agents.base import Agent, ChunkAgent, Plan, built_in, update_with_key
from jaxpsrl.agents.replanning import Decision
from jaxpsrl.agents.warm_start import WarmStart
from jaxpsrl.mdp import Sizes, Trajectory
from jaxpsrl.planning.induction import require_policy_shape
from jaxpsrl.random._stream import Stream


def is_native(agent: Agent) -> bool:
    """Whether its methods for a chunk are the real ones. A subclass may have overridden those for one run."""
    names = "plan", "policy", "decide", "act", "update"
    return isinstance(agent, ChunkAgent) and all(built_in(getattr(agent, name, agent.plan)) for name in names)


def compacts(agent: Agent) -> bool:
    """Whether it stores its counts by the successor lists of a sparse MDP. A user's agent never sees those."""
    return isinstance(agent, ChunkAgent) and agent.compacts and is_native(agent)


def all_built_in(value: Any) -> bool:
    """Whether no class or function of a user's is in it, at any depth."""
    if isinstance(value, Record):
        return built_in(type(value)) and all(all_built_in(part) for part in vars(value).values())
    parts = jax.tree.leaves(value, is_leaf=lambda x: isinstance(x, Record) or callable(x))
    return all(all_built_in(part) if isinstance(part, Record) else not callable(part) for part in parts)


def unwrapped(agent: Agent) -> Agent:
    """A warm start changes only the first state."""
    return unwrapped(agent.agent) if type(agent) is WarmStart else agent


def batched(agent: Agent, sizes: Sizes) -> Any:
    """An object with `update_runs`, and `plan_runs` or `decide_runs`."""
    agent = unwrapped(agent)
    return for_runs(in_float32(agent), 1) if is_native(agent) else Vmapped(agent, sizes)


@dataclass(frozen=True, eq=False)
class Vmapped(Record):
    """A user's agent. It gets JAX keys, and its policies are checked."""

    agent: Any
    sizes: Sizes = field(metadata=STATIC)

    def plan_runs(self, state: Any, stream: Stream) -> Plan:
        return map_runs(self._checked_plan, state, stream.to_key())

    def decide_runs(self, state: Any, stage: Array, position: Array, stream: Stream) -> Decision:
        action = map_runs(lambda state, *rest: self.agent.act(state, stage, *rest), state, position, stream.to_key())
        if jnp.shape(action) != position.shape:
            raise ValueError(f"{type(self.agent).__name__}.act must return one action, not an array.")
        return Decision(jnp.where(action % 1 == 0, action, -1).astype(jnp.int32), jnp.float32(jnp.nan))

    def update_runs(self, state: Any, trajectory: Trajectory, stream: Stream) -> Any:
        return map_runs(functools.partial(update_with_key, self.agent), state, trajectory, stream.to_key(), like=state)

    def _checked_plan(self, state: Any, key: Array) -> Plan:
        """An invalid policy is replaced by one that makes the regret NaN, which the runner reports."""
        plan = self.agent.policy(state, key)
        policy, value = (plan.policy, plan.value) if isinstance(plan, Plan) else (plan, jnp.nan)
        require_policy_shape(f"The policy of {type(self.agent).__name__}", jnp.shape(policy), self.sizes)
        if policy.ndim == 2:
            policy = policy[..., None] == jnp.arange(self.sizes.actions)
        policy = policy.astype(jnp.float32)
        valid = (policy >= 0).all() & (abs(policy.sum(-1) - 1) <= ROW_TOLERANCE).all()
        return Plan(jnp.where(valid, policy / policy.sum(-1, keepdims=True), jnp.nan), jnp.float32(value))
