"""Reading and writing at computed places, as positions in a flat table. Out of bounds, they do what JAX does."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._compiler import scopes
from jaxpsrl._compiler.graph import Op
from jaxpsrl._compiler.rules.arithmetic import maximum, minimum
from jaxpsrl._compiler.scopes import settle
from jaxpsrl._compiler.values import Expression, Lists, Value, by_entry, flatten, iota, is_copied_flat, unflattened
from jaxpsrl._compiler.walk import rule, runs_of

Write = Callable[[Array, Array], Array]

TINY_TABLE = 8  # a scatter goes one run at a time, and comparing goes a vector at a time
MOST_ENTRIES = 2**31 - 1
UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
WRITES: dict[str, tuple[str, Write]] = {
    "scatter": ("set", lambda old, new: new),
    "scatter-add": ("add", lax.add),
    "scatter-sub": ("subtract", lax.sub),
    "scatter-mul": ("multiply", lax.mul),
    "scatter-min": ("min", minimum),
    "scatter-max": ("max", maximum),
}


def rows(table: Array, index: Array) -> Array:
    """`table[index]`, for an index that is in bounds. A gather is scalar, and so is any arithmetic fused with it."""
    if index.size == 1:
        row = lax.dynamic_index_in_dim(table, index.reshape(()), 0, False, allow_negative_indices=False)
        return row.reshape(index.shape + row.shape)
    numbers = lax.GatherDimensionNumbers(tuple(range(index.ndim, index.ndim + table.ndim - 1)), (0,), (0,))
    if table.ndim > 1 or scopes.current().target != "kernel":
        return lax.gather(table, index[..., None], numbers, (1, *table.shape[1:]), mode="promise_in_bounds")
    return settle(lax.gather(table, settle(index)[..., None], numbers, (1,), mode="promise_in_bounds"))


def take(table: Value, position: Value) -> Value:
    """The entries of each run's flattened table at these positions.

    They are read under a second name, so in a pass of their own: one that also read the table might overwrite it.
    """
    if table.expression.shape == ():
        return table.reshaped(position.shape)
    if position.runs == 1 and table.runs > 1:  # all runs read one row
        by_run = table.laid_out("rows", lambda: settle(table.stored().reshape(-1, table.runs)))
        return Value.of(settle(rows(by_run, position.array()[..., 0])), position.shape)
    flat = table.laid_out("flat", lambda: settle(table.stored().reshape(-1)))
    places = in_runs(position, table.runs).expression.emit()
    return Value.of(settle(rows(flat, jnp.asarray(places))), position.shape)


def position_of(shape: Sequence[int], coordinates: Sequence[Value]) -> Value:
    def flat(*coordinates: Array) -> Array:
        position = coordinates[0]
        for length, coordinate in zip(shape[1:], coordinates[1:], strict=True):
            position = lax.add(lax.mul(position, np.int32(length)), coordinate)
        return position

    return by_entry(flat, *coordinates, work=len(shape) - 1)


def clamped(index: Value, most: int) -> Value:
    """From 0 to `most`, in 32 bits."""

    def clamp(x: Array) -> Array:
        limit = np.array(min(most, np.iinfo(x.dtype).max), x.dtype)
        return lax.convert_element_type(lax.min(lax.max(x, np.zeros((), x.dtype)), limit), np.int32)

    return by_entry(clamp, index, dtype=np.dtype(np.int32)) if most else _zeros(index.shape)


def write(table: Value, position: Value, terms: Value, inside: Value | None, name: str) -> Value:
    """A scatter into each run's flattened table, in order. Terms that are not `inside` are dropped."""
    (method, combine), runs = WRITES[name], runs_of([table, position, terms, inside])
    if inside is not None and method in ("add", "subtract"):
        terms, inside = by_entry(lambda term, inside: jnp.where(inside, term, 0), terms, inside), None
    if math.prod(terms.shape) * math.prod(table.shape) <= TINY_TABLE:
        return _write_by_comparing(table, position, terms, inside, combine)
    flat = settle(table.stored(runs).reshape(-1))
    places = flatten(in_runs(position.with_axes(terms.shape, range(len(terms.shape))), runs).array(runs))
    updates, kept = flatten(terms.array(runs)), None if inside is None else flatten(inside.array(runs))
    if scopes.current().target != "kernel":
        places = places if kept is None else jnp.where(kept, places, flat.size)
        written = getattr(flat.at[places], method)(updates, mode="drop", wrap_negative_indices=False)
        return Value.of(settle(written.reshape(*table.shape, runs)))

    def step(flat: Array, entry: Any) -> tuple[Array, None]:
        place, term, kept = entry
        old = lax.dynamic_index_in_dim(flat, place, 0, False, allow_negative_indices=False)
        new = combine(old, term) if kept is None else lax.select(kept, combine(old, term), old)
        return lax.dynamic_update_index_in_dim(flat, new, place, 0, allow_negative_indices=False), None

    entries = lax.bitcast_convert_type(places, jnp.uint32), updates, kept
    return Value.of(settle(settle(lax.scan(step, flat, entries, unroll=8)[0]).reshape(*table.shape, runs)))


