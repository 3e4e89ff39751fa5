"""A trace as one flat list of operations, and what depends on what in it."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn, Literal
from jax.interpreters.partial_eval import dce_jaxpr

CALLS = "jit", "closed_call", "checkpoint", "remat2"
DERIVATIVES = "custom_jvp_call", "custom_vjp_call", "continuous"


@dataclass(eq=False, slots=True)
class Node:
    """One array of a trace. A constant has its `value`, and a transpose the node and order that it `transposes`."""

    shape: tuple[int, ...]
    dtype: Any
    value: Any = None
    transposes: tuple[Node, Sequence[int]] | None = None


@dataclass(eq=False, slots=True)
class Op:
    """`name` is a primitive's, or that of a `named` function. `bodies` are its loop, its branches or its meaning."""

    name: str
    inputs: list[Node]
    outputs: list[Node]
    equation: JaxprEqn
    bodies: list[Graph]

    @property
    def params(self) -> dict[str, Any]:
        return self.equation.params

    @property
    def shape(self) -> tuple[int, ...]:
        return self.outputs[0].shape

    def bind(self, *arrays: Any) -> list[Any]:
        """The operation itself, as JAX would run it."""
        return bind(self.equation, *arrays)


@dataclass(eq=False)
class Graph:
    """Calls are inlined. `calls` keeps the operations that each one had."""

    inputs: list[Node]
    ops: list[Op] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    calls: list[tuple[list[Node], list[Op], list[Node]]] = field(default_factory=list)


def bind(equation: JaxprEqn, *arrays: Any) -> list[Any]:
    primitive = equation.primitive
    with equation.ctx.manager:
        outputs = primitive.bind(*arrays, **primitive.get_bind_params(equation.params))
    return list(outputs) if primitive.multiple_results else [outputs]


def scan_counts(
    inputs: Sequence[Any], outputs: Sequence[Any], body_inputs: Sequence[Any], body_outputs: Sequence[Any]
) -> tuple[int, int]:
    """How many constants and carried values a scan has. JAX renames its parameters, so they are read from shapes."""
    carried = sum(x.shape == y.shape for x, y in zip(outputs, body_outputs, strict=True))
    return sum(x.shape == y.shape for x, y in zip(inputs, body_inputs, strict=True)) - carried, carried


_graphs: weakref.WeakKeyDictionary[Any, dict[bool, Graph]] = weakref.WeakKeyDictionary()


def graph_of(closed: Any, for_derivatives: bool = False) -> Graph:
    """Of a closed jaxpr, less what its outputs do not need. Calls that say how to differentiate them may be kept."""
    graphs = _graphs.setdefault(closed, {})
    if for_derivatives not in graphs:
        live = dce_jaxpr(closed.jaxpr, [True] * len(closed.jaxpr.outvars), instantiate=True)[0]
        graphs[for_derivatives] = _flatten(live, closed.consts, CALLS if for_derivatives else CALLS + DERIVATIVES)
    return graphs[for_derivatives]


def operations(graph: Graph) -> Iterator[Op]:
    """At any depth."""
    for op in graph.ops:
        yield op
        for body in op.bodies:
            yield from operations(body)


def _flatten(jaxpr: Any, consts: Sequence[Any], calls: tuple[str, ...]) -> Graph:
    graph = Graph([Node(v.aval.shape, v.aval.dtype) for v in jaxpr.invars])
    graph.outputs = _inline(jaxpr, consts, graph.inputs, graph, calls)
    return graph


