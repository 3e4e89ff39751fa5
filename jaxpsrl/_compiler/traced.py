"""A function known by what it traces to. Its code, and whatever that reads, no longer matter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
from jax import Array
from jax.extend.core import Jaxpr

from jaxpsrl._compiler.identity import fingerprint
from jaxpsrl._record import STATIC, Record


@dataclass(frozen=True)
class Computation:
    """Two are equal if they compute the same, so that they share a compiled program."""

    jaxpr: Jaxpr = field(compare=False, repr=False)
    digest: str
    outputs: Any


@dataclass(frozen=True, eq=False)
class Traced(Record):
    """It takes arguments shaped as those that it was traced on. `constants` are the arrays that it closed over."""

    computation: Computation = field(metadata=STATIC)
    constants: Sequence[Array]

    @classmethod
    def of(cls, function: Callable[..., Any], *examples: Any) -> Traced:
        # JAX remembers a function's trace, but not the globals that it read. So it gets a new function each time.
        closed, shapes = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*examples)
        digest = fingerprint(closed.jaxpr, lasting=False)
        return cls(Computation(closed.jaxpr, digest, jax.tree.structure(shapes)), list(closed.consts))

    @property
    def shapes(self) -> Any:
        """Of its outputs."""
        avals = [v.aval for v in self.computation.jaxpr.outvars]
        return jax.tree.unflatten(self.computation.outputs, [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in avals])  # type: ignore[attr-defined]

    def __call__(self, *args: Any) -> Any:
        outputs = jax.core.eval_jaxpr(self.computation.jaxpr, self.constants, *jax.tree.leaves(args))
        return jax.tree.unflatten(self.computation.outputs, outputs)
