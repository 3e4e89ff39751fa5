"""Loops and branches. On a CPU, the outermost loop that can be one kernel becomes one."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler import backend, scopes
from jaxpsrl._compiler.graph import Graph, Op, operations, scan_counts, spread, spread_over
from jaxpsrl._compiler.rules.reductions import any_run
from jaxpsrl._compiler.values import Either, Value, by_entry, flatten, is_copied_flat, unflattened
from jaxpsrl._compiler.walk import Operand, across_runs, array_of, rule, runs_of, walk

WORTH_SKIPPING = 16  # operations in a branch


def _arrays(operands: Sequence[Operand], varies: Sequence[int]) -> list[Any]:
    runs = scopes.current().runs
    return [jax.tree.map(lambda x, n=runs if v else 1: x.array(n), o) for o, v in zip(operands, varies, strict=True)]


def _values(arrays: Any) -> Any:
    return jax.tree.map(Value.of, arrays)


def _varies(op: Op, inputs: Sequence[Operand]) -> list[int]:
    return spread_over(op, [int(runs_of(x) > 1) for x in inputs], across_runs)


def _loop(build: Callable[[], Any], body: Graph, carried: Sequence[Operand]) -> Any:
    """A loop of loops that carries a large table gains little from being a kernel, and XLA would take it apart."""
    largest = max((math.prod(x.shape) * x.runs for x in jax.tree.leaves(carried)), default=0)
    has_loops = any(op.name in ("scan", "while") for op in operations(body))
    is_large = has_loops and 8 * largest >= scopes.LARGE_BYTES  # in a pass that reads it and writes as much
    if scopes.current().target == "cpu" and backend.has_kernels() and not is_large:
        try:
            return _values(scopes.as_one_kernel(build))
        except scopes.NeedsRuntime:
            pass
    return _values(build())


class _Carry:
    """The values that a loop carries. Those that its body hands on unchanged stay outside it."""

    def __init__(self, first: Sequence[Operand], body: Graph, offset: int, varies: Sequence[int]) -> None:
        self.first = first
        self.moving = [i for i in range(len(first)) if body.outputs[i] is not body.inputs[offset + i]]
        self.varies = [varies[i] for i in self.moving]

    def arrays(self, operands: Sequence[Operand]) -> list[Any]:
        return _arrays([operands[i] for i in self.moving], self.varies)

    def whole(self, moving: Sequence[Operand]) -> list[Operand]:
        changed = dict(zip(self.moving, moving, strict=True))
        return [changed.get(i, x) for i, x in enumerate(self.first)]


@rule("scan", takes_keys=True)
def _scan(op: Op, *inputs: Operand) -> list[Operand]:
    (body,), varies = op.bodies, _varies(op, inputs)
    fixed, carried = scan_counts(op.inputs, op.outputs, body.inputs, body.outputs)
    for i, x in enumerate(inputs[:fixed]):
        if isinstance(x, Value) and isinstance(x.form, Either):  # a loop for each, in the form that suits it
            loops = [functools.partial(_scan_with, op, inputs, i, option) for option in x.form.options]
            return _switch(x.form.choice, loops, varies)
    carry, rows = _Carry(inputs[fixed : fixed + carried], body, fixed, varies), list(inputs[fixed + carried :])
    if op.params["length"] == 1:
        outputs = walk(body, [*inputs[:fixed], *carry.first, *jax.tree.map(lambda x: x.at(0, 0), rows)])
        return [*outputs[:carried], *jax.tree.map(lambda x: x.reshaped((1, *x.shape)), outputs[carried:])]

    shapes = [node.shape for node in body.outputs[carried:]]

    def step(moving: list[Any], row: Any) -> tuple[list[Any], Any]:
        with scopes.body(is_loop=True):
            taken = jax.tree.map(lambda x, array: _read(array, x.shape[1:], x.runs), rows, row)
            outputs = walk(body, [*inputs[:fixed], *carry.whole(_values(moving)), *taken])
            return carry.arrays(outputs), jax.tree.map(_as_row, outputs[carried:])

    def build() -> Any:
        settings = {name: op.params[name] for name in ("length", "reverse", "unroll")}
        last, stacked = lax.scan(step, carry.arrays(carry.first), jax.tree.map(_as_rows, rows), **settings)
        return last, [jax.tree.map(functools.partial(_from_rows, s), x) for s, x in zip(shapes, stacked, strict=True)]

    last, stacked = _loop(build, body, carry.first)
    return [*carry.whole(last), *stacked]


def _as_rows(x: Value) -> Array:
    return flatten(x.stored(), keep=1) if is_copied_flat(x.shape[1:], x.runs) else x.stored()


def _read(row: Array, shape: tuple[int, ...], runs: int) -> Value:
    return unflattened(scopes.settle(row), shape, runs) if is_copied_flat(shape, runs) else Value.of(row)


def _as_row(x: Value) -> Array:
    """Unless it is in memory, it is not written in place."""
    return flatten(x.stored()) if is_copied_flat(x.shape, x.runs) else x.stored()


def _from_rows(shape: tuple[int, ...], rows: Array) -> Array:
    is_flat = rows.ndim < len(shape) + 2
    return scopes.settle(scopes.settle(rows).reshape(len(rows), *shape, -1)) if is_flat else rows


def _scan_with(op: Op, inputs: Sequence[Operand], place: int, option: Callable[[], Value]) -> list[Operand]:
    return _scan(op, *inputs[:place], option(), *inputs[place + 1 :])


@rule("while", takes_keys=True)
def _while(op: Op, *inputs: Operand) -> list[Operand]:
    (test, body), tested, varies = op.bodies, op.params["cond_nconsts"], _varies(op, inputs)
    fixed = tested + op.params["body_nconsts"]
    carry = _Carry(inputs[fixed:], body, fixed - tested, varies)
    (ends_apart,) = spread(test, [int(runs_of(x) > 1) for x in inputs[:tested]] + varies, across_runs)

    def going(operands: Sequence[Operand]) -> Any:
        return walk(test, [*inputs[:tested], *operands])[0]

    def any_going(moving: list[Any]) -> Array:
        with scopes.body(is_loop=True):
            condition = going(carry.whole(_values(moving)))
            return any_run(condition) if condition.runs > 1 else condition.array()[0]

    def step(moving: list[Any]) -> list[Any]:
        with scopes.body(is_loop=True):
            before = carry.whole(_values(moving))
            after = walk(body, [*inputs[tested:fixed], *before])
            if ends_apart:  # a run that has ended keeps what it has
                condition = going(before)
                after = jax.tree.map(lambda new, old: _choose(condition, new, old), after, before)
            return carry.arrays(after)

    return carry.whole(_loop(lambda: lax.while_loop(any_going, step, carry.arrays(carry.first)), body, carry.first))


@rule("cond", takes_keys=True)
def _cond(op: Op, index: Value, *inputs: Operand) -> list[Operand] | None:
    branches, target = [lambda body=body: walk(body, inputs) for body in op.bodies], scopes.current().target
    if op.params.get("branches_platforms") or (op.equation.effects and (index.runs > 1 or target == "device")):
        return None
    varies = _varies(op, [index, *inputs])
    if index.runs == 1 and target != "device":
        choice = jnp.asarray(index.expression.emit())
        if len(op.outputs) == 1 and any(body.ops and body.ops[-1].name == "from_lists" for body in op.bodies):
            return [_either(op, choice, branches, varies)]
        return _switch(choice, branches, varies)
    outputs: list[Operand] = []
    for number, (body, branch) in enumerate(zip(op.bodies, branches, strict=True)):
        taken = by_entry(lambda x, number=number: x == number, index, dtype=jnp.dtype(bool))
        worth_skipping = target != "device" and len(body.ops) >= WORTH_SKIPPING
        found = _if_any_run(taken, branch, varies) if worth_skipping else branch()
        outputs = jax.tree.map(functools.partial(_choose, taken), found, outputs) if number else found
    return outputs


def _either(op: Op, choice: Array, branches: Sequence[Callable[[], Any]], varies: Sequence[int]) -> Value:
    """A table that may be lists. The choice is put off, so that a loop that reads it can have a form for each."""

    def chosen() -> Array:
        return array_of(_switch(choice, branches, varies)[0])

    options = [functools.partial(lambda branch: branch()[0], branch) for branch in branches]
    runs = scopes.current().runs if varies[0] else 1
    return Value.later(chosen, op.shape, op.outputs[0].dtype, runs, Either(choice, options))


def _switch(index: Array, branches: Sequence[Callable[[], Any]], varies: Sequence[int]) -> list[Operand]:
    def run(branch: Callable[[], Any]) -> list[Any]:
        with scopes.body(is_loop=False):
            return _arrays(branch(), varies)

    return _values(lax.switch(index, [lambda branch=branch: run(branch) for branch in branches]))


def _if_any_run(taken: Value, branch: Callable[[], Any], varies: Sequence[int]) -> list[Operand]:
    """A branch's outputs, or zeros if no run takes it."""
    shapes = []

    def run() -> list[Any]:
        with scopes.body(is_loop=False):
            shapes.append(arrays := _arrays(branch(), varies))
            return arrays

    def skip() -> list[Any]:
        return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes[0])

    return _values(lax.switch(1 - any_run(taken).astype(jnp.int32), [run, skip]))


def _choose(condition: Value, new: Value, old: Value) -> Value:
    return (
        old if new is old else by_entry(lambda new, old, condition: jnp.where(condition, new, old), new, old, condition)
    )
