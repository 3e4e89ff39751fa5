"""Sums, extremes and orders along an axis. XLA reduces an inner axis 20 times slower than it adds slices."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._compiler import scopes
from jaxpsrl._compiler.graph import Op
from jaxpsrl._compiler.rules.arithmetic import maximum, minimum, stack
from jaxpsrl._compiler.scopes import settle
from jaxpsrl._compiler.values import COSTLY, Expression, Lists, Value, by_entry
from jaxpsrl._compiler.walk import call, rule

Operation = Callable[[Array, Array], Array]

UNROLL = 32
UNROLLED_SUM = 112  # above this, LLVM stops vectorising a written-out sum of products
UNROLLED_WORK = 400
SHORT_ROW = 8
FEW_TERMS = 4
RANKED = 128  # up to this length, counting comparisons beats XLA's sort

OPERATIONS: dict[str, Operation] = {
    "sum": lax.add,
    "prod": lax.mul,
    "max": maximum,
    "min": minimum,
    "and": lax.bitwise_and,
    "or": lax.bitwise_or,
}


def combine(operation: Operation, terms: Sequence[Array]) -> Array:
    """Reduce in a tree: a chain would wait on each operation's latency."""
    if len(terms) <= 4:
        return functools.reduce(operation, terms)
    half = len(terms) // 2
    return operation(combine(operation, terms[:half]), combine(operation, terms[half:]))


def fold(kind: str, x: Value, axis: int) -> Value:
    length, shape = x.shape[axis], x.shape[:axis] + x.shape[axis + 1 :]
    if length == 1 or (kind not in ("sum", "prod") and x.expression.shape[axis : axis + 1] in ((), (1,))):
        return x.at(axis, 0)
    if x.expression.shape[axis : axis + 1] in ((), (1,)):
        x = Value.of(x.stored())
    own = x.expression.shape
    is_row, others = math.prod(own[axis + 1 :]) == 1, math.prod(own) // length
    if is_row and length > (UNROLL if others > 1 else SHORT_ROW):
        return _along_row(kind, x, axis)
    if length > (UNROLLED_SUM if kind == "sum" and _is_better_unstored(x.expression) else UNROLL):
        return _in_blocks(kind, x, axis)
    if length * len(x.expression.work) > UNROLLED_WORK:
        x.expression.store()
    # Slicing the operands and not the result keeps the pass vectorised.
    function, leaves = x.expression.opened() if x.expression.by_entry else (lambda x: x, [x.expression])
    for leaf in leaves:
        leaf.store_if(2)
    compact = own[:axis] + own[axis + 1 :] if others > 1 else ()

    def build(*arrays: Array) -> Array:
        def row(x: Array, i: int) -> Array:
            return x if x.ndim == 0 else lax.index_in_dim(x, min(i, x.shape[axis] - 1), axis, keepdims=False)

        return combine(OPERATIONS[kind], [function(*(row(x, i) for x in arrays)) for i in range(length)]).reshape(
            compact
        )

    work = frozenset(object() for _ in range(min(length * (1 + len(x.expression.work)), 3 * COSTLY)))
    return Value(Expression(compact, scopes.home([x.scope]), None, build, leaves, work), shape, x.dtype)


def _is_better_unstored(terms: Expression) -> bool:
    """A product is, and so is a little arithmetic on operands that are smaller than its result."""
    if len(terms.work) == 1:
        return True
    return terms.by_entry and len(terms.work) <= 2 * COSTLY and all(x.size < terms.size for x in terms.opened()[1])


def _along_row(kind: str, x: Value, axis: int) -> Value:
    """XLA vectorises this itself, but compares floats one at a time."""
    shape, reduce = x.shape[:axis] + x.shape[axis + 1 :], getattr(lax, f"reduce_{kind}")
    if kind not in ("max", "min") or x.dtype != np.float32:
        if len(x.expression.work) > 2 * COSTLY:
            x.expression.store()
        return Value.of(settle(reduce(x.expression.emit(), (axis,))), shape)
    floats = x.expression.store()
    extreme = np.int32(2**31 - 1 if kind == "max" else -(2**31))
    ordered = jnp.where(floats != floats, extreme, _flip(lax.bitcast_convert_type(floats, jnp.int32)))
    found = _flip(settle(reduce(settle(ordered), (axis,))))
    return Value.of(settle(lax.bitcast_convert_type(found, jnp.float32)), shape)


def _flip(bits: Array) -> Array:
    """Between the bits of floats and integers in the same order."""
    return bits ^ ((bits >> 31) & (2**31 - 1))