def _inline(jaxpr: Any, consts: Sequence[Any], inputs: list[Node], graph: Graph, calls: tuple[str, ...]) -> list[Node]:
    nodes = dict(zip(jaxpr.invars, inputs, strict=True))
    nodes |= {v: Node(v.aval.shape, v.aval.dtype, x) for v, x in zip(jaxpr.constvars, consts, strict=True)}

    def read(v: Any) -> Node:
        aval = v.aval
        return Node(aval.shape, aval.dtype, np.asarray(v.val, aval.dtype)) if isinstance(v, Literal) else nodes[v]

    for equation in jaxpr.eqns:
        primitive, params, operands = equation.primitive.name, equation.params, [read(v) for v in equation.invars]
        name = params["label"] if primitive == "named" else primitive
        bodies = [(getattr(x, "jaxpr", x), getattr(x, "consts", ())) for x in _bodies(primitive, params)]
        if name in calls:
            first = len(graph.ops)
            results = _inline(*bodies[0], operands, graph, calls)
            graph.calls.append((operands, graph.ops[first:], results))
        elif name == "transpose" and (source := _before_transposing(operands[0], params["permutation"])):
            results = [source]
        else:
            results = [Node(v.aval.shape, v.aval.dtype) for v in equation.outvars]
            if name == "transpose":
                results[0].transposes = operands[0], params["permutation"]
            graph.ops.append(Op(name, operands, results, equation, [_flatten(*body, calls) for body in bodies]))
        nodes.update(zip(equation.outvars, results, strict=True))
    return [read(v) for v in jaxpr.outvars]


def _before_transposing(node: Node, order: Sequence[int]) -> Node | None:
    """What the node was made from, if this order puts its axes back."""
    if node.transposes is None:
        return None
    source, earlier = node.transposes
    return source if [earlier[axis] for axis in order] == sorted(order) else None


def _bodies(name: str, params: dict[str, Any]) -> Sequence[Any]:
    if name == "cond":
        return params["branches"]
    if name in CALLS + DERIVATIVES:
        return [params["jaxpr"] if "jaxpr" in params else params["call_jaxpr"]]
    keys = {"scan": ["jaxpr"], "while": ["cond_jaxpr", "body_jaxpr"], "named": ["body"]}
    return [params[key] for key in keys.get(name, ())]


Marks = list[int]
"""A set for each array, as the bits of an integer."""
Transfer = Callable[[Op, Marks], Marks | None]
"""From the marks of an operation's inputs to those of its outputs. None leaves it to `spread`."""


def spread(graph: Graph, inputs: Marks, transfer: Transfer) -> Marks:
    """The marks of the outputs, if each array gets the marks of all that it depends on."""
    marks = dict(zip(graph.inputs, inputs, strict=True))
    for op in graph.ops:
        if any(found := [marks.get(node, 0) for node in op.inputs]):
            marks.update(zip(op.outputs, spread_over(op, found, transfer), strict=True))
    return [marks.get(node, 0) for node in graph.outputs]


def spread_over(op: Op, inputs: Marks, transfer: Transfer) -> Marks:
    if (outputs := transfer(op, inputs)) is not None:
        return outputs
    if op.name == "scan":
        (body,) = op.bodies
        fixed, carried = scan_counts(op.inputs, op.outputs, body.inputs, body.outputs)
        before, after = inputs[:fixed], inputs[fixed + carried :]
        return settled(lambda carry: spread(body, before + carry + after, transfer), inputs[fixed : fixed + carried])
    if op.name == "while":
        (test, body), tested = op.bodies, op.params["cond_nconsts"]
        fixed = tested + op.params["body_nconsts"]

        def step(carry: Marks) -> Marks:
            (going,) = spread(test, inputs[:tested] + carry, transfer)
            return [mark | going for mark in spread(body, inputs[tested:fixed] + carry, transfer)]

        return settled(step, inputs[fixed:])
    if op.name == "cond":
        branches = [spread(branch, inputs[1:], transfer) for branch in op.bodies]
        return [union([inputs[0], *marks]) for marks in zip(*branches, strict=True)]
    return spread(op.bodies[0], inputs, transfer) if op.bodies else [union(inputs)] * len(op.outputs)


def settled(step: Callable[[Marks], Marks], carry: Marks) -> Marks:
    """The marks of a loop's outputs, which lead with those that it carries, after any number of steps."""
    while True:
        outputs = step(carry)
        grown = [old | new for old, new in zip(carry, outputs, strict=False)]
        if grown == carry:
            return carry + outputs[len(carry) :]
        carry = grown


def union(marks: Sequence[int]) -> int:
    total = 0
    for mark in marks:
        total |= mark
    return total
