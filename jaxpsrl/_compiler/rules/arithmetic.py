"""Operations on each entry, and those that only rearrange entries."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._compiler import logarithms, values
from jaxpsrl._compiler.graph import Op
from jaxpsrl._compiler.values import COSTLY, Lists, Value, by_entry, expand
from jaxpsrl._compiler.walk import Operand, call, rule, runs_of

WORK = {
    **dict.fromkeys(("add", "add_any", "sub", "mul", "neg", "abs", "sign", "square", "floor", "ceil", "round"), 1),
    **dict.fromkeys(("eq", "ne", "lt", "le", "gt", "ge", "eq_to", "lt_to", "le_to", "is_finite"), 1),
    **dict.fromkeys(("and", "or", "xor", "not", "shift_left", "shift_right_logical", "shift_right_arithmetic"), 1),
    **dict.fromkeys(("select_n", "clamp", "integer_pow", "population_count", "clz", "nextafter", "real", "imag"), 1),
    **dict.fromkeys(("one_minus_square", "polynomial", "mulhi", "fma", "fmuladd", "reduce_precision"), 2),
    **dict.fromkeys(("div", "rem", "sqrt", "rsqrt", "cbrt"), COSTLY),
    **dict.fromkeys(("exp", "exp2", "expm1", "log", "log2", "log1p", "pow"), 3 * COSTLY),
    **dict.fromkeys(("tanh", "logistic", "erf", "erfc"), 3 * COSTLY),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh"), 3 * COSTLY),
}
NO_BROADCASTING = "select_n", "clamp", "add_any", "polynomial", "fma", "fmuladd"
SPECIAL_FUNCTIONS = "erf_inv", "lgamma", "digamma", "asinh", "acosh", "atanh"


def maximum(x: Array, y: Array) -> Array:
    """It keeps a NaN, as XLA's does, in three instructions and not five."""
    return _select((x > y) | (x != x), x, y) if jnp.issubdtype(x.dtype, jnp.floating) else lax.max(x, y)


def minimum(x: Array, y: Array) -> Array:
    return _select((x < y) | (x != x), x, y) if jnp.issubdtype(x.dtype, jnp.floating) else lax.min(x, y)


def _select(condition: Array, x: Array, y: Array) -> Array:
    return lax.select(condition, expand(x, condition.shape), expand(y, condition.shape))


@rule(*WORK, arithmetic=True)
def _arithmetic(op: Op, *inputs: Value) -> Value:
    def function(*arrays: Array) -> Array:
        if op.name in NO_BROADCASTING:
            shape = np.broadcast_shapes(*(x.shape for x in arrays))
            arrays = tuple(expand(x, shape) for x in arrays)
        return op.equation.primitive.bind(*arrays, **op.params)

    dtype = inputs[-1].dtype if op.name == "select_n" else op.outputs[0].dtype  # a key's words are not keys
    return by_entry(function, *inputs, dtype=dtype, work=WORK.get(op.name, values.LONG))


@rule("log1p", arithmetic=True)
def _log1p(op: Op, x: Value) -> Value:
    return call(_log1p_anywhere, x) if x.dtype == np.float32 else _arithmetic(op, x)


def _log1p_anywhere(x: Array) -> Array:
    beyond = jnp.where(x == -1, -jnp.inf, jnp.where(x > 0, x, jnp.nan))
    return jnp.where((x > -1) & (x < jnp.inf), logarithms.log1p(x), beyond)


@rule(*SPECIAL_FUNCTIONS)
def _special_function(op: Op, x: Value) -> Value:
    x.expression.store_if(COSTLY)
    result = _arithmetic(op, x)
    result.expression.store_if(1)
    return result


@rule("max", "min", arithmetic=True)
def _extreme(op: Op, x: Value, y: Value) -> Value:
    function: Callable[[Array, Array], Array] = maximum if op.name == "max" else minimum
    # With the constant first, the test for a NaN folds away.
    return by_entry(function, y, x) if y.expression.known else by_entry(function, x, y)


