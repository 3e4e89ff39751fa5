"""The loop over the episodes of one run."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler.keys import run_key
from jaxpsrl._precision import Sum
from jaxpsrl._record import Record
from jaxpsrl.planning.models import BLOCK
from jaxpsrl.simulation.episode import play_episode
from jaxpsrl.simulation.job import Arrays, Job, State
from jaxpsrl.simulation.world import World


@dataclass(frozen=True, eq=False)
class Run(Record):
    """What a run carries from one episode to the next.

    Attributes:
        policy: the latest, as probabilities, if it is kept.
        learning_time: with a threshold, the first K at which the mean regret over episodes 1 to K was at most that; 0
            until then.
        trespass: as in `Episode`, of the first episode that had one.
    """

    state: State
    totals: dict[str, Sum]
    key: Array
    policy: Array | None
    learning_time: Array | None
    trespass: Array | None


@jax.jit
def start(job: Job, number: Array, member: Array) -> tuple[World, Run]:
    """Set up the run with this number. If the problem is a batch, `member` says which MDP it faces."""
    for_truth, for_agent, for_episodes = jax.random.split(run_key(job.key, number), 3)
    truth, state = job.begin(job.agent, job.problem, job.episodes, job.successors, member, for_truth, for_agent)
    # A conjugate draw's gaps are random, so the digits that a designed MDP's least gaps need would be wasted on it.
    world = World.of(truth, job.successors, block=BLOCK if job.drawn else 1)
    totals = {name: Sum.zeros() for name in _totals(job)}
    policy = jnp.zeros((job.sizes.horizon, job.sizes.states, job.sizes.actions), jnp.float32)
    learning_time = None if job.threshold is None else jnp.int32(0)
    trespass = None if truth.setting.mask is None else jnp.int32(-1)
    return world, Run(state, totals, for_episodes, policy if "policy" in job.keep else None, learning_time, trespass)


@jax.jit
def episode(job: Job, world: World, run: Run, number: Array) -> tuple[Run, Arrays]:
    """Play one episode and add it to the totals. `number` counts from 0. Also returns what is recorded, by name."""
    played = play_episode(job, world, run.state, jax.random.fold_in(run.key, number))
    gains = {"regret": played.checked_regret, "reward": world.collected(played.steps)}
    if "realised_regret" in job.keep:
        gains["realised_regret"] = world.realised_regret(played.steps)
    after = run.replace(state=played.state, totals={name: run.totals[name].add(gain) for name, gain in gains.items()})
    if run.trespass is not None and played.trespass is not None:
        after = after.replace(trespass=jnp.where(run.trespass < 0, played.trespass, run.trespass))

    recorded = {name: total.value for name, total in after.totals.items()}
    if "imagined" in job.keep:
        value = None if played.plan is None else played.plan.value
        recorded["imagined"] = jnp.float32(jnp.nan) if value is None else value
    if "trajectories" in job.keep:
        recorded |= vars(played.steps)
    if "policy" in job.keep:
        assert played.plan is not None
        policy = played.plan.policy
        after = after.replace(
            policy=policy if policy.ndim == 3 else jax.nn.one_hot(policy, job.sizes.actions, dtype=jnp.float32)
        )
    return _note_learning(job, run, after, number + 1), recorded


def advance(job: Job, world: World, run: Run, done: Array, count: Array | int, room: int) -> tuple[Run, Arrays]:
    """Play `count` more episodes, at most `room`. What they record gets a leading axis of length `room`."""

    def play(i: Array, carry: tuple[Run, Arrays]) -> tuple[Run, Arrays]:
        run, recorded = episode(job, world, carry[0], done + i)
        return run, jax.tree.map(lambda rows, row: lax.dynamic_update_index_in_dim(rows, row, i, 0), carry[1], recorded)

    blank = records(job, room)
    contradicted = blank.pop("contradicted")
    run, recorded = lax.fori_loop(jnp.int32(0), count, play, (run, blank))
    return run, recorded | {"contradicted": contradicted | job.contradicted(run.state)}


def records(job: Job, room: int) -> Arrays:
    """Blank arrays for what so many episodes record, and for whether the beliefs were contradicted after them."""
    blank = {name: jnp.zeros(room, jnp.float32) for name in _totals(job) | (job.keep & {"imagined"})}
    if "trajectories" in job.keep:
        kinds = {"states": jnp.int32, "actions": jnp.int32, "rewards": jnp.float32, "next_states": jnp.int32}
        blank |= {name: jnp.zeros((room, job.sizes.horizon), kind) for name, kind in kinds.items()}
    return blank | {"contradicted": jnp.bool(False)}


def _totals(job: Job) -> set[str]:
    return {"regret", "reward"} | (job.keep & {"realised_regret"})


def _note_learning(job: Job, before: Run, after: Run, episodes: Array) -> Run:
    if before.learning_time is None or job.threshold is None:
        return after
    had_learned = before.learning_time > 0
    # A stopped run plays on beside the others, and what it records is dropped. Only what is kept must hold still.
    if job.stop and job.keep & {"policy", "agent_state"}:
        old, new = (before.state, before.policy), (after.state, after.policy)
        state, policy = jax.tree.map(lambda old, new: old if new is old else jnp.where(had_learned, old, new), old, new)
        after = after.replace(state=state, policy=policy)
    learns = ~had_learned & (after.totals["regret"].value <= job.threshold * episodes.astype(jnp.float32))
    return after.replace(learning_time=jnp.where(learns, episodes, before.learning_time))
