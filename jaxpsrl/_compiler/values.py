"""The arrays of many runs, as expressions that are written to memory only where that pays.

An array has its own axes and then one of runs, so the vector unit works on many runs at once. Any axis along which it
does not change has length 1, that of runs too, and an array with one entry has no axes. Arithmetic is put off, so that
a slice or a transpose can be taken of its operands instead, and what a loop does not change is computed before it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._compiler import scopes
from jaxpsrl._compiler.scopes import Scope, settle

LANES = 32  # the fewest runs side by side that LLVM reliably vectorises
COSTLY = 4  # the work of a division or a square root, in additions
LONG_ROW = 256  # entries that vectorise as well as a whole flat array
LONG = 40  # a longer pass waits on its own latency


@dataclass(eq=False, slots=True)
class Expression:
    """`build(*operands)`, or an `array` in memory.

    Attributes:
        work: a token for each operation that using it would repeat.
        by_entry: whether each entry follows from the same entry of the operands.
        apart: whether XLA handles it badly as a part of a larger pass.
        known: whether it follows from constants alone.
        second_name: whether it is the memory of another array, in a new shape.
    """

    shape: tuple[int, ...]
    scope: Scope
    array: Any = None
    build: Callable[..., Array] | None = None
    operands: Sequence[Expression] = ()
    work: frozenset[object] = frozenset()
    by_entry: bool = False
    apart: bool = False
    known: bool = False
    second_name: bool = False
    layouts: dict[Any, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def emit(self) -> Array:
        """Its array, which XLA is free to fuse with whatever uses it."""
        if self.apart:
            return self.store()
        if self.array is not None:
            return self.array
        function, leaves = self.opened()
        self._guard_against_overwriting(leaves, is_flat=False)
        return function(*(leaf.emit() for leaf in leaves))

    def store(self) -> Array:
        """Its array, in memory."""
        if self.array is None:
            with self.scope.entered():
                function, leaves = self.opened()
                self.scope.count_pass(self.size + sum(leaf.size for leaf in leaves))
                is_flat = self._is_faster_flat(leaves)
                self._guard_against_overwriting(leaves, is_flat)
                if is_flat:
                    keep = _axes_to_keep(self.shape, leaves)
                    flat = [_flattened(leaf, self.shape, keep) for leaf in leaves]
                    self.array = settle(settle(function(*flat)).reshape(self.shape))
                else:
                    self.array = settle(function(*(leaf.emit() for leaf in leaves)))
            self.operands, self.work, self.by_entry, self.apart = (), frozenset(), False, False
        return self.array

    def store_if(self, least_work: int) -> None:
        if len(self.work) >= least_work and not (self.known and self.size == 1):
            self.store()

    def opened(self) -> tuple[Callable[..., Array], list[Expression]]:
        """A function and its operands. For arithmetic that is all of it, down to arrays that are not arithmetic."""
        if not self.by_entry:
            return (lambda x: x, [self]) if self.array is not None else (self.build, list(self.operands))  # type: ignore[return-value]
        leaves: list[Expression] = []
        steps: dict[Expression, tuple[Any, Sequence[Expression]]] = {}

        def visit(part: Expression) -> None:
            if not part.by_entry:
                if part not in leaves:
                    leaves.append(part)
            elif part not in steps:
                for operand in part.operands:
                    visit(operand)
                steps[part] = part.build, part.operands

        def function(*arrays: Array) -> Array:
            found = dict(zip(leaves, arrays, strict=True))
            for part, (build, operands) in steps.items():
                found[part] = build(*(found[operand] for operand in operands))
            return found[self]

        visit(self)
        return function, leaves

    def viewed(self, view: Callable[[Array], Array], shape_of: Callable[[Any], Any], moves: bool) -> Expression:
        """The same entries, or some of them, in another arrangement. Unless it `moves` any, it costs nothing."""
        if self.shape == ():
            return self
        if self.by_entry:
            function, leaves = self.opened()
            return apply(function, *(leaf.viewed(view, shape_of, moves) for leaf in leaves), work=len(self.work))
        if self.apart:
            self.store()
        shape = tuple(shape_of(self.shape))
        build = view if math.prod(shape) > 1 else lambda x: view(x).reshape(())
        work = self.work or frozenset([object()] if moves and not self.known else [])
        second_name = not work and not self.known and math.prod(shape) == self.size
        scope = scopes.home([self.scope])
        return Expression(_compact(shape), scope, None, build, [self], work, known=self.known, second_name=second_name)

    def _guard_against_overwriting(self, leaves: Sequence[Expression], is_flat: bool) -> None:
        """XLA may write a pass over an operand that it reads in order, and miss that it reads the same memory out of
        order under another name. So a pass that reads a second name, as a flat one does, rearranges nothing itself."""
        renamed = (leaf.second_name and leaf.array is not None and leaf.shape == self.shape for leaf in leaves)
        if self.by_entry and self.size > 1 and (is_flat or any(renamed)):
            for leaf in leaves:
                if not leaf.known and (leaf.shape == () or not is_flat):
                    leaf.store()

    def _is_faster_flat(self, leaves: Sequence[Expression]) -> bool:
        """A short last axis spoils the vectorisation of a pass."""
        lengths = [n for n in self.shape if n > 1]
        if not self.by_entry or len(lengths) < 2 or lengths[-1] % LANES == 0:
            return False
        laid_out = all(leaf.shape in ((), self.shape) and not leaf.work for leaf in leaves)
        return laid_out or len(self.work) >= LONG // 2


def apply(function: Callable[..., Array], *operands: Expression, work: int = 1) -> Expression:
    """A function of each entry. It must broadcast its operands."""
    shape, scope = np.broadcast_shapes(*(x.shape for x in operands)), scopes.home(x.scope for x in operands)
    size = math.prod(shape)
    for x in operands:
        if x.scope is not scope and scopes.home([x.scope]) is not scopes.current() and x.scope in scope.outer:
            x.store_if(COSTLY if x.known else 1)  # it would be repeated at every turn of a loop
        elif x.size < size:  # or for every entry that it is broadcast to
            x.store_if(COSTLY if x.size == 1 or x.known else 2)
    total = frozenset(object() for _ in range(work)).union(*(x.work for x in operands))
    known = all(x.known for x in operands)
    return Expression(shape, scope, None, function, operands, total, by_entry=True, known=known)


class Lists(NamedTuple):
    """A table that is 0 but for the next states in `successors`, which may repeat. Both are (..., K)."""

    weights: Value
    successors: Value


class Either(NamedTuple):
    """One of several values, not yet computed. The `choice` is the same in all runs."""

    choice: Array
    options: Sequence[Callable[[], Value]]


@dataclass(frozen=True)
class Value:
    """One array of a trace, for all runs. `shape` is that of one run.

    Attributes:
        form: what else is known of it: its lists, its alternatives, or its slices along the last axis.
    """

    expression: Expression
    shape: tuple[int, ...]
    dtype: Any
    form: Lists | Either | list[Value] | None = None

    @classmethod
    def of(cls, array: Array, shape: Sequence[int] | None = None) -> Value:
        """From an array in memory, which ends in the axis of runs."""
        stored = array if array.size != 1 else array.reshape(())
        shape = array.shape[:-1] if shape is None else tuple(shape)
        return cls(Expression(stored.shape, scopes.current(), stored), shape, array.dtype)

    @classmethod
    def constant(cls, array: Any) -> Value:
        """From an array that all runs share, and which has no axis for them."""
        scope, known = (*scopes.current().outer, scopes.current())[0], isinstance(array, np.ndarray)
        with scope.entered():
            stored = array.reshape(_compact((*array.shape, 1)))
        return cls(Expression(stored.shape, scope, stored, known=known), array.shape, array.dtype)

    @classmethod
    def later(cls, build: Callable[[], Array], shape: Sequence[int], dtype: Any, runs: int, form: Any = None) -> Value:
        """An array that is built, as a pass of its own, only if it is used."""
        compact = _compact((*shape, runs))
        expression = Expression(compact, scopes.current(), None, lambda: build().reshape(compact), apart=True)
        return cls(expression, tuple(shape), dtype, form)

    @property
    def runs(self) -> int:
        """1 if all runs share it."""
        return self.expression.shape[-1] if self.expression.shape else 1

    @property
    def scope(self) -> Scope:
        return self.expression.scope

    def array(self, runs: int | None = None) -> Array:
        """With every axis at its full length."""
        shape = (*self.shape, runs or self.runs)
        if self.expression.size < math.prod(shape):
            self.expression.store_if(2)
        return expand(self.expression.emit(), shape)

    def stored(self, runs: int | None = None) -> Array:
        """The same, in memory."""
        shape = (*self.shape, runs or self.runs)
        if self.expression.size == math.prod(shape):
            return self.expression.store().reshape(shape)
        return self.laid_out(shape, lambda: settle(self.array(runs)))

    def laid_out(self, name: Any, build: Callable[[], Any]) -> Any:
        """Something made from it alone: only once, and before any loop that does not change it."""
        layouts = self.expression.layouts
        if (name, self.shape) not in layouts:
            with self.scope.entered():
                layouts[name, self.shape] = build()
        return layouts[name, self.shape]

    def with_axes(self, shape: Sequence[int], axes: Sequence[int]) -> Value:
        """Broadcast to a shape, of which its own axes become these."""

        def shape_of(own: tuple[int, ...]) -> tuple[int, ...]:
            lengths = dict(zip(axes, own, strict=False))
            return (*(lengths.get(axis, 1) for axis in range(len(shape))), own[-1])

        if len(shape) == len(self.shape):
            return Value(self.expression, tuple(shape), self.dtype)
        return self._viewed(lambda x: x.reshape(shape_of(x.shape)), shape_of, shape, moves=False)

    def reshaped(self, shape: Sequence[int]) -> Value:
        old, new = ([axis for axis, n in enumerate(lengths) if n != 1] for lengths in (self.shape, shape))
        if self.expression.shape == () or tuple(shape) == self.shape:
            return replace(self, shape=tuple(shape), form=None)
        if [self.shape[axis] for axis in old] != [shape[axis] for axis in new]:
            # A reshape inside a pass would divide to find every index.
            renamed = Value.of(settle(self.stored().reshape(*shape, self.runs)))
            renamed.expression.second_name = True
            return renamed

        def shape_of(own: tuple[int, ...]) -> tuple[int, ...]:
            lengths = {to: own[axis] for axis, to in zip(old, new, strict=True)}
            return (*(lengths.get(axis, 1) for axis in range(len(shape))), own[-1])

        return self._viewed(lambda x: x.reshape(shape_of(x.shape)), shape_of, shape, moves=False)

    def transposed(self, order: Sequence[int]) -> Value:
        def shape_of(own: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(own[axis] for axis in (*order, -1))

        shape = [self.shape[axis] for axis in order]
        if (long := [axis for axis in order if self.shape[axis] > 1]) == sorted(long):
            return self.reshaped(shape)
        return self._viewed(lambda x: lax.transpose(x, (*order, len(order))), shape_of, shape, moves=True)

    def sliced(self, axis: int, start: int, stop: int, stride: int = 1) -> Value:
        length = len(range(start, stop, stride))

        def shape_of(own: tuple[int, ...]) -> tuple[int, ...]:
            return (*own[:axis], min(own[axis], length), *own[axis + 1 :])

        def view(x: Array) -> Array:
            return x if x.shape[axis] == 1 else lax.slice_in_dim(x, start, stop, stride, axis)

        if length == self.shape[axis]:
            return self
        return self._viewed(view, shape_of, (*self.shape[:axis], length, *self.shape[axis + 1 :]), moves=False)

    def at(self, axis: int, index: int) -> Value:
        if isinstance(self.form, list) and axis == len(self.shape) - 1:
            return self.form[index]
        return self.sliced(axis, index, index + 1).reshaped(self.shape[:axis] + self.shape[axis + 1 :])

    def _viewed(self, view: Any, shape_of: Any, shape: Sequence[int], moves: bool) -> Value:
        return Value(self.expression.viewed(view, shape_of, moves), tuple(shape), self.dtype)


def by_entry(function: Callable[..., Array], *values: Value, dtype: Any = None, work: int = 1) -> Value:
    """A function of each entry of values that have one rank, or are scalars."""
    shape = np.broadcast_shapes(*(x.shape for x in values))
    operands = [(x.with_axes(shape, ()) if len(x.shape) < len(shape) else x).expression for x in values]
    return Value(apply(function, *operands, work=work), shape, values[0].dtype if dtype is None else dtype)


def iota(shape: Sequence[int], axis: int, dtype: Any = np.int32) -> Value:
    compact = _compact((*(n if i == axis else 1 for i, n in enumerate(shape)), 1))
    if shape[axis] == 1:
        return Value.constant(np.zeros((), dtype)).reshaped(shape)
    expression = Expression(
        compact, scopes.home([]), None, lambda: lax.broadcasted_iota(dtype, compact, axis), known=True
    )
    return Value(expression, tuple(shape), np.dtype(dtype))


def expand(x: Array, shape: Sequence[int]) -> Array:
    if x.shape == tuple(shape):
        return jnp.asarray(x)
    return lax.broadcast_in_dim(x, shape, range(x.ndim))


def flatten(x: Array, keep: int = 0) -> Array:
    """Merge all but the first `keep` axes, in memory."""
    return settle(settle(x).reshape(*x.shape[:keep], math.prod(x.shape[keep:])))


def is_copied_flat(shape: Sequence[int], runs: int) -> bool:
    """LLVM unrolls the copying of one group's runs whole, and then copies them one by one. A long row it vectorises."""
    return runs == LANES and math.prod(shape) > 1


def unflattened(flat: Array, shape: Sequence[int], runs: int) -> Value:
    """From an array in memory that nothing else reads."""
    return Value.of(settle(flat.reshape(*shape, runs)))


def _axes_to_keep(shape: tuple[int, ...], leaves: Sequence[Expression]) -> int:
    """A flat pass needs its operands written out in full, but not along a first axis that leaves it a long row."""
    return int(math.prod(shape[1:]) >= LONG_ROW and any(leaf.shape and leaf.shape[0] < shape[0] for leaf in leaves))


def _flattened(leaf: Expression, shape: tuple[int, ...], keep: int) -> Array:
    if leaf.shape == ():
        return leaf.emit()
    shape = leaf.shape[:keep] + shape[keep:]
    if (flat := leaf.layouts.get(("flat", shape, keep))) is None:
        with leaf.scope.entered():
            whole = leaf.store() if leaf.shape == shape else settle(expand(leaf.emit(), shape))
            flat = leaf.layouts["flat", shape, keep] = settle(whole.reshape(*shape[:keep], -1))
    return flat


def _compact(shape: tuple[int, ...]) -> tuple[int, ...]:
    return () if math.prod(shape) == 1 else shape