@rule("convert_element_type", arithmetic=True)
def _convert(op: Op, x: Value) -> Value:
    dtype = op.outputs[0].dtype
    return x if dtype == x.dtype else by_entry(lambda x: lax.convert_element_type(x, dtype), x, dtype=dtype)


@rule("bitcast_convert_type", arithmetic=True)
def _bitcast(op: Op, x: Value) -> Value | None:
    dtype = op.outputs[0].dtype
    return (
        by_entry(lambda x: lax.bitcast_convert_type(x, dtype), x, dtype=dtype, work=0) if op.shape == x.shape else None
    )


@rule("stop_gradient", "copy", "copy_p", "random_clone", "device_put", arithmetic=True, takes_keys=True)
def _same(op: Op, *inputs: Operand) -> list[Operand]:
    return list(inputs)


@rule("once", "optimization_barrier")
def _once(op: Op, *inputs: Value) -> list[Value]:
    for x in inputs:
        x.expression.store_if(1)
    return list(inputs)


@rule("iota", arithmetic=True)
def _iota(op: Op) -> Value:
    return values.iota(op.shape, op.params["dimension"], op.outputs[0].dtype)


@rule("broadcast_in_dim", arithmetic=True)
def _broadcast(op: Op, x: Value) -> Value | None:
    axes = list(op.params["broadcast_dimensions"])
    if axes != sorted(axes):
        return None
    result = x.with_axes(op.shape, axes)
    return replace(result, form=[x]) if op.shape == (*x.shape, 1) else result


@rule("reshape", "squeeze", "expand_dims", arithmetic=True)
def _reshape(op: Op, x: Value) -> Value | None:
    if op.name == "reshape" and op.params["dimensions"] is not None:
        return None
    if isinstance(x.form, Lists) and op.shape == x.shape[1:]:  # one stage of a table
        lists = Lists(*(part.reshaped(part.shape[1:]) for part in x.form))
        return Value.later(lambda: x.array(), op.shape, x.dtype, x.runs, lists)
    return x.reshaped(op.shape)


@rule("transpose", arithmetic=True)
def _transpose(op: Op, x: Value) -> Value:
    return x.transposed(op.params["permutation"])


@rule("slice", arithmetic=True)
def _slice(op: Op, x: Value) -> Value:
    starts, stops = op.params["start_indices"], op.params["limit_indices"]
    for axis, stride in enumerate(op.params["strides"] or [1] * len(starts)):
        x = x.sliced(axis, starts[axis], stops[axis], stride)
    return x


@rule("unstack")
def _unstack(op: Op, x: Value) -> list[Value]:
    x.expression.store_if(2)
    return [x.at(op.params["axis"], i) for i in range(len(op.outputs))]


@rule("split")
def _split(op: Op, x: Value) -> list[Value]:
    x.expression.store_if(2)
    edges = itertools.accumulate(map(int, op.params["sizes"]), initial=0)
    return [x.sliced(op.params["axis"], *ends) for ends in itertools.pairwise(edges)]


@rule("concatenate")
def _concatenate(op: Op, *parts: Value) -> Value:
    return concatenate(list(parts), op.params["dimension"])


@rule("stack")
def _stack(op: Op, *parts: Value) -> Value:
    return stack(list(parts), op.params["axis"])


@rule("tile")
def _tile(op: Op, x: Value) -> Value:
    pairs = [n for pair in zip(op.params["reps"], x.shape, strict=True) for n in pair]
    return x.with_axes(pairs, range(1, len(pairs), 2)).reshaped(op.shape)


def concatenate(parts: list[Value], axis: int) -> Value:
    """An index is often put together only to be taken apart, so its columns are kept."""
    runs, shape = runs_of(parts), list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    columns = [part.at(axis, 0) for part in parts] if axis == len(shape) - 1 and shape[axis] == len(parts) else None
    return Value.later(
        lambda: lax.concatenate([x.stored(runs) for x in parts], axis), shape, parts[0].dtype, runs, columns
    )


def stack(parts: list[Value], axis: int) -> Value:
    return concatenate([x.reshaped((*x.shape[:axis], 1, *x.shape[axis:])) for x in parts], axis)
