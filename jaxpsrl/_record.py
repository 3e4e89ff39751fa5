"""The base of every MDP, prior, agent and state: a frozen dataclass that is also a pytree."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import jax

STATIC = {"static": True}
"""Field metadata for what shapes the compiled program. Strings and functions are static without it."""

Structure = tuple[tuple[str, ...], tuple[tuple[str, Any], ...]]


class Record:
    """Subclasses are pytrees of their attributes, with no registration."""

    def __init_subclass__(cls) -> None:
        def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
            # JAX rebuilds pytrees from tracers and placeholders, so __init__ and its checks must not run.
            names, static = structure
            record = object.__new__(cls)
            vars(record).update(zip(names, leaves, strict=True))
            vars(record).update(static)
            return record

        jax.tree_util.register_pytree_with_keys(cls, _flatten_with_keys, unflatten, _flatten)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. The new values are not validated."""
        if unknown := changes.keys() - vars(self).keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}; it has {', '.join(vars(self))}.")
        record = object.__new__(type(self))
        vars(record).update(vars(self), **changes)
        return record


def _flatten(record: Any) -> tuple[Iterable[Any], Structure]:
    fixed, data, static = _static_fields(record.__class__), {}, []
    for name, value in sorted(vars(record).items()):
        if name in fixed or isinstance(value, str) or (callable(value) and jax.tree_util.all_leaves([value])):
            static.append((name, value))
        else:
            data[name] = value
    return data.values(), (tuple(data), tuple(static))


def _flatten_with_keys(record: Any) -> tuple[Iterable[tuple[Any, Any]], Structure]:
    leaves, structure = _flatten(record)
    return list(zip(map(jax.tree_util.GetAttrKey, structure[0]), leaves, strict=True)), structure


@functools.cache
def _static_fields(cls: Any) -> set[str]:
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return {field.name for field in fields if field.metadata.get("static")}


def by_path(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> dict[str, Any]:
    """The leaves of a pytree, by paths such as "prior.rewards.std"."""
    return {_path(keys): leaf for keys, leaf in jax.tree.leaves_with_path(tree, is_leaf)}


def with_leaves[T](tree: T, new: Mapping[str, Any]) -> T:
    return jax.tree.map_with_path(lambda keys, leaf: new.get(_path(keys), leaf), tree)


def _path(keys: Any) -> str:
    return jax.tree_util.keystr(keys, simple=True, separator=".")
