"""Compiling the episode loop: XLA's options, and the form in which a CPU plays the package's own agents."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxpsrl._arrays import in_one_kernel, settle
from jaxpsrl.agents import Agent
from jaxpsrl.simulation import loop
from jaxpsrl.simulation.world import World

T = TypeVar("T")

DISABLED_CPU_PASSES = (
    "cse_barrier_expander",  # drops the barriers of `settle`
    "small-while-loop-hoisting",  # cannot compile those barriers
    "dot-library-rewriter",  # hands reductions to a library that is many times slower at our shapes
    "cpu-parallel-task-assigner",  # splits each kernel over the cores, which already have a chunk each
)
CPU_OPTIONS = {
    "xla_disable_hlo_passes": ",".join(DISABLED_CPU_PASSES),
    "xla_cpu_multi_thread_eigen": False,  # a product's rounding could depend on the number of cores
    "xla_backend_optimization_level": 1,  # higher levels unroll short loops, which then stay scalar
}
# Only for the package's own code, since they change arithmetic.
KERNEL_OPTIONS = CPU_OPTIONS | {
    "xla_cpu_enable_fast_min_max": True,  # one instruction and not five, but it may lose a NaN
    "xla_disable_hlo_passes": ",".join([*DISABLED_CPU_PASSES, "tree_reduction_rewriter"]),  # stores a sum's terms
}


@functools.cache
def compiled(function: Callable[..., Any], backend: str, *static: str) -> Any:
    """`jax.jit`, with the options that the episode loop needs on this backend."""
    return jax.jit(function, static_argnames=static, compiler_options=CPU_OPTIONS if backend == "cpu" else None)


@jax.jit(static_argnames=("room", "lanes"), compiler_options=KERNEL_OPTIONS)
def advance_in_groups(
    agent: Agent, world: World, runs: loop.Runs, done: Array, count: Array, groups: Array, room: int, lanes: int
) -> tuple[loop.Runs, dict[str, Array]]:
    """`loop.advance` as one CPU kernel, for the chunk's first `groups` groups of `lanes` runs, one after another."""

    def advance(world: World, runs: loop.Runs, count: Array) -> tuple[loop.Runs, dict[str, Array]]:
        return as_one_kernel(lambda: loop.advance(agent, world, runs, done, count, room))

    def by_run(x: Array) -> bool:
        return x.shape[-1:] == runs.stream.runs

    # This loop stays outside the kernel: JAX 0.12 would see its copies as parallel work, and make no kernel at all.
    def group(number: Array, carry: tuple[loop.Runs, dict[str, Array]]) -> tuple[loop.Runs, dict[str, Array]]:
        def read(x: Array) -> Array:
            return lax.dynamic_slice_in_dim(x, number * lanes, lanes, -1) if by_run(x) else x

        def write(x: Array, part: Array) -> Array:
            return lax.dynamic_update_slice_in_dim(x, part, number * lanes, -1) if by_run(x) else x

        own_world, own = world if world.shared else jax.tree.map(read, world), jax.tree.map(read, carry[0])
        ended = own.learning is not None and own.learning.stop and (own.learning.time > 0).all()
        return jax.tree.map(write, carry, advance(own_world, own, jnp.where(ended, 0, count)))

    if runs.stream.runs == (lanes,):
        return advance(world, runs, count)
    return lax.fori_loop(jnp.int32(0), groups, group, (runs, loop.records(world, runs, room)))


def as_one_kernel(function: Callable[[], T]) -> T:
    """Compile the function whole, loops included. XLA's runtime would otherwise dispatch each of its steps.

    It must hold no scatter, sort or callback, so users' code never comes here.
    """
    with in_one_kernel(True):
        traced, shapes = jax.make_jaxpr(function, return_shape=True)()

    @jax.jit
    def kernel(inputs: list[Array]) -> tuple[list[Array], list[Array]]:
        # XLA aborts if it optimises away every use of an input, so each is also an output.
        with in_one_kernel(True):
            return jax.core.eval_jaxpr(traced.jaxpr, inputs), [settle(x) for x in inputs]

    outputs = set_xla_metadata(kernel(traced.consts), xla_cpu_small_call="true", inlineable="false")
    return jax.tree.unflatten(jax.tree.structure(shapes), lax.optimization_barrier(outputs)[0])
