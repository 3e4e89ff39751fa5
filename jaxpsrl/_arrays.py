"""Array operations for the runs-last layout, each in the form that XLA compiles well.

Inside the episode loop an array has its model axes first and one trailing axis of runs, so the vector unit works on
many runs at once. The same code serves a single run, which has no trailing axis. docs/design.md has the reasons.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxpsrl._record import Record

T = TypeVar("T")

UNROLL = 32
LANES = 32  # the fewest runs side by side that LLVM reliably vectorises
TINY_TABLE = 8
WINDOW = 16
_UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

settle_by_branch = jax.make_user_context(False)
"""For code that runs under a user's `jit`, where XLA's CPU compiler drops barriers. It never fuses across a branch."""
in_one_kernel = jax.make_user_context(False)
"""For code that XLA's CPU compiler makes one function of. That can hold no barrier and no scatter."""
_identity = jax.jit(lambda x: x)


class Operation(Protocol):
    """`jnp.add`, `jnp.minimum` or `jnp.maximum`."""

    def __call__(self, x: Array, y: Array, /) -> Array: ...

    def reduce(self, x: Array, /, *, axis: int) -> Array: ...


def settle(x: Array) -> Array:
    """Write x to memory, so that XLA neither recomputes it for each use nor fuses it into a longer, slower loop."""
    if in_one_kernel.value:  # nor does it fuse across a call
        with set_xla_metadata(inlineable="false"):
            return _identity(x)
    if settle_by_branch.value:
        # XLA would turn a choice of two such branches into a select, and fuse that.
        return lax.switch(lax.optimization_barrier(0), [lambda x: x, jnp.zeros_like, jnp.ones_like], x)
    return lax.optimization_barrier(x)


def zero_unless(needed: Array, function: Callable[[], Array], shape: Sequence[int]) -> Array:
    """`function()`, which is all 0 unless it is `needed`. Only inside one kernel is skipping it worth a branch."""
    return lax.cond(needed, function, lambda: jnp.zeros(shape, jnp.float32)) if in_one_kernel.value else function()


def flatten(x: Array, keep: int = 0) -> Array:
    """Merge all but the first `keep` axes, in memory: a fused reshape would divide to find every index."""
    return settle(settle(x).reshape(*x.shape[:keep], math.prod(x.shape[keep:])))


def elementwise(function: Callable[..., Array], *arrays: Array) -> Array:
    """Apply a function as one pass over flat arrays. A short last axis would spoil its vectorisation."""
    arrays = tuple(jnp.broadcast_arrays(*arrays))
    if in_one_kernel.value and arrays[0].ndim and arrays[0].shape[-1] % LANES == 0:
        return settle(function(*arrays))
    return settle(function(*(flatten(x) for x in arrays))).reshape(arrays[0].shape)


