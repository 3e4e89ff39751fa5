"""From a function for one run to one for many. Arrays here end in an axis of runs, of length 1 if they share it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler import backend, rules, scopes
from jaxpsrl._compiler.graph import Graph, graph_of, settled, spread
from jaxpsrl._compiler.walk import across_runs, array_of, operand, walk

assert rules  # imported for their registration


def for_each_run[T](function: Callable[..., T], *trees: Any, own_program: bool = True) -> T:
    """What `jax.vmap(function, -1, -1)` gives, but what all runs share is neither copied nor computed for each.

    Args:
        own_program: whether this is part of a `Program`, and so has its compiler options.
    """
    arrays = jax.tree.leaves(trees)
    graph, structure = _trace(function, trees)
    with scopes.program(max((x.shape[-1] for x in arrays), default=1), backend.target(own_program)):
        outputs = [array_of(x) for x in walk(graph, [operand(x) for x in arrays])]
    return jax.tree.unflatten(structure, outputs)


def with_room[T](step: Callable[..., T], carry: T, *others: Any, runs: int) -> T:
    """The carry of `step(carry, *others)`, with an entry for each run wherever any number of steps would need one."""
    graph, _ = _trace(step, (carry, *others))
    first, fixed = ([int(x.shape[-1] > 1) for x in jax.tree.leaves(tree)] for tree in (carry, others))
    varies = iter(settled(lambda marks: spread(graph, marks + fixed, across_runs), first))
    return jax.tree.map(lambda x: widened(x, runs) if next(varies) else x, carry)


def in_groups[T](
    function: Callable[[Any, T], T],
    fixed: Any,
    carry: T,
    lanes: int,
    groups: Array,
    wanted: Callable[[T], Array | bool],
) -> T:
    """Apply a function of many runs to the first so many groups of `lanes` runs, one after another, where `wanted`."""

    # This loop stays outside any kernel: JAX 0.12 would see its copies as parallel work, and make no kernel at all.
    def group(number: Array, done: T) -> T:
        def read(x: Array, shared: Array) -> Array:
            return shared if x.shape[-1] == 1 else lax.dynamic_slice_in_dim(x, number * lanes, lanes, -1)

        def write(x: Array, part: Array) -> Array:
            return part if x.shape[-1] == 1 else lax.dynamic_update_slice_in_dim(x, part, number * lanes, -1)

        own = jax.tree.map(read, done, carry)

        def apply() -> T:
            return jax.tree.map(write, done, function(jax.tree.map(read, fixed, fixed), own))

        return apply() if (needed := wanted(own)) is True else lax.cond(needed, apply, lambda: done)

    return lax.fori_loop(jnp.int32(0), groups, group, carry)


def shared[T](tree: T) -> T:
    """Give every array an axis of runs that all of them share."""
    return jax.tree.map(lambda x: jnp.asarray(x)[..., None], tree)


def widened[T](tree: T, runs: int) -> T:
    return jax.tree.map(lambda x: jnp.broadcast_to(x, (*x.shape[:-1], runs)), tree)


def _trace(function: Callable[..., Any], trees: Any) -> tuple[Graph, Any]:
    examples = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), trees)
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    return graph_of(closed), jax.tree.structure(shapes)
