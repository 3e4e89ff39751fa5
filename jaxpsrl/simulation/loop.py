"""The episode loop, for a chunk of runs side by side. Pure JAX; every array ends in the chunk's run axis."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import Sum, fold, for_runs, settle
from jaxpsrl._record import Record
from jaxpsrl.agents import Agent, Task
from jaxpsrl.mdp import MDP
from jaxpsrl.priors import Prior
from jaxpsrl.random._stream import Stream, as_stream
from jaxpsrl.simulation.batching import batched
from jaxpsrl.simulation.world import World


@dataclass(frozen=True, eq=False)
class Job(Record):
    """What all the runs of a simulation have in common.

    Attributes:
        key: the root of every run's randomness.
        successors: the successor lists of a single MDP, if it is sparse.
    """

    agent: Agent
    problem: MDP | Prior
    episodes: Array
    key: Array
    successors: Array | None


@dataclass(frozen=True, eq=False)
class Runs(Record):
    """What a chunk carries from one episode to the next."""

    state: Any
    regret: Sum
    reward: Sum
    for_world: Stream
    for_agent: Stream


def start(job: Job, run: Array, member: Array) -> tuple[World, Runs]:
    """Set up the runs with these numbers. If the problem is a batch, `member` says which MDP each one faces."""
    problem = job.problem
    batch = isinstance(problem, MDP) and problem.batch_shape

    def one(run: Array, member: Array) -> tuple[MDP, Runs]:
        for_truth, for_world, for_agent = jax.random.split(jax.random.fold_in(job.key, run), 3)
        given = jax.tree.map(lambda x: x[member], problem) if batch else problem
        state = job.agent.init(Task.of(given, job.episodes))
        truth = given.sample(for_truth) if isinstance(given, Prior) else given
        return truth, Runs(state, Sum.zeros(()), Sum.zeros(()), as_stream(for_world), as_stream(for_agent))

    truths, runs = jax.vmap(one, out_axes=-1)(run, member)
    return World.of(truths if batch or isinstance(problem, Prior) else for_runs(problem, 1), job.successors), runs


def episode(agent: Agent, world: World, runs: Runs, number: Array) -> Runs:
    """Plan, score, play and learn once. `number` counts from 0."""
    learner = batched(agent, runs.state, world.sizes)
    policy = settle(learner.policy(runs.state, runs.for_agent.child(number)))
    trajectory = world.play(policy, runs.for_world.child(number))
    return runs.replace(
        state=learner.update(runs.state, trajectory),
        regret=runs.regret.add(world.regret(policy)),
        reward=runs.reward.add(fold(jnp.add, trajectory.rewards, 0)),
    )


def advance(agent: Agent, world: World, runs: Runs, done: Array, count: Array, room: int) -> tuple[Runs, Array]:
    """Play `count` more episodes, at most `room`. Also returns regret and reward after each, (room, 2, runs)."""

    def body(i: Array, carry: tuple[Runs, Array]) -> tuple[Runs, Array]:
        runs = episode(agent, world, carry[0], done + i)
        return runs, lax.dynamic_update_index_in_dim(carry[1], jnp.stack([runs.regret.value, runs.reward.value]), i, 0)

    return lax.fori_loop(jnp.int32(0), count, body, (runs, jnp.zeros((room, 2, *runs.regret.value.shape), jnp.float32)))
