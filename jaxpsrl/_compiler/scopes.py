"""Where an operation is placed in the program for many runs, and how XLA is kept from fusing across it."""

import contextlib
import contextvars
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import jax
from jax import Array, lax
from jax.extend.core import set_current_trace, take_current_trace

from jaxpsrl._compiler.named import once

Target = Literal["kernel", "cpu", "plain_cpu", "device"]
"""What the code becomes.

"kernel": part of one CPU function, which can hold no scatter, sort or callback, but where a step or a branch is cheap.
"cpu": kernels that XLA's runtime dispatches one by one. Loops among them may still become kernels.
"plain_cpu": the same under XLA's default options, which drop barriers, as under a user's `jit`.
"device": kernels on an accelerator, where a branch has to ask the host.
"""

LARGE_BYTES = 2**18  # of a pass, in all that it reads and writes

_current: contextvars.ContextVar[Scope] = contextvars.ContextVar("scope")
_identity = jax.jit(lambda x: x)


class NeedsRuntime(Exception):
    """An operation cannot be part of a kernel."""


@dataclass(eq=False)
class Scope:
    """The whole program, or the body of a loop, a branch or a kernel. `outer` has those around it, outermost first."""

    runs: int
    target: Target
    is_loop: bool
    outer: tuple[Scope, ...]
    trace: Any
    large_passes: int = 0

    def count_pass(self, entries: int) -> None:
        """XLA takes a kernel apart, inner loops and all, if a loop in it has two large passes that could run in
        parallel. Given up in time, it leaves those inner loops to be kernels themselves."""
        self.large_passes += 4 * entries >= LARGE_BYTES
        if self.target == "kernel" and self.is_loop and self.large_passes > 1:
            raise NeedsRuntime("large passes")

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with set_current_trace(self.trace):
                yield
        finally:
            _current.reset(token)


def current() -> Scope:
    return _current.get()


def current_trace() -> Any:
    with take_current_trace() as trace:
        return trace


def program(runs: int, target: Target) -> contextlib.AbstractContextManager[None]:
    return Scope(runs, target, False, (), current_trace()).entered()


def body(is_loop: bool, target: Target | None = None) -> contextlib.AbstractContextManager[None]:
    """The scope of the function that JAX is now tracing."""
    around = current()
    return Scope(around.runs, target or around.target, is_loop, (*around.outer, around), current_trace()).entered()


def home(scopes: Iterable[Scope]) -> Scope:
    """Where to compute from arrays of these scopes: here, or before the outermost loop that changes none of them."""
    here, depth = current(), max((len(scope.outer) for scope in scopes), default=0)
    for scope in (*here.outer, here)[depth + 1 :]:
        if scope.is_loop:
            return scope.outer[-1]
    return here


def settle(x: Array) -> Array:
    """Write x to memory, so that XLA neither recomputes it for each use nor fuses it into a longer, slower loop."""
    match current().target:
        case "kernel":  # it can hold no barrier, but XLA does not fuse across a call either
            return _call_apart(x)
        case "plain_cpu":
            return once.__wrapped__(x)  # type: ignore[attr-defined]
    return lax.optimization_barrier(x)


def as_one_kernel[T](function: Callable[[], T]) -> T:
    """Have XLA compile the function whole, loops included."""
    from jax.experimental.xla_metadata import set_xla_metadata

    def in_scope() -> T:
        with body(False, "kernel"):
            return function()

    traced, shapes = jax.make_jaxpr(in_scope, return_shape=True)()

    @jax.jit
    def kernel(inputs: list[Array]) -> tuple[list[Array], list[Array]]:
        # XLA aborts if it optimises away every use of an input, so each is also an output.
        return jax.core.eval_jaxpr(traced.jaxpr, inputs), [_call_apart(x) for x in inputs]

    outputs = set_xla_metadata(kernel(traced.consts), xla_cpu_small_call="true", inlineable="false")
    return jax.tree.unflatten(jax.tree.structure(shapes), lax.optimization_barrier(outputs)[0])


def _call_apart(x: Array) -> Array:
    # Imported here, so that the package still imports if it goes. `backend.has_kernels` then says no.
    from jax.experimental.xla_metadata import set_xla_metadata

    with set_xla_metadata(inlineable="false"):
        return _identity(x)
