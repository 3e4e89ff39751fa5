"""The episode loop, for a chunk of runs side by side. Pure JAX; every array ends in the chunk's run axis."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import Sum, fold, for_runs, settle
from jaxpsrl._record import STATIC, Record
from jaxpsrl.agents import Agent, Task
from jaxpsrl.mdp import MDP
from jaxpsrl.planning.choice import one_hot
from jaxpsrl.planning.models import BLOCK
from jaxpsrl.priors import Conjugate
from jaxpsrl.priors.base import Prior, sample_runs
from jaxpsrl.priors.mixtures import mixtures_in, share_members
from jaxpsrl.random._stream import Stream, run_stream, split
from jaxpsrl.simulation.batching import all_built_in, compacts
from jaxpsrl.simulation.episode import play_episode
from jaxpsrl.simulation.world import World


@dataclass(frozen=True, eq=False)
class Job(Record):
    """What all the runs of a simulation have in common.

    Attributes:
        key: the root of every run's randomness.
        successors: the successor lists of a single MDP, if it is sparse.
        keep: what to record besides regret and reward, as `simulate` names it.
        threshold, stop: the mean regret at which a run has learned, if that is wanted, and whether it then ends.
    """

    agent: Any
    problem: MDP | Prior
    episodes: Array
    key: Array
    successors: Array | None
    keep: frozenset[str] = field(default=frozenset(), metadata=STATIC)
    threshold: Array | None = None
    stop: bool = field(default=False, metadata=STATIC)


@dataclass(frozen=True, eq=False)
class Learning(Record):
    """`time` is the first K at which a run's mean regret over episodes 1 to K was at most `threshold`; 0 until then."""

    time: Array
    threshold: Array
    stop: bool = field(metadata=STATIC)

    def after(self, episodes: Array, regret: Array) -> "Learning":
        learned = (self.time == 0) & (regret <= self.threshold * episodes.astype(jnp.float32))
        return self.replace(time=jnp.where(learned, episodes, self.time))


@dataclass(frozen=True, eq=False)
class Runs(Record):
    """What a chunk carries from one episode to the next. `policy` is the latest, as probabilities, if it is kept."""

    state: Any
    totals: dict[str, Sum]
    policy: Array | None
    stream: Stream
    keep: frozenset[str] = field(metadata=STATIC)
    learning: Learning | None = None

    def stopped(self, count: int) -> bool:
        """On the host: whether the first so many runs have all ended."""
        return self.learning is not None and self.learning.stop and jax.device_get(self.learning.time)[:count].all()


def start(job: Job, run: Array, member: Array) -> tuple[World, Runs]:
    """Set up the runs with these numbers. If the problem is a batch, `member` says which MDP each one faces."""
    for_truth, for_episodes = split(jax.vmap(run_stream, (None, 0), -1)(job.key, run))
    problem, width = job.problem, len(run)

    def first_state(problem: MDP | Prior) -> Any:
        state = job.agent.init(Task.of(problem, job.episodes))
        return job.agent.compact(state, job.successors) if job.successors is not None and compacts(job.agent) else state

    if isinstance(problem, Prior):
        truth = sample_runs(share_members(for_runs(problem, width)), for_truth)
        state = for_runs(first_state(problem), width)
    elif problem.batch_shape:
        truth = jax.tree.map(lambda x: jnp.moveaxis(x[member], 0, -1), problem)
        state = jax.vmap(first_state, -1, -1)(truth)
    else:
        truth, state = for_runs(problem, 1), for_runs(first_state(problem), width)
    totals = {name: Sum.zeros((width,)) for name in {"regret", "reward"} | (job.keep & {"realised_regret"})}
    shape = problem.horizon, problem.states, problem.actions, width
    policy = jnp.zeros(shape, jnp.float32) if "policy" in job.keep else None
    learning = None if job.threshold is None else Learning(jnp.zeros(width, jnp.int32), job.threshold, job.stop)
    # A conjugate draw's gaps are random, so the digits that a designed MDP's least gaps need would be wasted on it.
    world = World.of(truth, job.successors, block=BLOCK if isinstance(problem, Conjugate) else 1)
    if mixtures_in(state) and _has_fixed_members(job, world, state, for_episodes):
        state = share_members(state)
    return world, Runs(state, totals, policy, for_episodes, job.keep, learning)


