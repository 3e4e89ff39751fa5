"""Functions that keep their name in a trace, so that a rule or an analysis can recognise them.

The plain function is always their meaning: it is what runs under `jit`, `vmap` and `grad`, and wherever no rule fits.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

named_p = Primitive("named")
named_p.multiple_results = True


def named[**P, T](name: str, through_vmap: bool = False) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """A rule expects the shapes that it was written for, so by default `vmap` takes the name off."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            return _bind(name, through_vmap, function, (*args, *kwargs.values()))

        return call

    return decorate


def _bind[T](name: str, through_vmap: bool, function: Callable[..., T], args: Sequence[Any]) -> T:
    body, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    inputs = jax.tree.leaves(args)
    if any(isinstance(x, jax.core.Tracer) for x in body.consts):  # what it closes over must be an input too

        def opened(inputs: list[Array], consts: list[Array]) -> list[Array]:
            return jax.core.eval_jaxpr(body.jaxpr, consts, *inputs)

        body, inputs = jax.make_jaxpr(opened)(inputs, body.consts), [*inputs, *body.consts]
    # Only `by_rows` is called again by its rule. Any other function would keep equal traces from being known as equal.
    again = function if name == "by_rows" else None
    outputs = named_p.bind(*inputs, label=name, body=body, through_vmap=through_vmap, function=again)
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def _plain(*inputs: Array, body: ClosedJaxpr, **_: Any) -> list[Array]:
    return jaxpr_as_fun(body)(*inputs)


def _batch(inputs: Sequence[Array], axes: Sequence[int | None], **params: Any) -> tuple[list[Array], list[int]]:
    batched = jax.vmap(jaxpr_as_fun(params["body"]), tuple(axes))
    outputs = _bind(params["label"], True, batched, inputs) if params["through_vmap"] else batched(*inputs)
    return outputs, [0] * len(outputs)


def _jvp(inputs: Sequence[Array], tangents: Sequence[Any], **params: Any) -> tuple[list[Array], list[Array]]:
    moving = {i: tangent for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)}

    def function(changed: dict[int, Array]) -> list[Array]:
        return _plain(*(changed.get(i, x) for i, x in enumerate(inputs)), **params)

    return jax.jvp(function, ({i: inputs[i] for i in moving},), (moving,))


named_p.def_impl(jax.jit(_plain, static_argnames=("label", "body", "through_vmap", "function")))
named_p.def_effectful_abstract_eval(lambda *_, body, **__: (body.out_avals, body.effects))
mlir.register_lowering(named_p, mlir.lower_fun(_plain))
batching.primitive_batchers[named_p] = _batch
ad.primitive_jvps[named_p] = _jvp

continuous = named("continuous", through_vmap=True)
"""For a function that compares or rounds on the way, but does not jump. Regret may then have a gradient through it."""

by_rows = named("by_rows")
"""For `function(transitions, next_values, *others)` if it only sums over next states, with probabilities as weights."""


@named("once", through_vmap=True)
def once(x: Array) -> Array:
    """x, computed once. XLA may otherwise repeat the work for each use, and round each copy in its own way."""
    # XLA never fuses across a branch. It would turn a choice of only two into a select, and fuse that.
    return lax.switch(lax.optimization_barrier(0), [lambda x: x, jnp.zeros_like, jnp.ones_like], x)


@named("in_any_run")
def in_any_run(condition: Array) -> Array:
    """Whether it holds in any of the runs that play side by side. Only the time taken may depend on the answer."""
    return condition


@named("mean_of_other_runs")
def mean_of_other_runs(x: Array) -> Array:
    """The mean of x in the other runs that play beside this one, or 0 if there are none."""
    return jnp.zeros_like(x)
