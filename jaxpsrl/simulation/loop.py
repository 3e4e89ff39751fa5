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
from jaxpsrl.random._stream import Stream, run_stream, split
from jaxpsrl.simulation.batching import batched, draw_truths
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
    stream: Stream


def start(job: Job, run: Array, member: Array) -> tuple[World, Runs]:
    """Set up the runs with these numbers. If the problem is a batch, `member` says which MDP each one faces."""
    for_truth, for_episodes = split(jax.vmap(run_stream, (None, 0), -1)(job.key, run))
    problem, width = job.problem, len(run)

    def first_state(problem: MDP | Prior) -> Any:
        return job.agent.init(Task.of(problem, job.episodes))

    if isinstance(problem, Prior):
        truth, state = draw_truths(problem, for_truth), for_runs(first_state(problem), width)
    elif problem.batch_shape:
        truth = jax.tree.map(lambda x: jnp.moveaxis(x[member], 0, -1), problem)
        state = jax.vmap(first_state, -1, -1)(truth)
    else:
        truth, state = for_runs(problem, 1), for_runs(first_state(problem), width)
    return World.of(truth, job.successors), Runs(state, Sum.zeros((width,)), Sum.zeros((width,)), for_episodes)


def episode(agent: Agent, world: World, runs: Runs, number: Array) -> Runs:
    """Plan, score, play and learn once. `number` counts from 0."""
    for_agent, for_world = split(runs.stream.child(number))
    learner = batched(agent, runs.state, world.sizes)
    policy = settle(learner.policy(runs.state, for_agent))
    trajectory = world.play(policy, for_world)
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