def _has_fixed_members(job: Job, world: World, state: Any, stream: Stream) -> bool:
    """Whether the state's mixtures have the same members in every run. A user's agent may move them, as particles."""
    if all_built_in((job.agent, job.problem)):
        return True
    if isinstance(job.problem, MDP) and job.problem.batch_shape:
        return False
    try:
        jax.eval_shape(play_episode, job.agent, world, share_members(state), stream)
    except ValueError:
        return False
    return True


def truth_stream(for_episodes: Stream) -> Stream:
    """The stream that `start` drew the true MDPs from."""
    return split(Stream(for_episodes.words))[0]


def episode(agent: Agent, world: World, runs: Runs, number: Array) -> tuple[Runs, dict[str, Array]]:
    """Play one episode and add it to the totals. `number` counts from 0. Also returns what is recorded, by name."""
    played = play_episode(agent, world, runs.state, runs.stream.child(number))
    plan, policy, steps = played.plan, played.plan.policy, played.steps
    gains = {"regret": played.regret, "reward": fold(jnp.add, steps.rewards, 0)}
    gains["realised_regret"] = world.realised_regret(steps)
    totals = {name: total.add(gains[name]) for name, total in runs.totals.items()}

    recorded = {name: total.value for name, total in totals.items()}
    if "imagined" in runs.keep:
        recorded["imagined"] = plan.value
    if "trajectories" in runs.keep:
        recorded |= vars(steps)
    after = runs.replace(state=played.state, totals=totals)
    if runs.policy is not None:
        if policy is None:
            raise ValueError(f"{type(agent).__name__} replans at every step, so it has no policy to keep.")
        actions = jnp.arange(world.sizes.actions, dtype=jnp.int32)[:, None]
        after = after.replace(policy=policy if policy.ndim == 4 else one_hot(policy[:, :, None], actions))
    return _note_learning(runs, after, number), recorded


def _note_learning(before: Runs, after: Runs, number: Array) -> Runs:
    if (learning := before.learning) is None:
        return after
    # A stopped run plays on beside the others, and what it records is dropped. Only what is kept must hold still.
    if learning.stop and before.keep & {"policy", "agent_state"}:
        old, new = (before.state, before.policy), (after.state, after.policy)
        ended = learning.time > 0
        state, policy = jax.tree.map(
            lambda old, new: jnp.where(ended, old, new) if new.shape[-1:] == ended.shape else new, old, new
        )
        after = after.replace(state=state, policy=policy)
    return after.replace(learning=learning.after(number + 1, after.totals["regret"].value))


def advance(
    agent: Agent, world: World, runs: Runs, done: Array, count: Array | int, room: int
) -> tuple[Runs, dict[str, Array]]:
    """Play `count` more episodes, at most `room`. What they record gets a leading axis of length `room`."""

    def body(i: Array, carry: tuple[Runs, dict[str, Array]]) -> tuple[Runs, dict[str, Array]]:
        runs, recorded = episode(agent, world, carry[0], done + i)
        return runs, jax.tree.map(
            lambda all, new: lax.dynamic_update_index_in_dim(all, settle(new), i, 0), carry[1], recorded
        )

    return lax.fori_loop(0, count, body, (runs, records(world, runs, room)))


def records(world: World, runs: Runs, room: int) -> dict[str, Array]:
    """Blank arrays for what so many episodes record."""
    width = runs.stream.runs
    blank = {name: jnp.zeros((room, *width), jnp.float32) for name in runs.totals.keys() | (runs.keep & {"imagined"})}
    if "trajectories" in runs.keep:
        kinds = {"states": jnp.int32, "actions": jnp.int32, "rewards": jnp.float32, "next_states": jnp.int32}
        blank |= {name: jnp.zeros((room, world.sizes.horizon, *width), kind) for name, kind in kinds.items()}
    return blank
