"""Describing an agent or a problem as JSON: its class and its fields, the same in every process.

A description is only ever compared, and says in words what differs. Code is compared by its trace, in programs.py.
"""

import dataclasses
import enum
import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxpsrl._record import Record
from jaxpsrl.models import Setting

LISTED_ENTRIES = 8
RELEASE = "__release__"
# Earlier releases stored `runs_last` with every MDP, and it was always false.
_SAYS_NOTHING = {RELEASE, "runs_last"}

type Json = bool | int | float | str | list[Json] | dict[str, Json] | None


def describe(value: object) -> Json:
    """Arrays go by their contents, records by their fields, and functions and other objects by name alone."""
    if isinstance(value, np.ndarray | np.generic | jax.Array) and value.dtype != object:
        return _array(value)
    if isinstance(value, enum.Enum):
        return {"name": f"{type(value).__name__}.{value.name}"}
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if np.isfinite(value) else {"float": repr(value)}
    if isinstance(value, Setting) and value.is_plain:
        return None
    if isinstance(value, Record):
        return describe_record(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return _instance(value, value._asdict())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _instance(value, {field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    if isinstance(value, list | tuple):
        return [describe(x) for x in value]
    if isinstance(value, set | frozenset):
        return {"set": sorted(map(describe, value), key=json.dumps)}
    if isinstance(value, Mapping):
        return {"items": describe(list(value.items()))}
    if isinstance(value, functools.partial):
        return describe([value.func, value.args, value.keywords])
    return {"name": getattr(value, "__name__", type(value).__name__)}


def describe_record(record: Record) -> dict[str, Json]:
    return _instance(record, vars(record))


def digest(description: object) -> str:
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()


def difference(old: object, new: object, path: str = "") -> str:
    """Where two descriptions first differ, in words."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if old.get(key) != new.get(key):
                return difference(old.get(key), new.get(key), f"{path}.{key}")
    return f"{path.lstrip('.') or 'it'} was {json.dumps(old):.80} and is now {json.dumps(new):.80}"


def same(old: Json, new: Json) -> bool:
    """Whether two releases describe one thing. A field that is None may be missing from either."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(same(old.get(key), new.get(key)) for key in old | new if key not in _SAYS_NOTHING)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(same, old, new, strict=True))
    return old == new


def common_fields(description: Json, other: Json) -> Json:
    """The description, with only the fields that can be compared with another release's."""
    if isinstance(description, list) and isinstance(other, list) and len(description) == len(other):
        return list(map(common_fields, description, other, strict=True))
    if _is_code(description) or _is_code(other):  # releases describe it in different ways
        return None
    if not (isinstance(description, dict) and isinstance(other, dict)):
        return description
    shared = [key for key in description if key in other and key not in _SAYS_NOTHING]
    kept = [key for key in shared if not _is_array_and_none(description[key], other[key])]
    return {key: common_fields(description[key], other[key]) for key in kept}


def _is_code(description: Json) -> bool:
    return isinstance(description, dict) and "name" in description and "__class__" not in description


def _is_array_and_none(*pair: Json) -> bool:
    return None in pair and any(isinstance(x, dict) and "dtype" in x for x in pair)


def _instance(value: object, fields: Mapping[str, object]) -> dict[str, Json]:
    return {"__class__": type(value).__name__, **{name: describe(fields[name]) for name in sorted(fields)}}


def _array(value: Any) -> Json:
    is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
    array = np.asarray(jax.random.key_data(value) if is_key else value)
    described: dict[str, Json] = {"dtype": str(value.dtype), "shape": list(array.shape)}
    if array.size <= LISTED_ENTRIES:
        described["values"] = " ".join(map(repr, array.ravel().tolist()))
    else:
        described["sha256"] = hashlib.sha256(array.tobytes()).hexdigest()
    return described
