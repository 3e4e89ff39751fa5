"""What this backend offers. XLA documents few of the options and attributes used here, so each is tried out first."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxpsrl._compiler import scopes

DISABLED_CPU_PASSES = (
    "cse_barrier_expander",  # drops the barriers of `settle`
    "small-while-loop-hoisting",  # cannot compile those barriers
    "dot-library-rewriter",  # hands reductions to a library that is many times slower at our shapes
    "tree_reduction_rewriter",  # stores a sum's terms
)
SPLITS_PASSES = "cpu-parallel-task-assigner"  # over the cores, which mostly have runs of their own
CPU_OPTIONS = {
    "xla_disable_hlo_passes": ",".join([*DISABLED_CPU_PASSES, SPLITS_PASSES]),
    "xla_cpu_multi_thread_eigen": False,  # a product's rounding could depend on the number of cores
    "xla_backend_optimization_level": 1,  # higher levels unroll short loops, which then stay scalar
}
DEVICE_BYTES = 10 * 2**30  # if it does not say


def device_bytes() -> int | None:
    """The memory that JAX may use on an accelerator, or None on a CPU."""
    if jax.default_backend() == "cpu":
        return None
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", DEVICE_BYTES)


def target(own_program: bool) -> scopes.Target:
    """Only a program of our own can have compiler options."""
    if device_bytes() is not None:
        return "device"
    return "cpu" if own_program and "xla_disable_hlo_passes" in options() else "plain_cpu"


def options(on_all_cores: bool = False) -> dict[str, Any]:
    known = {} if device_bytes() is not None else _probed()[0]
    if on_all_cores and "xla_disable_hlo_passes" in known:
        return known | {"xla_disable_hlo_passes": ",".join(DISABLED_CPU_PASSES)}
    return known


def has_kernels() -> bool:
    return _probed()[1]


@functools.cache
def _probed() -> tuple[dict[str, Any], bool]:
    if _works(CPU_OPTIONS, in_kernel=True):
        return CPU_OPTIONS, True
    known = {name: value for name, value in CPU_OPTIONS.items() if _works({name: value}, in_kernel=False)}
    return known, _works(known, in_kernel=True)


def _works(options: dict[str, Any], in_kernel: bool) -> bool:
    """Whether a small loop compiles, stays a call of its own if it should, and is right."""

    def double(x: jax.Array) -> jax.Array:
        with scopes.program(1, "cpu"):
            return scopes.as_one_kernel(lambda: lax.fori_loop(0, 3, lambda _, x: 2 * x, scopes.settle(x)))

    try:
        function = jax.jit(double if in_kernel else lambda x: 8 * x, compiler_options=options)
        program = function.lower(jax.ShapeDtypeStruct((2,), jnp.float32)).compile()
        with jax.core.eval_context():
            right = np.array_equal(program(np.ones(2, np.float32)), [8, 8])
        return right and (not in_kernel or "xla_cpu_small_call" in (program.as_text() or ""))
    except Exception:  # whatever went wrong, the plain way still works
        return False