def combine(op: Operation, terms: Sequence[Array]) -> Array:
    """Reduce in a tree: a chain would wait on each operation's latency."""
    if len(terms) <= 4:
        return functools.reduce(op, terms)
    return op(combine(op, terms[: len(terms) // 2]), combine(op, terms[len(terms) // 2 :]))


def fold(op: Operation, x: Array, axis: int) -> Array:
    """`op.reduce(x, axis)`, written out slice by slice: XLA's own reduction of an inner axis is 20 times slower."""
    axis %= x.ndim
    length = x.shape[axis]
    if math.prod(x.shape[axis + 1 :]) == 1:
        if op is not jnp.add and x.size == length > UNROLL:  # it would compare floats one at a time
            starts = [*range(0, length - WINDOW, WINDOW), length - WINDOW]
            x = settle(combine(op, [lax.slice_in_dim(x, i, i + WINDOW, axis=axis) for i in starts]))
        return op.reduce(x, axis=axis)
    if length <= UNROLL:
        return combine(op, [lax.index_in_dim(x, i, axis, keepdims=False) for i in range(length)])
    block = -(-length // UNROLL)
    whole = length - length % block
    parts = [lax.slice_in_dim(x, i, i + block, axis=axis) for i in range(0, whole, block)]
    total = fold(op, settle(combine(op, parts)), axis)
    return total if whole == length else op(total, fold(op, lax.slice_in_dim(x, whole, length, axis=axis), axis))


def fold_rows(op: Operation, function: Callable[..., Array], *tables: Array) -> Array:
    """Reduce `function(row number, *rows)` over the tables' rows, which are 1-D."""
    count = len(tables[0])
    if count > UNROLL:
        return fold(op, settle(function(jnp.arange(count, dtype=jnp.int32)[:, None], *tables)), 0)
    # Slicing the inputs and not the result keeps the kernel vectorised when the function reads a scalar.
    return combine(op, [function(jnp.int32(i), *(table[i] for table in tables)) for i in range(count)])


def running_sums(x: Array) -> tuple[Array, Array]:
    """The total along the first axis, and the sums so far. Unlike in `jnp.cumsum`, a 0 changes exactly nothing."""
    return lax.scan(lambda total, term: (total + term, total + term), jnp.zeros_like(x[0]), x)


def flat_index(shape: Sequence[int], index: Sequence[Array]) -> Array:
    """Positions in a flattened table whose axes after the indexed ones are runs."""
    flat = index[0]
    for length, i in zip(shape[1:], index[1:], strict=False):
        flat = flat * length + i
    runs = math.prod(shape[len(index) :])
    return flat if runs == 1 else flat * runs + jnp.arange(runs, dtype=jnp.int32)


def take(table: Array, index: Sequence[Array]) -> Array:
    """`table[index]` for each run. A table whose run axis has length 1 is shared by all runs."""
    return rows(table.ravel(), flat_index(table.shape, index))


def rows(table: Array, index: Array) -> Array:
    """`table[index]`, with no checks of the index."""
    if in_one_kernel.value and table.ndim == 1:  # a gather is scalar, and so is any arithmetic fused with it
        return settle(settle(table).at[settle(index)].get(**_UNCHECKED))
    return table.at[index].get(**_UNCHECKED)


def add_at(table: Array, index: Sequence[Array], values: Array | int) -> Array:
    """`table[index] += values` for each run, where the leading axis of the index is the steps of an episode."""
    entries = math.prod(table.shape[: len(index)])
    if len(index[0]) * entries <= TINY_TABLE:  # a scatter goes one run at a time, and comparing goes a vector at a time
        flat = flat_index(table.shape[: len(index)], index)
        position = jnp.arange(entries).reshape(*table.shape[: len(index)], *[1] * (flat.ndim - 1))
        return sum(
            ((position == i) * value for i, value in zip(flat, jnp.full_like(flat, values, table.dtype), strict=True)),
            table,
        )
    return _scatter(table, index, values, add=True)


def set_at(table: Array, index: Sequence[Array], values: Array) -> Array:
    """`table[index] = values` for each run."""
    return _scatter(table, index, values, add=False)


def _scatter(table: Array, index: Sequence[Array], values: Array | int, add: bool) -> Array:
    places = flat_index(table.shape, index)
    if not in_one_kernel.value:
        at = table.ravel().at[places]
        return (at.add if add else at.set)(values, **_UNCHECKED).reshape(table.shape)
    places, terms = flatten(places.astype(jnp.uint32)), flatten(jnp.full_like(places, values, table.dtype))

    def write(flat: Array, entry: tuple[Array, Array]) -> tuple[Array, None]:
        place, term = entry
        new = term + lax.dynamic_index_in_dim(flat, place, 0, False, allow_negative_indices=False) if add else term
        return lax.dynamic_update_index_in_dim(flat, new, place, 0, allow_negative_indices=False), None

    return settle(lax.scan(write, flatten(table), (places, terms), unroll=8)[0]).reshape(table.shape)


def ranks(x: Array) -> Array:
    """For each entry, how many along the first axis are at most as large. At these sizes it beats XLA's sort."""
    if len(x) > 2 * UNROLL:
        return lax.scan(lambda total, row: (total + (row <= x), None), jnp.zeros_like(x), x, unroll=8)[0]
    return combine(jnp.add, [(row <= x).astype(x.dtype) for row in x])


def descending(x: Array) -> Array:
    """The positions along the first axis, from the greatest entry to the least. No entry may be above 0."""
    position = settle(lax.broadcasted_iota(jnp.int32, x.shape, 0))
    depth = settle(lax.bitcast_convert_type(abs(x), jnp.int32))  # floats from 0 up are in the order of their bits
    earlier = (position[None] - position[:, None]) >> 31
    ahead = -((depth[None] - depth[:, None] + earlier) >> 31)
    return set_at(position, (fold(jnp.add, ahead, 1),), position)


def at_stage(tables: T, stage: Array, stage_dependent: bool = True) -> T:
    """One stage of each table, if they have a stage axis."""
    if not stage_dependent:
        return tables
    return jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, stage, 0, False, allow_negative_indices=False), tables)


def in_float32(tree: T) -> T:
    """With jax_enable_x64, what a user's code computes may be float64. The package's own arithmetic never is."""
    return jax.tree.map(lambda x: x.astype(jnp.float32) if getattr(x, "dtype", None) == jnp.float64 else x, tree)


def for_runs(tree: T, runs: int) -> T:
    """Give every leaf a trailing run axis."""
    return jax.tree.map(lambda x: jnp.broadcast_to(jnp.asarray(x)[..., None], (*jnp.shape(x), runs)), tree)


def map_runs(function: Callable[..., T], *trees: Any, like: Any = None) -> T:
    """`vmap` over the run axis. A leaf whose run axis has length 1 is shared by all runs, and is not copied.

    A result that is `like` a tree has its shared leaves. It is an error if they differ between runs.
    """
    runs = max(x.shape[-1] for x in jax.tree.leaves(trees))

    def axes(tree: Any) -> Any:
        return jax.tree.map(lambda x: -1 if x.shape[-1] == runs else None, tree)

    inputs = jax.tree.map(lambda x: x if x.shape[-1] == runs else x[..., 0], trees)
    if like is None or all(x.shape[-1] == runs for x in jax.tree.leaves(like)):
        return jax.vmap(function, axes(trees), -1)(*inputs)
    result = jax.vmap(function, axes(trees), axes(like))(*inputs)
    return jax.tree.map(lambda new, old: new if old.shape[-1] == runs else new[..., None], result, like)


def only_run(tree: T) -> T:
    """The inverse of `for_runs(tree, 1)`."""
    return jax.tree.map(lambda x: x[..., 0], tree)


@dataclass(frozen=True, eq=False)
class Sum(Record):
    """A running float32 sum with Kahan's compensation. A plain one stops growing after 2^24 equal terms."""

    value: Array
    excess: Array

    @classmethod
    def zeros(cls, shape: Sequence[int]) -> "Sum":
        return cls.of(jnp.zeros(shape, jnp.float32))

    @classmethod
    def of(cls, value: Array) -> "Sum":
        return cls(value, jnp.zeros_like(value))

    def add(self, term: Any) -> "Sum":
        owed = term - self.excess
        # Paying back the excess must not make a total of regrets fall, even in its last bit.
        value = jnp.where(term >= 0, jnp.maximum(self.value + owed, self.value), self.value + owed)
        return Sum(value, (value - self.value) - owed)
