"""Describing an agent or a problem as JSON: the same in every process, and different for any two that differ.

A description is only ever compared. Nothing is built from it.
"""

import dis
import functools
import hashlib
import json
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxpsrl._record import Record

LIBRARIES = sys.stdlib_module_names | {"jax", "jaxlib", "jaxpsrl", "ml_dtypes", "numpy", "optax", "scipy"}
LISTED_ENTRIES = 8
RELEASE = "__release__"
_PRIVATE = ("__", "_abc_")
_GLOBALS, _ATTRIBUTES = ("LOAD_GLOBAL", "LOAD_NAME"), ("LOAD_ATTR", "LOAD_METHOD")


def describe(value: Any) -> Any:
    """Arrays go by their contents, libraries' code by its name, and a user's code by its bytecode and all it reads."""
    return _Describer().describe(value)


def digest(description: Any) -> str:
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()


def difference(old: Any, new: Any, path: str = "") -> str:
    """Where two descriptions first differ, in words."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if old.get(key) != new.get(key):
                return difference(old.get(key), new.get(key), f"{path}.{key}")
    return f"{path.lstrip('.') or 'it'} was {json.dumps(old):.80} and is now {json.dumps(new):.80}"


def same(old: Any, new: Any) -> bool:
    """Whether two releases describe one thing. A field that is None may be missing from either."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(same(old.get(key), new.get(key)) for key in old | new if key != RELEASE)
    return old == new


def common_fields(description: Any, other: Any) -> Any:
    """The description, with only the fields that another release's has too. An array that is None there is not had."""
    if not (isinstance(description, dict) and isinstance(other, dict)):
        return description
    shared = [key for key in description if key in other and key != RELEASE]
    kept = [key for key in shared if not _is_array_and_none(description[key], other[key])]
    return {key: common_fields(description[key], other[key]) for key in kept}


def _is_array_and_none(*pair: Any) -> bool:
    return None in pair and any(isinstance(x, dict) and "dtype" in x for x in pair)


def in_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in LIBRARIES


class _Describer:
    def __init__(self) -> None:
        self.met: dict[int, Any] = {}  # classes and functions, which are described once
        self.inside: set[int] = set()

    def describe(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic | jax.Array) and value.dtype != object:
            return _array(value)
        if value is None or type(value) in (bool, int, str):
            return value
        if isinstance(value, float):
            return value if np.isfinite(value) else {"float": repr(value)}
        if isinstance(value, bytes):
            return {"sha256": hashlib.sha256(value).hexdigest()}
        if isinstance(value, types.ModuleType):
            return {"module": value.__name__}
        if id(value) in self.inside:
            return "itself"
        self.inside.add(id(value))
        description = self._compound(value)
        self.inside.remove(id(value))
        return description

    def _compound(self, value: Any) -> Any:
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return self._instance(value, value._asdict())
        if isinstance(value, list | tuple):
            return [self.describe(x) for x in value]
        if isinstance(value, set | frozenset):
            return {"set": sorted(map(describe, value), key=json.dumps)}
        if isinstance(value, Mapping):
            return {"items": self.describe(list(value.items()))}
        if isinstance(value, type | types.FunctionType):
            return self._code(value)
        if isinstance(value, types.CodeType):
            parts = "code", "consts", "names", "varnames", "freevars", "argcount", "exceptiontable"
            return self.describe([getattr(value, f"co_{part}") for part in parts])
        if isinstance(value, types.MethodType):
            return self.describe([value.__func__, value.__self__])
        if isinstance(value, property | functools.cached_property):
            return self.describe(value.fget if isinstance(value, property) else value.func)
        if isinstance(value, functools.partial):
            return self.describe([value.func, value.args, value.keywords])
        if hasattr(value, "__wrapped__"):  # jit, a static method, a cache
            return self.describe(value.__wrapped__)
        if callable(value) and hasattr(value, "__name__") and in_library(type(value).__module__):
            owner = getattr(value, "__self__", None)
            return self.describe([type(value), value.__name__, owner, getattr(value, "fun", None)])
        return self._instance(value, _state(value))

    def _instance(self, value: Any, fields: dict[str, Any]) -> dict[str, Any]:
        return {"__class__": self._code(type(value))} | {name: self.describe(fields[name]) for name in sorted(fields)}

    def _code(self, value: Any) -> Any:
        is_class = isinstance(value, type)
        name = value.__qualname__ if is_class else value.__code__.co_qualname
        module = value.__module__ if is_class else value.__globals__.get("__name__")
        if in_library(module) and (is_class or "<locals>" not in name):
            # Our own classes may move between modules.
            return name if module.startswith("jaxpsrl.") else f"{module}.{name}"
        if id(value) in self.met:
            return {"name": name, "same as": list(self.met).index(id(value))}
        self.met[id(value)] = value
        parts: list[Any]
        if is_class:
            members = sorted(vars(value).items())
            parts = [value.__bases__, [(k, x) for k, x in members if k == "__call__" or not k.startswith(_PRIVATE)]]
        else:
            parts = [cell.cell_contents for cell in value.__closure__ or ()]
            if not in_library(module):
                names, attributes = (sorted(_loaded(value.__code__, kinds)) for kinds in (_GLOBALS, _ATTRIBUTES))
                read = list(_read(value.__globals__, names, attributes, ()))
                parts += [value.__code__, value.__defaults__, value.__kwdefaults__, read]
        return {"name": name, "code": digest(self.describe(parts))}


def _array(value: Any) -> dict[str, Any]:
    array = np.asarray(jax.random.key_data(value) if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key) else value)
    described: dict[str, Any] = {"dtype": str(value.dtype), "shape": list(array.shape)}
    if array.size <= LISTED_ENTRIES:
        return described | {"values": " ".join(map(repr, array.ravel().tolist()))}
    return described | {"sha256": hashlib.sha256(array.tobytes()).hexdigest()}


def _state(value: Any) -> dict[str, Any]:
    """What `copy` would copy. A lock or an open file has nothing of the kind, and cannot change a result."""
    if hasattr(value, "__dict__") and (isinstance(value, Record) or not in_library(type(value).__module__)):
        return vars(value)
    try:
        parts = value.__reduce_ex__(4)
    except TypeError:
        return {}
    return {"state": parts if isinstance(parts, str) else [list(x) if isinstance(x, Iterator) else x for x in parts]}


def _loaded(code: types.CodeType, kinds: tuple[str, ...]) -> set[str]:
    names = {instruction.argval for instruction in dis.get_instructions(code) if instruction.opname in kinds}
    return names.union(*(_loaded(x, kinds) for x in code.co_consts if isinstance(x, types.CodeType)))


def _read(scope: dict[str, Any], names: list[str], attributes: list[str], opened: tuple[Any, ...]) -> Iterator[Any]:
    """The globals with these names, and these attributes of any of the user's modules among them."""
    for name in names:
        if name in scope and not name.startswith("__"):
            yield name, (value := scope[name])
            if isinstance(value, types.ModuleType) and not in_library(value.__name__) and value not in opened:
                yield from _read(vars(value), attributes, attributes, (*opened, value))
