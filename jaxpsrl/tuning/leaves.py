"""The arrays of a pytree, addressed by paths such as "prior.rewards.std"."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
from jax import Array

T = TypeVar("T")


def by_path(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> dict[str, Any]:
    return {_path(keys): leaf for keys, leaf in jax.tree.leaves_with_path(tree, is_leaf)}


def with_leaves(tree: T, new: Mapping[str, Any]) -> T:
    return jax.tree.map_with_path(lambda keys, leaf: new.get(_path(keys), leaf), tree)


def sum_to(x: Array, shape: tuple[int, ...]) -> Array:
    """Sum over the axes along which an array of this shape was broadcast."""
    x = x.sum(tuple(range(x.ndim - len(shape))))
    return x.sum(tuple(axis for axis, length in enumerate(shape) if length == 1), keepdims=True)


def _path(keys: Any) -> str:
    return jax.tree_util.keystr(keys, simple=True, separator=".")
