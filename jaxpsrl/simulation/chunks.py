"""The loop for a chunk: the runs of one call from the host, and a sweep's unit of work.

Every array of a chunk ends in an axis of runs, of length 1 if all of them share it.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._compiler import Program, for_each_run, in_groups, shared, widened, with_room
from jaxpsrl._compiler.widths import Load, load_of
from jaxpsrl.simulation import loop
from jaxpsrl.simulation.job import Arrays, Job
from jaxpsrl.simulation.loop import Run
from jaxpsrl.simulation.world import World


@Program
def start(job: Job, numbers: Array, members: Array) -> tuple[World, Run]:
    world, runs = for_each_run(functools.partial(loop.start, job), numbers, members)
    runs = runs.replace(**widened({"totals": runs.totals, "learning_time": runs.learning_time}, len(numbers)))
    return world, with_room(functools.partial(_next, job), runs, world, runs=len(numbers))


def _advance(job: Job, world: World, runs: Run, done: Array, count: Array | int, room: int) -> tuple[Run, Arrays]:
    after, recorded = for_each_run(lambda world, run: loop.advance(job, world, run, done, count, room), world, runs)
    after = jax.tree.map(lambda new, old: widened(new, old.shape[-1]), after, runs)
    return after, widened(recorded, runs.key.shape[-1])


def _advance_in_groups(
    job: Job, world: World, runs: Run, done: Array, count: Array, groups: Array, room: int, lanes: int
) -> tuple[Run, Arrays]:
    """Only for the first `groups` groups of `lanes` runs, one after another."""
    if (width := runs.key.shape[-1]) == lanes:
        return _advance(job, world, runs, done, count, room)

    def play(world: World, carry: tuple[Run, Arrays]) -> tuple[Run, Arrays]:
        return _advance(job, world, carry[0], done, count, room)

    def any_playing(carry: tuple[Run, Arrays]) -> Array | bool:
        return (carry[0].learning_time == 0).any() if job.stop else True  # type: ignore[union-attr]

    return in_groups(play, world, (runs, widened(shared(loop.records(job, room)), width)), lanes, groups, any_playing)


advance_in_groups = Program(_advance_in_groups, "room", "lanes")
# Unless its length is a constant, a device's loop asks the host after each episode whether to go on.
advance_by = Program(_advance, "count", "room")


@Program
def kept_states(job: Job, runs: Run) -> Any:
    kept = job.kept
    assert kept is not None
    return for_each_run(lambda state, _: kept(state), runs.state, runs.key)


def load(job: Job) -> Load:
    """What one run needs, from the trace of an episode."""
    return _load(*outline(job))


def outline(job: Job) -> tuple[Any, tuple[jax.ShapeDtypeStruct, ...]]:
    """All that its traces depend on, in a form that can be hashed."""
    arrays, structure = jax.tree.flatten(job)
    kinds = map(jax.typeof, arrays)
    return structure, tuple(jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in kinds)


@functools.lru_cache(maxsize=256)
def _load(structure: Any, arrays: tuple[jax.ShapeDtypeStruct, ...]) -> Load:
    job = jax.tree.unflatten(structure, arrays)
    numbers = jax.ShapeDtypeStruct((), jnp.uint32), jax.ShapeDtypeStruct((), jnp.int32)
    return load_of(loop.start, _next, job, numbers, job.sizes)


def _next(job: Job, run: Run, world: World) -> Run:
    return loop.episode(job, world, run, jnp.int32(0))[0]
