"""The base of every MDP, prior, agent and state: a frozen dataclass that is also a pytree."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import jax

STATIC = {"static": True}
"""Field metadata for what shapes the compiled program. Strings and functions are static without it."""


class Record:
    """Subclasses are pytrees of their attributes, with no registration."""

    def __init_subclass__(cls) -> None:
        def unflatten(structure: tuple[tuple[str, ...], tuple[tuple[str, Any], ...]], leaves: Iterable[Any]) -> Any:
            # JAX rebuilds pytrees from tracers and placeholders, so __init__ and its checks must not run.
            names, static = structure
            record = object.__new__(cls)
            vars(record).update(static, **dict(zip(names, leaves, strict=True)))
            return record

        jax.tree_util.register_pytree_with_keys(cls, _flatten, unflatten)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. The new values are not validated."""
        if unknown := changes.keys() - vars(self).keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}; it has {', '.join(vars(self))}.")
        record = object.__new__(type(self))
        vars(record).update(vars(self), **changes)
        return record


def _flatten(record: Any) -> tuple[list[tuple[Any, Any]], Any]:
    fields = dataclasses.fields(record) if dataclasses.is_dataclass(record) else ()
    fixed = {field.name for field in fields if field.metadata.get("static")}
    items = sorted(vars(record).items())
    fixed |= {name for name, value in items if isinstance(value, str) or _is_function(value)}
    data = {name: value for name, value in items if name not in fixed}
    leaves = [(jax.tree_util.GetAttrKey(name), value) for name, value in data.items()]
    return leaves, (tuple(data), tuple(item for item in items if item[0] in fixed))


def _is_function(value: Any) -> bool:
    return callable(value) and jax.tree_util.all_leaves([value])
