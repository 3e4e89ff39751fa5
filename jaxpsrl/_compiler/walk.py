"""Running the trace of one run on the values of many, operation by operation."""

import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl._compiler import scopes
from jaxpsrl._compiler.graph import Graph, Marks, Node, Op, graph_of
from jaxpsrl._compiler.keys import is_key
from jaxpsrl._compiler.values import COSTLY, LONG, Value

Rule = Callable[..., Any]
"""`rule(op, *inputs)` gives the outputs, or None if it does not recognise the form of the operation."""

RULES: dict[str, Rule] = {}
ARITHMETIC: set[str] = set()
"""The operations that XLA can fuse into one pass."""
TAKES_KEYS: set[str] = set()
"""Any other operation only moves keys about, and is applied to each of their words."""
FITS_KERNEL = {
    *("random_seed", "random_split", "random_fold_in", "random_bits", "random_clone", "threefry2x32", "platform_index"),
    *("gather", "dynamic_slice", "dynamic_update_slice", "pad", "rev", "reshape", "transpose", "bitcast_convert_type"),
    *("reduce_sum", "reduce_prod", "reduce_max", "reduce_min", "reduce_and", "reduce_or", "reduce_xor"),
    *("argmax", "argmin", "empty", "empty2"),
}
OWN_PASS = 12  # a jitted function with so much arithmetic, and nothing else, gets a pass of its own


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True)
class Keys:
    """JAX keys, as a value for each of their words."""

    words: list[Value]
    dtype: Any

    def tree_flatten(self) -> tuple[list[Value], Any]:
        return self.words, self.dtype

    @classmethod
    def tree_unflatten(cls, dtype: Any, words: Sequence[Value]) -> Keys:
        return cls(list(words), dtype)


Operand = Value | Keys


def rule(*names: str, arithmetic: bool = False, takes_keys: bool = False) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        ARITHMETIC.update(names if arithmetic else ())
        TAKES_KEYS.update(names if takes_keys else ())
        return function

    return register


def operand(array: Array) -> Operand:
    """From an array that ends in the axis of runs."""
    if not is_key(array):
        return Value.of(array)
    data = jax.random.key_data(array)
    return Keys([Value.of(scopes.settle(data[..., i])) for i in range(data.shape[-1])], array.dtype)


def array_of(x: Operand, runs: int | None = None) -> Array:
    if isinstance(x, Value):
        return x.array(runs)
    data = jnp.stack([word.array(runs or runs_of(x)) for word in x.words], -1)
    return jax.random.wrap_key_data(data, dtype=x.dtype)


def runs_of(tree: Any) -> int:
    return max((x.runs for x in jax.tree.leaves(tree)), default=1)


def across_runs(op: Op, inputs: Marks) -> Marks | None:
    """For `spread`, where a mark says that an array differs between runs."""
    return [0] if op.name == "in_any_run" else None


def walk(graph: Graph, inputs: Sequence[Operand]) -> list[Operand]:
    values, least_work = dict(zip(graph.inputs, inputs, strict=True)), _worth_storing(graph)

    def read(node: Node) -> Operand:
        if node not in values:
            values[node] = _constant(node.value)
        return values[node]

    def keep(node: Node) -> None:
        for value in jax.tree.leaves(values[node]):
            value.expression.store_if(least_work.get(node, 3 * LONG))

    for node in graph.inputs:
        keep(node)
    for op in graph.ops:
        values.update(zip(op.outputs, _run(op, [read(node) for node in op.inputs]), strict=True))
        for node in op.outputs:
            keep(node)
    return [read(node) for node in graph.outputs]


def call(function: Callable[..., Any], *inputs: Value, **static: Any) -> Any:
    """Apply a function for one run to values. This lets a rule be written in plain JAX."""
    graph, structure = _traced(function, tuple((x.shape, x.dtype) for x in inputs), tuple(static.items()))
    return jax.tree.unflatten(structure, walk(graph, inputs))