def _write_by_comparing(table: Value, position: Value, terms: Value, inside: Value | None, combine: Write) -> Value:
    def step(old: Array, here: Array, place: Array, term: Array) -> Array:
        if combine is lax.add and term.dtype == np.int32:  # LLVM would branch on a choice between two loads
            return old + (here == place) * term
        return jnp.where(here == place, combine(old, term), old)

    here = Value.constant(np.arange(math.prod(table.shape), dtype=np.int32).reshape(table.shape))
    if inside is not None:
        position = by_entry(lambda place, inside: jnp.where(inside, place, -1), position, inside)
    position = position.with_axes(terms.shape, range(len(terms.shape)))
    for index in np.ndindex(terms.shape):
        place, term = (functools.reduce(lambda x, i: x.at(0, i), index, x) for x in (position, terms))
        table = by_entry(step, table, here, place, term, work=3)
    return table


def in_runs(position: Value, runs: int) -> Value:
    """Positions in a flat array that holds all runs' tables."""
    if runs == 1:
        return position
    run = Expression((runs,), scopes.home([]), None, lambda: lax.iota(np.int32, runs), known=True)
    return by_entry(lambda x, run: x * np.int32(runs) + run, position, Value(run, (), np.dtype(np.int32)))


def _pending(array: Array, shape: Sequence[int], dtype: Any) -> Value:
    """Within a kernel it is in memory. Elsewhere each pass has a cost of its own, so it may be fused."""
    if scopes.current().target == "kernel":
        return Value.of(settle(array), shape)
    array = array.reshape(()) if array.size == 1 else array
    expression = Expression(array.shape, scopes.current(), None, lambda: array, (), frozenset([object(), object()]))
    return Value(expression, tuple(shape), dtype)


def _zeros(shape: Sequence[int]) -> Value:
    return Value.constant(np.zeros((), np.int32)).reshaped(shape)


def _coordinates(
    table: Sequence[int], index: Value, shape: Sequence[int], window: Sequence[int], numbers: Sequence[Sequence[int]]
) -> tuple[list[Value], Value]:
    """Where each entry of a gather's result, or of a scatter's terms, lies in the table; and whether it was in bounds.

    `numbers` are the dimension numbers of either, which have the same fields in the same order.
    """
    window_axes, collapsed, indexed, table_batch, index_batch = numbers
    batch_axes = [axis for axis in range(len(shape)) if axis not in window_axes]
    sliding = [axis for axis in range(len(table)) if axis not in (*collapsed, *table_batch)]
    coordinates = {axis: iota(shape, to) for axis, to in zip(sliding, window_axes, strict=True)}
    coordinates |= {axis: iota(shape, batch_axes[to]) for axis, to in zip(table_batch, index_batch, strict=True)}
    inside = Value.constant(np.array(True)).reshaped(shape)
    for column, axis in enumerate(indexed):
        wanted = index.at(len(index.shape) - 1, column).with_axes(shape, batch_axes)
        start = clamped(wanted, table[axis] - window[axis])
        inside = by_entry(lambda inside, x, y: inside & (x == y.astype(x.dtype)), inside, wanted, start)
        coordinates[axis] = by_entry(lax.add, start, coordinates[axis]) if axis in coordinates else start
    return [coordinates.get(axis) or _zeros(shape) for axis in range(len(table))], inside