def _in_blocks(kind: str, x: Value, axis: int) -> Value:
    length, operation = x.shape[axis], OPERATIONS[kind]
    block, array = -(-length // UNROLL), x.expression.store()
    whole = length - length % block
    parts = [lax.slice_in_dim(array, i, i + block, axis=axis) for i in range(0, whole, block)]
    total = fold(
        kind, Value.of(settle(combine(operation, parts)), (*x.shape[:axis], block, *x.shape[axis + 1 :])), axis
    )
    return total if whole == length else by_entry(operation, total, fold(kind, x.sliced(axis, whole, length), axis))


def is_ordinary(dtype: Any) -> bool:
    return dtype in (np.float32, np.float64) or np.dtype(dtype).kind in "biu"


@rule(*(f"reduce_{kind}" for kind in OPERATIONS))
def _reduce(op: Op, x: Value) -> Value | None:
    kind, axes = op.name.removeprefix("reduce_"), sorted(op.params["axes"])
    if not is_ordinary(x.dtype):
        return None
    if kind == "sum" and isinstance(x.form, Lists) and len(x.shape) - 1 in axes:
        x = x.form.weights
    if x.runs == 1 and len(axes) > 1 and axes == list(range(axes[0], len(x.shape))):  # one long row is best
        return fold(kind, x.reshaped((*x.shape[: axes[0]], math.prod(x.shape[axes[0] :]))), axes[0])
    for done, axis in enumerate(axes):
        x = fold(kind, x, axis - done)
    x.expression.store_if(3 * COSTLY)  # it is far smaller than what it reads
    return x


@rule("argmax", "argmin")
def _arg_extreme(op: Op, x: Value) -> Value | None:
    (axis,), dtype = op.params["axes"], op.outputs[0].dtype
    return (
        call(_first_extreme, x, axis=axis, greatest=op.name == "argmax", dtype=dtype) if is_ordinary(x.dtype) else None
    )


def _first_extreme(x: Array, axis: int, greatest: bool, dtype: Any) -> Array:
    extreme = x.max(axis, keepdims=True) if greatest else x.min(axis, keepdims=True)
    positions = lax.broadcasted_iota(jnp.int32, x.shape, axis)
    return jnp.where((x == extreme) | (x != x), positions, x.shape[axis] - 1).min(axis).astype(dtype)


@rule("cumsum", "cumprod", "cummax", "cummin")
def _accumulate(op: Op, x: Value) -> Value | None:
    if not is_ordinary(x.dtype):
        return None
    operation, axis, reverse = OPERATIONS[op.name.removeprefix("cum")], op.params["axis"], op.params["reverse"]
    if x.shape[axis] <= FEW_TERMS:
        x.expression.store_if(2)
        terms, step = [x.at(axis, i) for i in range(x.shape[axis])], -1 if reverse else 1
        return stack(list(itertools.accumulate(terms[::step], functools.partial(by_entry, operation)))[::step], axis)
    rows = x.transposed([axis, *range(axis), *range(axis + 1, len(x.shape))]).stored()
    first, rest = (rows[-1], rows[:-1]) if reverse else (rows[0], rows[1:])
    totals = lax.scan(lambda total, row: (settle(operation(total, row)),) * 2, first, rest, reverse=reverse)[1]
    totals = jnp.concatenate([totals, settle(first[None])] if reverse else [settle(first[None]), totals])
    return Value.of(settle(totals)).transposed([*range(1, axis + 1), 0, *range(axis + 1, len(x.shape))])


@rule("sort")
def _sort(op: Op, *inputs: Value) -> list[Value] | None:
    axis = op.params["dimension"]
    if op.params["num_keys"] != 1 or op.shape[axis] > RANKED or any(x.dtype.itemsize != 4 for x in inputs):
        return None
    return call(_sorted, *inputs, axis=axis)


@rule("top_k")
def _top_k(op: Op, x: Value) -> list[Value] | None:
    if x.shape[-1] > RANKED or x.dtype != np.float32 or op.params.get("axis", -1) not in (-1, len(x.shape) - 1):
        return None
    return call(_greatest, x, count=op.params["k"])


def _sorted(key: Array, *others: Array, axis: int) -> list[Array]:
    order = key
    if key.dtype == jnp.float32:  # both zeros are equal, and every NaN is last
        order = jnp.where(
            key != key, 2**31 - 1, _flip(lax.bitcast_convert_type(jnp.where(key == 0, 0, key), jnp.int32))
        )
    return _by_rank(order, [key, *others], axis, key.shape[axis])


def _greatest(x: Array, count: int) -> list[Array]:
    order = ~_flip(lax.bitcast_convert_type(x, jnp.int32))
    return _by_rank(order, [x, lax.broadcasted_iota(jnp.int32, x.shape, x.ndim - 1)], x.ndim - 1, count)


def _by_rank(order: Array, arrays: list[Array], axis: int, count: int) -> list[Array]:
    """The first so many entries of each array, in a stable sort by `order`."""
    position = lax.broadcasted_iota(jnp.int32, order.shape, axis)
    (other, own), (earlier, later) = (
        (jnp.expand_dims(x, axis + 1), jnp.expand_dims(x, axis)) for x in (order, position)
    )
    rank = ((other < own) | ((other == own) & (earlier < later))).sum(axis, dtype=jnp.int32)
    here = jnp.expand_dims(rank, axis + 1) == lax.slice_in_dim(later, 0, count, axis=axis + 1)

    def gathered(x: Array) -> Array:
        bits = jnp.expand_dims(lax.bitcast_convert_type(x, jnp.int32), axis + 1)
        return lax.bitcast_convert_type(jnp.where(here, bits, 0).sum(axis, dtype=jnp.int32), x.dtype)

    return [gathered(x) for x in arrays]


@rule("in_any_run")
def _in_any_run(op: Op, condition: Value) -> Value:
    return condition if condition.runs == 1 else Value.of(any_run(condition)[None])


def any_run(condition: Value) -> Array:
    return settle(condition.array().astype(jnp.int32)).sum(dtype=jnp.int32) > 0


@rule("mean_of_other_runs")
def _mean_of_other_runs(op: Op, x: Value) -> Value | None:
    if (runs := scopes.current().runs) == 1:
        return None
    each = x.stored()
    return x if x.runs == 1 else Value.of(settle((each.sum(-1, keepdims=True) - each) / (runs - 1)))
