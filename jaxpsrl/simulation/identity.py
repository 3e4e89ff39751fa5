"""What a prepared agent does on a problem, read from the traces of their methods."""

import hashlib
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr
from jax.interpreters.partial_eval import dce_jaxpr

from jaxpsrl._compiler.identity import array_digest, fingerprint
from jaxpsrl.agents import Agent, StepAgent, Task, WarmStart
from jaxpsrl.mdp import MDP, Step, Trajectory
from jaxpsrl.priors import Prior


def identity(agent: Agent, problem: MDP | Prior) -> str:
    """A SHA-256 of the code and the arrays that decide how runs go. It is the same in every process."""
    agent, problem = jax.tree.map(jnp.asarray, (agent, problem))
    traces = list(_traces(agent, problem))
    if isinstance(problem, Prior):
        traces.append(jax.make_jaxpr(lambda prior: (prior.sample(jax.random.key(0)), prior.mean()))(problem))
    parts = [fingerprint(trace.jaxpr, lasting=True) for trace in traces]
    parts += map(array_digest, jax.tree.leaves([agent, problem, [trace.consts for trace in traces]]))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


def reads_episodes(agent: Agent, problem: MDP | Prior) -> bool:
    """Whether `task.episodes` can reach a decision. Holding it in the state is not enough."""
    init, turn = (trace.jaxpr for trace in _traces(*jax.tree.map(jnp.asarray, (agent, problem))))
    size = len(init.outvars)
    decision = [True] * (len(turn.outvars) - size)
    # The parts of the state that matter are those that a decision reads, and those that they are updated from.
    matters = [False] * size
    while True:
        read = dce_jaxpr(turn, matters + decision)[1][:size]
        more = [old or new for old, new in zip(matters, read, strict=True)]
        if more == matters:
            return dce_jaxpr(init, matters)[1][0]
        matters = more


def _traces(agent: Agent, problem: MDP | Prior) -> tuple[ClosedJaxpr, ClosedJaxpr]:
    """Those of `init`, and of one decision and update."""
    replans = isinstance(_unwrapped(agent), StepAgent)

    def init(episodes: Array, agent: Agent, problem: MDP | Prior) -> Any:
        return agent.init(Task.of(problem, episodes))

    def turn(state: Any, agent: Agent, steps: Any, key: Array) -> tuple[Any, Any]:
        if replans:
            decision = _unwrapped(agent).act(state, steps.stage[0], steps.states[0], key)
        else:
            decision = agent.policy(state, key)
        return agent.update(state, steps), decision

    length = 1 if replans else problem.horizon
    whole: Any = jax.ShapeDtypeStruct((length,), jnp.int32)
    real: Any = jax.ShapeDtypeStruct((length,), jnp.float32)
    steps = Step(whole, whole, real, whole, whole) if replans else Trajectory(whole, whole, real, whole)
    first, state = jax.make_jaxpr(init, return_shape=True)(jnp.int32(1), agent, problem)
    return first, jax.make_jaxpr(turn)(state, agent, steps, jax.random.key(0))


def _unwrapped(agent: Agent) -> Any:
    return _unwrapped(agent.agent) if isinstance(agent, WarmStart) else agent