def _fits(table: Value, written: bool = False) -> bool:
    return (
        table.shape != ()
        and math.prod(table.shape) * (scopes.current().runs if written else table.runs) <= MOST_ENTRIES
    )


@rule("gather")
def _gather(op: Op, table: Value, index: Value) -> Value | None:
    window, fill = op.params["slice_sizes"], op.params["fill_value"]
    if not _fits(table) or (index.runs == 1 and math.prod(window) > 1):
        return None
    coordinates, inside = _coordinates(table.shape, index, op.shape, window, op.params["dimension_numbers"])
    found = take(table, position_of(table.shape, coordinates))
    if op.params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
        return found
    if fill is None or table.dtype != op.outputs[0].dtype:
        return None
    return by_entry(lambda x, inside: jnp.where(inside, x, np.array(fill, table.dtype)), found, inside)


@rule(*WRITES)
def _scatter(op: Op, table: Value, index: Value, terms: Value) -> Value | None:
    numbers = op.params["dimension_numbers"]
    is_set = op.name == "scatter" and op.params["update_jaxpr"] is None  # `at[].apply` has a function there
    if not _fits(table, written=True) or (not is_set and (table.dtype == np.bool_ or op.name == "scatter")):
        return None
    lengths = iter(terms.shape[axis] for axis in numbers.update_window_dims)
    single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    window = [1 if axis in single else next(lengths) for axis in range(len(table.shape))]
    coordinates, inside = _coordinates(table.shape, index, terms.shape, window, numbers)
    drops = op.params["mode"] != lax.GatherScatterMode.CLIP
    return write(table, position_of(table.shape, coordinates), terms, inside if drops else None, op.name)


def _window(table: Value, starts: Sequence[Value], shape: Sequence[int]) -> Value:
    coordinates = [
        by_entry(lax.add, iota(shape, axis), clamped(start, table.shape[axis] - shape[axis]))
        for axis, start in enumerate(starts)
    ]
    return position_of(table.shape, coordinates)


def _shared_starts(starts: Sequence[Value]) -> list[Array]:
    return [*(jnp.asarray(start.expression.emit()) for start in starts), jnp.zeros((), starts[0].dtype)]


@rule("dynamic_slice")
def _dynamic_slice(op: Op, table: Value, *starts: Value) -> Value | None:
    if op.shape == table.shape:
        return table
    if not _fits(table):
        return None
    if runs_of(starts) > 1:
        return take(table, _window(table, starts, op.shape))

    def sliced(x: Value, shape: tuple[int, ...]) -> Value:
        if shape[0] == 1 and shape[1:] == x.shape[1:] and is_copied_flat(shape, x.runs):
            flat = x.laid_out("long rows", lambda: flatten(x.stored(), keep=1))
            row = lax.dynamic_index_in_dim(flat, _shared_starts(starts)[0], 0, allow_negative_indices=False)
            return unflattened(settle(row), shape, x.runs)
        array = lax.dynamic_slice(x.stored(), _shared_starts(starts), (*shape, x.runs), allow_negative_indices=False)
        return _pending(array, shape, x.dtype)

    if isinstance(table.form, Lists) and op.shape[-1] == table.shape[-1]:
        lists = Lists(*(sliced(x, (*op.shape[:-1], x.shape[-1])) for x in table.form))
        return Value.later(lambda: sliced(table, op.shape).array(), op.shape, table.dtype, table.runs, lists)
    return sliced(table, op.shape)


@rule("dynamic_update_slice")
def _dynamic_update_slice(op: Op, table: Value, new: Value, *starts: Value) -> Value | None:
    if not _fits(table, written=True):
        return None
    if runs_of(starts) > 1:
        return write(table, _window(table, starts, new.shape), new, None, "scatter")
    return overwrite(table, new, _shared_starts(starts))


def overwrite(table: Value, new: Value, starts: Sequence[Array]) -> Value:
    runs = runs_of([table, new])
    written = lax.dynamic_update_slice(table.stored(runs), new.stored(runs), starts, allow_negative_indices=False)
    return Value.of(settle(written))
