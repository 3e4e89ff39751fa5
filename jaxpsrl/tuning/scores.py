"""Adding up the scores that draws have left in a trace."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler.graph import Graph, Node, Op, graph_of, operations, scan_counts
from jaxpsrl.random._scores import Score
from jaxpsrl.tuning.dependence import DRAWS


class Scores(NamedTuple):
    """Those of the draws before an episode's regret was settled, of the `late` ones, and all their `atoms`."""

    early: Array
    late: Array
    atoms: Array

    @classmethod
    def zeros(cls) -> Scores:
        return cls(*[jnp.float32(0)] * 3)

    def add(self, other: Scores) -> Scores:
        return Scores(*(x + y.sum() for x, y in zip(self, other, strict=True)))


def with_scores[T](function: Callable[..., T], *arguments: Any) -> tuple[T, Scores]:
    """The function's result, in which each draw is held fixed, and the total of the draws' scores."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    outputs, scores = _evaluate(graph_of(closed, for_derivatives=True), jax.tree.leaves(arguments))
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs), scores


def _evaluate(graph: Graph, inputs: Sequence[Array]) -> tuple[list[Array], Scores]:
    arrays, total = dict(zip(graph.inputs, inputs, strict=True)), Scores.zeros()

    def read(node: Node) -> Array:
        return arrays.get(node, node.value)

    for op in graph.ops:
        operands = [read(node) for node in op.inputs]
        if op.name in DRAWS:
            outputs, scores = _draw(graph, op, operands)
        elif any(inner.name in DRAWS for body in op.bodies for inner in operations(body)):
            outputs, scores = _CONTROL.get(op.name, _call)(op, operands)
        else:
            outputs, scores = op.bind(*operands), None
        total = total if scores is None else total.add(scores)
        arrays.update(zip(op.outputs, outputs, strict=True))
    return [jnp.asarray(read(node)) for node in graph.outputs], total


def _draw(graph: Graph, op: Op, operands: list[Array]) -> tuple[list[Array], Scores]:
    parts = len(Score._fields)
    values = lax.stop_gradient(operands[: len(op.outputs) - parts])
    outputs = op.bind(*values, *operands[len(values) :])
    score, drawn = Score(*outputs[:parts]), op.outputs[parts:]
    readers = {other.name for other in graph.ops if any(node in drawn for node in other.inputs)}
    only_planned_on = readers == {"for_policy"} and not any(node in drawn for node in graph.outputs)
    own, zero = score.of_policy if only_planned_on else score.score, jnp.float32(0)
    early, late = (zero, own) if op.name == "late_draw" else (own, zero)
    return [*score, *values], Scores(early, late, score.atoms)


def _scan(op: Op, operands: list[Array]) -> tuple[list[Array], Scores]:
    (body,) = op.bodies
    fixed, carried = scan_counts(op.inputs, op.outputs, body.inputs, body.outputs)

    def step(carry: list[Array], row: list[Array]) -> tuple[list[Array], tuple[list[Array], Scores]]:
        outputs, scores = _evaluate(body, [*operands[:fixed], *carry, *row])
        return outputs[:carried], (outputs[carried:], scores)

    settings = {name: op.params[name] for name in ("length", "reverse", "unroll")}
    last, outputs = lax.scan(step, operands[fixed : fixed + carried], operands[fixed + carried :], **settings)
    stacked, scores = outputs
    return [*last, *stacked], scores


def _while(op: Op, operands: list[Array]) -> tuple[list[Array], Scores]:
    (test, body), tested = op.bodies, op.params["cond_nconsts"]
    fixed = tested + op.params["body_nconsts"]

    def step(carry: tuple[list[Array], Scores]) -> tuple[list[Array], Scores]:
        outputs, scores = _evaluate(body, [*operands[tested:fixed], *carry[0]])
        return outputs, carry[1].add(scores)

    return lax.while_loop(
        lambda carry: _evaluate(test, [*operands[:tested], *carry[0]])[0][0], step, (operands[fixed:], Scores.zeros())
    )


def _cond(op: Op, operands: list[Array]) -> tuple[list[Array], Scores]:
    return lax.switch(operands[0], [lambda body=body: _evaluate(body, operands[1:]) for body in op.bodies])


def _call(op: Op, operands: list[Array]) -> tuple[list[Array], Scores]:
    return _evaluate(op.bodies[0], operands)


_CONTROL = {"scan": _scan, "while": _while, "cond": _cond}
