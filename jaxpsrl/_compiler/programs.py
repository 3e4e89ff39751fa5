"""Compiled programs, of which a process keeps only so many."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import jax

from jaxpsrl._compiler import backend, scopes
from jaxpsrl._compiler.runs import for_each_run, shared
from jaxpsrl._compiler.traced import Traced

MOST_PROGRAMS = 96  # each holds a few hundred memory mappings, and Linux allows a process 65,530
LARGE_INPUT = 2**20  # entries; from here on, a call by hand splits its passes over the cores

with jax.core.eval_context():
    _UNTRACED = type(scopes.current_trace())


class Program:
    """`jax.jit`, with this backend's options. When the process holds too many programs, it lets go of all."""

    _jitted: ClassVar[dict[tuple[Program, bool], Any]] = {}
    _count: ClassVar[int] = 0

    def __init__(self, function: Callable[..., Any], *static: str, on_all_cores: bool = False) -> None:
        self.function, self.static, self.on_all_cores = function, static, on_all_cores

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.jitted()(*args, **kwargs)

    def jitted(self) -> Any:
        if Program._count > MOST_PROGRAMS:
            Program._count, Program._jitted = 0, {}
        if (key := (self, backend.device_bytes() is None)) not in (known := Program._jitted):

            @functools.wraps(self.function)
            def counted(*args: Any, **kwargs: Any) -> Any:
                Program._count += 1
                return self.function(*args, **kwargs)

            known[key] = jax.jit(
                counted, static_argnames=self.static, compiler_options=backend.options(self.on_all_cores)
            )
        return known[key]


def is_tracing() -> bool:
    """Whether this is under `jit`, `vmap` or `grad`, where the caller's program decides how it is compiled."""
    return not isinstance(scopes.current_trace(), _UNTRACED)


def compiled[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Called by hand, a function of arrays runs compiled, in the form that `simulate` gives it for one run.

    It is traced at each call, so unlike `jax.jit` it notices a changed global. Inside any JAX transformation it is
    just the function.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if is_tracing():
            with _full_precision():
                return function(*args, **kwargs)
        arrays, structure = jax.tree.flatten((args, kwargs))

        def flat(arrays: list[Any]) -> T:
            args, kwargs = jax.tree.unflatten(structure, arrays)
            return function(*args, **kwargs)

        return _traced_for_one_run(Traced.of(flat, arrays), arrays)

    return call


def compiled_once[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """`compiled`, for a function that calls no code of a user's, and so need not be traced again.

    Its keyword-only arguments are static.
    """
    names = inspect.getfullargspec(function).kwonlyargs
    jitted = jax.jit(function, static_argnames=names)

    def for_one_run(arrays: list[Any], structure: Any, **fixed: Any) -> T:
        return _one_run(lambda args, kwargs: jitted(*args, **kwargs, **fixed), *jax.tree.unflatten(structure, arrays))

    small, large = (Program(for_one_run, "structure", *names, on_all_cores=split) for split in (False, True))

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if not is_tracing():
            fixed = {name: kwargs.pop(name) for name in names}
            arrays, structure = jax.tree.flatten((args, kwargs))
            is_large = any(getattr(x, "size", 0) >= LARGE_INPUT for x in arrays)
            return (large if is_large else small)(arrays, structure, **fixed)
        with _full_precision():
            return jitted(*args, **kwargs)

    return call


def _one_run[T](function: Callable[..., T], *args: Any) -> T:
    return jax.tree.map(lambda x: x[..., 0], for_each_run(function, *shared(args)))


_traced_for_one_run = Program(functools.partial(_one_run, Traced.__call__))


def _full_precision() -> contextlib.AbstractContextManager[Any]:
    """An accelerator would round products to TF32."""
    return contextlib.nullcontext() if backend.device_bytes() is None else jax.default_matmul_precision("highest")
