"""Products, above all P·V: the mean of the values over the next state, for a dense table or for lists."""

import functools
import math
from collections.abc import Callable
from typing import TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._compiler import scopes
from jaxpsrl._compiler.graph import Op
from jaxpsrl._compiler.rules.indexing import position_of, rows, take, write
from jaxpsrl._compiler.rules.reductions import UNROLLED_SUM, combine, fold
from jaxpsrl._compiler.scopes import settle
from jaxpsrl._compiler.values import Lists, Value, by_entry, iota
from jaxpsrl._compiler.walk import call, rule, runs_of, walk

MATRIX_STATES = 24  # from here on, outside a kernel, a table that all runs share is faster as a matrix product
GATHER_COST = 12  # for one run, a listed next state costs as much as so many entries of a matrix
VECTOR = 8  # floats in a vector register
STREAMED = 2**18  # listed moves
MOST_PRODUCTS = 2**22  # that may be held at once for a sum


@rule("from_lists")
def _from_lists(op: Op, weights: Value, successors: Value) -> Value:
    return table_of(weights, successors)


@rule("listed_product")
def _listed_product(op: Op, weights: Value, successors: Value, values: Value) -> Value:
    return expect(table_of(weights, successors), values)


@rule("listed_change")
def _listed_change(op: Op, weights: Value, successors: Value, values: Value) -> Value | None:
    lists = Lists(weights, successors)
    if runs_of([lists, values]) > 1 or not is_streamed(lists):
        return None
    return streamed(lambda p, after, v: (p * (after - v[:, None, None])).sum(-1), lists, values, values)


def table_of(weights: Value, successors: Value) -> Value:
    """The dense table is built only if something that has no use for lists reads it."""
    lists, shape = Lists(weights, successors), (*weights.shape[:-1], weights.shape[-3])

    def build() -> Value:
        return Value.later(lambda: _dense(lists, shape).array(), shape, weights.dtype, runs_of(lists), lists)

    later = max(lists, key=lambda x: len(x.scope.outer))
    return later.laid_out(("table", weights.expression, successors.expression), build)


def _dense(lists: Lists, shape: tuple[int, ...]) -> Value:
    pairs = [iota(lists.weights.shape, axis) for axis in range(len(shape) - 1)]
    zeros = Value.constant(np.zeros((), lists.weights.dtype)).reshaped(shape)
    return write(zeros, position_of(shape, [*pairs, lists.successors]), lists.weights, None, "scatter-add")


@rule("by_rows")
def _by_rows(op: Op, table: Value, values: Value, *others: Value) -> list[Value]:
    if not isinstance(table.form, Lists):
        return walk(op.bodies[0], [table, values, *others])  # type: ignore[return-value]
    weights, successors = table.form
    return jax.tree.leaves(call(op.params["function"], weights, take(values, successors), *others))


@rule("dot_general")
def _dot(op: Op, left: Value, right: Value) -> Value | None:
    (summed, right_summed), (batch, right_batch) = op.params["dimension_numbers"]
    if not left.dtype == right.dtype == op.outputs[0].dtype or left.dtype not in (np.float32, np.float64, np.int32):
        return None
    if len(left.shape) > 1 == len(right.shape) and list(summed) == [len(left.shape) - 1] and left.dtype == np.float32:
        return expect(left, right)
    sums = [left.shape[axis] for axis in summed]
    if (
        math.prod(op.shape) * math.prod(sums) * runs_of([left, right]) > MOST_PRODUCTS
        and math.prod(sums) > UNROLLED_SUM
    ):
        return None
    shape, count = (*sums, *op.shape), len(sums) + len(batch)
    free = count + len(left.shape) - len(summed) - len(batch)

    def aligned(x: Value, first: list[int], start: int) -> Value:
        order = first + [axis for axis in range(len(x.shape)) if axis not in first]
        return x.transposed(order).with_axes(shape, [*range(count), *range(start, start + len(order) - count)])

    total = by_entry(
        lax.mul, aligned(left, [*summed, *batch], count), aligned(right, [*right_summed, *right_batch], free)
    )
    for _ in sums:
        total = fold("sum", total, 0)
    return total


