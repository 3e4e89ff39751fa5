"""Checks of user input. Each error names the argument, the place and the value."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _machine
from jaxpsrl._axes import place

ROW_TOLERANCE = 1e-5
MOST_OFFSET = 1e4  # in reward scales; float32 then resolves about a thousandth of one
LEAST_GAP = 1e-4  # in reward scales
SMALLEST = 1e-30  # log(U) divided by it still fits float32
LARGEST = 1e15  # its square, summed over 10^8 visits, still fits float32
LARGE_ARRAY, CHECKING_BYTES = 2**24, 16  # entries, and the bytes that each takes in its copies


def integer(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    """A whole number in a range. Whole floats pass, since people write 1e6."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def is_traced(value: Any) -> bool:
    """Whether JAX is tracing the value, so that only its shape can be checked."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def real_array(name: str, value: Any) -> Any:
    """The value as a NumPy array of real numbers, or as a JAX array if it is traced."""
    parts = jax.tree.leaves(value)
    if is_traced(parts):
        return jnp.asarray(value, jnp.float32)
    if isinstance(value, np.ndarray) and value.size > LARGE_ARRAY:
        remedy = "Use a smaller model or, for a table that is mostly zeros, sparse matrices or jp.from_successors."
        fits_in_memory(f"Checking {name}, of shape {value.shape},", CHECKING_BYTES * value.size, remedy)
    if any(isinstance(part, np.ma.MaskedArray) and part.mask.any() for part in parts):
        raise ValueError(f"{name} has masked entries, which have no meaning here. Give every entry a value.")
    try:
        array = np.asarray(value)
        if array.dtype.kind in "cSU":
            raise TypeError(f"its type is {array.dtype}")
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None


def require(name: str, array: Any, holds: Callable[[Any], Any], rule: str, axes: Sequence[str] = ()) -> None:
    """Refuse the first entry for which `holds` is false."""
    if is_traced(array) or (good := holds(array)).all():
        return
    index = np.unravel_index(np.argmin(good), good.shape)
    raise ValueError(f"{name} is {array[index]:.7g}{place(index, axes)}, but must be {rule}.")


def bounded(name: str, value: Any, least: float = -LARGEST, most: float = LARGEST, axes: Sequence[str] = ()) -> Any:
    """An array whose entries are all in a range, so none is NaN or infinite."""
    array = real_array(name, value)
    require(name, array, lambda x: (least <= x) & (x <= most), f"between {least:g} and {most:g}", axes)
    return array


def concentration(name: str, value: Any, axes: Sequence[str] = ()) -> Any:
    """Shape parameters of gamma or beta distributions."""
    return bounded(name, value, least=SMALLEST, axes=axes)


def dirichlet_rows(name: str, value: Any, axes: Sequence[str] = ()) -> Any:
    """Dirichlet parameters along the last axis: some may be 0, but not all."""
    array = bounded(name, value, least=0, axes=axes)
    largest = array.max(-1, initial=0) if array.ndim else array
    require(f"The largest {name} of a row", largest, lambda x: x >= SMALLEST, f"at least {SMALLEST:g}", axes[:-1])
    return array


def shape(name: str, array: Any, expected: Sequence[int], cure: str) -> None:
    found = array.shape if hasattr(array, "shape") else np.shape(array)
    message = f"{name} has shape {found}, but must have shape {tuple(expected)}. {cure}"
    try:
        chex.assert_shape(jax.ShapeDtypeStruct(found, jnp.float32), expected)
    except AssertionError:  # chex puts its own name first
        raise ValueError(message) from None


def broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))


def broadcastable(name: str, array: Any, shape: tuple[int, ...], axes: Sequence[str]) -> Array:
    """The array as float32, if it broadcasts to the shape. It is not expanded."""
    if not broadcasts(array.shape, shape):
        raise ValueError(f"{name} has shape {array.shape}, but must broadcast to {shape}: ({', '.join(axes)}).")
    return jnp.array(array, jnp.float32)


def distributions(name: str, array: Any, axes: Sequence[str], hint: str = "") -> Any:
    """Refuse an array whose last axis does not hold probabilities. What passes is scaled to sum to exactly 1."""
    require(name, array, lambda x: x >= 0, "a probability", axes)
    require(name, array, np.isfinite, "a probability", axes)
    sums = array.sum(-1) if is_traced(array) else array.sum(-1, dtype=np.float64)
    require(f"The sum of {name}", sums, lambda x: abs(x - 1) <= ROW_TOLERANCE, f"1{hint}", axes[:-1])
    return array / sums[..., None]


def keeps_gaps(name: str, means: np.ndarray, scales: np.ndarray) -> None:
    """Refuse mean rewards (MDPs, states, actions) whose offset leaves float32 too few digits for their MDP's scale."""
    ordered, varies = np.sort(means, -1), scales > 0
    merged = (np.diff(ordered.astype(np.float32)) == 0) & (np.diff(ordered) > LEAST_GAP * scales[:, None, None])
    # One of many random MDPs may have close rewards by chance, so the offset counts only if all have it.
    too_far = abs(ordered).min((1, 2)) > MOST_OFFSET * scales
    if (lost := varies & (merged.any((1, 2)) | too_far.all())).any():
        raise ValueError(
            f"{name} lie near {means[lost][0].mean():.7g} but vary on a scale of {scales[lost][0]:.3g}, and agents see "
            "them in float32, which would lose their differences. Subtract a constant from all rewards: that changes "
            "no regret."
        )


def fits_in_memory(what: str, size: float, remedy: str) -> None:
    """Refuse work that needs more bytes than this process may use."""
    if size > (have := _machine.memory()):
        needed, allowed = (f"{gib:,.{1 if gib < 10 else 0}f}" for gib in (size / 2**30, have / 2**30))
        raise ValueError(f"{what} needs about {needed} GiB; this process may use {allowed}. {remedy}")
