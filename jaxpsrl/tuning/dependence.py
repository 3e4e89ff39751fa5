"""How regret depends on each parameter, read from the trace of a run.

A parameter may act smoothly, or through the law of a draw. Either way it has a gradient. If it also passes through a
jump, such as an argmax or a comparison, no estimate from one sample is right.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxpsrl._compiler.graph import Graph, Marks, Op, graph_of, settled, spread, union
from jaxpsrl._record import by_path, with_leaves
from jaxpsrl.random._scores import Score
from jaxpsrl.simulation import loop
from jaxpsrl.simulation.episode import play_episode
from jaxpsrl.simulation.job import Job

DRAWS = "draw", "late_draw"
ROUNDS = "floor", "ceil", "round", "sign", "rem", "nextafter"


class Dependence(NamedTuple):
    """Parameters are paths into a job.

    Attributes:
        used: those that regret depends on.
        jumps: those that move it by a jump.
        given: those that move the true MDP itself, and not just its law or its noise.
        direct: those that move an episode's regret smoothly, and not only through draws.
        state: for each array of the agent's state, those that move it smoothly.
    """

    used: frozenset[str]
    jumps: frozenset[str]
    given: frozenset[str]
    direct: frozenset[str]
    state: tuple[frozenset[str], ...]


class _Marks:
    """Each parameter has three bits, which say that an array depends on it smoothly, by a jump, or through a draw."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths, self.count = paths, len(paths)
        self.smooth = 2**self.count - 1

    def named(self, marks: int, kind: int) -> frozenset[str]:
        return frozenset(path for i, path in enumerate(self.paths) if marks >> (kind * self.count + i) & 1)

    def through(self, op: Op, inputs: Marks) -> Marks | None:
        if op.name in DRAWS:
            of_law = union(inputs[len(op.outputs) - len(Score._fields) :])
            return [self._as(of_law, 2)] * len(op.outputs)
        if op.name == "check":
            return [0]
        if op.name == "continuous":
            return self._smoothly(op, spread(op.bodies[0], inputs, self._in_continuous))
        if op.bodies:
            return None
        if _only_tests_for_nan(op):
            return [union(inputs) & ~self.smooth]
        jumps = [op.name in ROUNDS or not _is_real(node.dtype) for node in op.outputs]
        if op.name == "sort" and len(op.outputs) > 1:  # whatever is sorted along with the keys
            jumps[1:] = [True] * (len(jumps) - 1)
        return [self._as(union(inputs), 1) if jump else union(inputs) for jump in jumps]

    def _in_continuous(self, op: Op, inputs: Marks) -> Marks | None:
        return self.through(op, inputs) if op.name in DRAWS else None

    def _smoothly(self, op: Op, outputs: Marks) -> Marks:
        return [
            mark if _is_real(node.dtype) else mark & ~self.smooth
            for mark, node in zip(outputs, op.outputs, strict=True)
        ]

    def _as(self, marks: int, kind: int) -> int:
        return marks & ~self.smooth | (marks & self.smooth) << (kind * self.count)


def dependence(job: Job) -> Dependence:
    """The job must have been traced with its draws' scores, and so must this."""
    arrays = by_path(job)
    marks = _Marks([path for path, x in arrays.items() if _is_real(x.dtype)])
    marked = with_leaves(jax.tree.map(lambda _: 0, job), {path: 1 << i for i, path in enumerate(marks.paths)})
    numbers = jax.ShapeDtypeStruct((), jnp.uint32), jax.ShapeDtypeStruct((), jnp.int32)
    beginning, shapes = jax.make_jaxpr(loop.start, return_shape=True)(job, *numbers)
    found = spread(_graph(beginning), [*jax.tree.leaves(marked), 0, 0], marks.through)
    world, run = jax.tree.unflatten(jax.tree.structure(shapes), found)
    model = jax.tree.leaves(world.replace(reward_std=0))
    given = marks.named(union(model), 0) | marks.named(union(model), 1)

    episode = _graph(jax.make_jaxpr(_episode)(shapes[1].state, job, shapes[0], shapes[1].key))
    fixed = [*jax.tree.leaves((marked, world)), 0]
    *state, regret = settled(lambda state: spread(episode, state + fixed, marks.through), run.state)
    direct, jumps, drawn = (marks.named(regret, kind) for kind in range(3))
    return Dependence(direct | jumps | drawn, jumps, given, direct, tuple(marks.named(mark, 0) for mark in state))


def _episode(state: Any, job: Job, world: Any, key: Any) -> tuple[Any, Any]:
    played = play_episode(job, world, state, key)
    return played.state, played.regret


def _graph(closed: Any) -> Graph:
    return graph_of(closed, for_derivatives=True)


def _is_real(dtype: Any) -> bool:
    return jnp.issubdtype(dtype, jnp.inexact)


def _only_tests_for_nan(op: Op) -> bool:
    """Softmax and its relatives guard against infinities and NaN, which no small change of a parameter makes."""
    if op.name in ("eq", "ne"):
        left, right = op.inputs
        return left is right or any(isinstance(x.value, np.ndarray) and np.isinf(x.value).all() for x in op.inputs)
    return op.name == "is_finite"