@functools.lru_cache(maxsize=1024)
def _traced(function: Callable[..., Any], inputs: tuple[Any, ...], static: tuple[Any, ...]) -> tuple[Graph, Any]:
    examples = [jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in inputs]
    closed, shapes = jax.make_jaxpr(functools.partial(function, **dict(static)), return_shape=True)(*examples)
    return graph_of(closed), jax.tree.structure(shapes)


def by_vmap(op: Op, *inputs: Operand) -> list[Operand]:
    """What has no rule."""
    if scopes.current().target == "kernel" and op.name not in FITS_KERNEL:
        raise scopes.NeedsRuntime(op.name)
    runs = scopes.current().runs if op.equation.effects else runs_of(inputs)
    arrays = [scopes.settle(array_of(x)) if isinstance(x, Value) else array_of(x) for x in inputs]
    axes = [-1 if x.shape[-1] == runs > 1 else None for x in arrays]
    arrays = [x if axis else x[..., 0] for x, axis in zip(arrays, axes, strict=True)]
    outputs = jax.vmap(op.bind, tuple(axes), -1)(*arrays) if any(axes) else [x[..., None] for x in op.bind(*arrays)]
    return [operand(x if is_key(x) else scopes.settle(x)) for x in outputs]


def _run(op: Op, inputs: list[Operand]) -> Sequence[Operand]:
    if op.equation.effects and op.name not in ("scan", "while", "cond"):
        return by_vmap(op, *inputs)
    if op.bodies and op.name not in RULES:
        return walk(op.bodies[0], inputs)
    # Nothing with a loop or a branch of its own is moved: it might not have been reached.
    stays = op.name in ("scan", "while", "cond")
    scope = scopes.current() if stays else scopes.home(x.scope for x in jax.tree.leaves(inputs))
    with scope.entered():
        outputs = _by_rule(op, inputs)
        if outputs is None:
            outputs = walk(op.bodies[0], inputs) if op.bodies and not stays else by_vmap(op, *inputs)
    return outputs


def _by_rule(op: Op, inputs: list[Operand]) -> Sequence[Operand] | None:
    if op.name not in RULES or any(0 in node.shape for node in (*op.inputs, *op.outputs) if not op.bodies):
        return None
    keys = [x for x in inputs if isinstance(x, Keys)]
    if not keys or op.name in TAKES_KEYS:
        outputs = RULES[op.name](op, *inputs)
        return [outputs] if isinstance(outputs, Value | Keys) else outputs
    if not all(is_key(node) for node in op.outputs):
        return None
    words = [
        _by_rule(op, [x.words[i] if isinstance(x, Keys) else x for x in inputs]) for i in range(len(keys[0].words))
    ]
    return None if None in words else [Keys(list(parts), keys[0].dtype) for parts in zip(*words, strict=True)]


def _constant(array: Any) -> Operand:
    if not is_key(array):
        return Value.constant(array if isinstance(array, jax.Array) else np.asarray(array))
    with (*scopes.current().outer, scopes.current())[0].entered():
        return operand(array[..., None])


_plans: weakref.WeakKeyDictionary[Graph, dict[Node, int]] = weakref.WeakKeyDictionary()


def _worth_storing(graph: Graph) -> dict[Node, int]:
    """For some arrays, the least work at which to write them to memory: chiefly those that several passes read."""
    if graph in _plans:
        return _plans[graph]
    least_work = _plans[graph] = {}
    for inputs, ops, outputs in graph.calls:
        if len(ops) >= OWN_PASS and all(op.name in ARITHMETIC for op in ops):
            least_work |= dict.fromkeys(inputs, OWN_PASS) | dict.fromkeys(outputs, OWN_PASS)
    passes: dict[Node, set[object]] = {node: {node} for node in graph.outputs}
    for op in reversed(graph.ops):
        own: set[object] = {op}
        if op.name in ARITHMETIC and len(op.outputs) == 1 and op.outputs[0] not in least_work:
            own = later if len(later := passes.get(op.outputs[0], own)) == 1 else own
        for node in op.inputs:
            passes.setdefault(node, set()).update(own)
    least_work |= {node: COSTLY // 2 for node, readers in passes.items() if len(readers) > 1}
    return least_work