def expect(table: Value, values: Value) -> Value:
    """`table @ values`. For a table (S, A, S') it is computed with the actions first, so that each is one long row."""
    order = _actions_first(table)
    shape, states, target = [table.shape[axis] for axis in order], table.shape[-1], scopes.current().target
    if runs_of([table, values]) == 1 and table.form is None and not _is_reused(table):
        return Value.of(settle(_matmul(table.stored()[..., 0], values.stored()[:, 0]))[..., None])
    if runs_of([table, values]) == 1 and has_matrix(table):
        product = _matmul(matrix_of(table), padded(values.stored()[:, 0]))[:, None]
    elif runs_of([table, values]) == 1 and is_streamed(table.form):
        return streamed(weighted_sum, table.form, values)
    elif isinstance(lists := table.form, Lists) and lists.successors.runs == 1:
        weights, successors = columns_of(table, lists)
        by_state = values.stored()
        product = combine(
            lax.add, [p * rows(by_state, after[:, 0]) for p, after in zip(weights, successors, strict=True)]
        )
    elif isinstance(table.form, Lists):
        return fold("sum", by_entry(lax.mul, table.form.weights, take(values, table.form.successors)), len(order))
    elif table.runs == 1 and states >= MATRIX_STATES and target != "kernel":  # inside one it would be a scalar loop
        product = _matmul(matrix_of(table)[:, :states], values.stored())
    else:
        table.expression.store_if(1)
        values.expression.store_if(1)
        return fold("sum", by_entry(lax.mul, table, values.with_axes(table.shape, [len(order)])), len(order))
    return Value.of(settle(settle(product).reshape(*shape, product.shape[-1]))).transposed(order)


def is_streamed(form: object) -> TypeGuard[Lists]:
    """Whether these are lists in memory that the cache cannot hold. Each row is then best read where it lies."""
    if not isinstance(form, Lists) or scopes.current().target == "device":
        return False
    return math.prod(form.weights.shape) >= STREAMED and form.successors.expression.array is not None


def streamed(reduce: Callable[..., Array], lists: Lists, values: Value, *others: Value) -> Value:
    """`reduce(weights, values[successors], *others)` over each row of one run's lists, in a single pass."""
    if scopes.current().target == "kernel":
        raise scopes.NeedsRuntime("large lists")
    # Tied to the values, no part of the pass is moved out of a loop and stored.
    weights, successors, v = lax.optimization_barrier([x.stored()[..., 0] for x in (*lists, values)])
    index = lax.bitcast_convert_type(successors, jnp.uint32)  # XLA clamps it, but if unsigned only from above
    after = lax.gather(v, index[..., None], lax.GatherDimensionNumbers((), (0,), (0,)), (1,), mode="promise_in_bounds")
    return Value.of(settle(settle(reduce(weights, after, *(x.stored()[..., 0] for x in others)))[..., None]))


def weighted_sum(weights: Array, values: Array) -> Array:
    return (weights * values).sum(-1)


def has_matrix(table: Value) -> bool:
    """Whether one run's table is dense enough for a matrix product, and worth laying out for one."""
    if not isinstance(table.form, Lists):
        return True
    return _is_reused(table) and table.shape[-1] < GATHER_COST * table.form.weights.shape[-1]


def _is_reused(table: Value) -> bool:
    return scopes.home([table.scope]) is not scopes.current()


def matrix_of(table: Value) -> Array:
    """A table that all runs share, with a row for each action and state, padded to whole vectors."""

    def build() -> Array:
        order = [*_actions_first(table), len(table.shape) - 1]
        if isinstance(table.form, Lists):
            lists = Lists(*(x.transposed(order) for x in table.form))
            by_action = _dense(lists, (*lists.weights.shape[:-1], table.shape[-1] + -table.shape[-1] % VECTOR)).stored()
            return settle(by_action.reshape(-1, by_action.shape[-2]))
        by_action = padded(table.transposed(order).array()[..., 0])
        return settle(by_action.reshape(-1, by_action.shape[-1]))

    return table.laid_out("matrix", build)


def padded(x: Array) -> Array:
    """A product would take the ragged end of each row one entry at a time."""
    if x.shape[-1] % VECTOR:
        zeros = jnp.zeros((*x.shape[:-1], x.shape[-1] + -x.shape[-1] % VECTOR), x.dtype)
        x = lax.dynamic_update_slice(settle(zeros), x, (0,) * x.ndim)
    return settle(x)


def _actions_first(table: Value) -> list[int]:
    return [1, 0] if len(table.shape) == 3 else list(range(len(table.shape) - 1))


def columns_of(table: Value, lists: Lists) -> list[Array]:
    """Its weights and successors, from (S, A, K) to (K, A * S, runs)."""
    order = [len(table.shape) - 1, *_actions_first(table)]

    def columns_first(x: Value) -> Array:
        return settle(x.transposed(order).stored().reshape(x.shape[-1], -1, x.runs))

    return table.laid_out("lists", lambda: [columns_first(x) for x in lists])


def _matmul(left: Array, right: Array) -> Array:
    # A GPU rounds to TF32 unless asked not to. A CPU never does, and asking can make it 14 times slower.
    product: Callable[[Array, Array], Array] = functools.partial(jnp.matmul, precision="highest")
    return (product if scopes.current().target == "device" else jnp.matmul)(left, right)
