"""A program is known by what it traces to, whatever its names, comments and source files."""

import dataclasses
import functools
import hashlib
import itertools
import re
import weakref
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var

# These only label an equation, or repeat its jaxpr.
_LABELS = {("jit", "name"), ("closed_call", "name"), ("reduce", "computation")}
_CUSTOM_DERIVATIVES = {"custom_jvp_call", "custom_vjp_call"}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")

_digests: dict[bool, weakref.WeakKeyDictionary[Jaxpr | ClosedJaxpr, str]] = {
    lasting: weakref.WeakKeyDictionary() for lasting in (False, True)
}
_serials: dict[int, int] = {}
_next_serial = itertools.count()
_kept_alive: list[object] = []


def fingerprint(jaxpr: Jaxpr, *, lasting: bool = False) -> str:
    """A SHA-256 of what the jaxpr computes. The values of its own constvars are left to the caller.

    Python functions that a trace cannot see into, such as callbacks, go by identity, and custom derivative rules by
    their traces. With `lasting` both go by name, so that the result is the same in every process.
    """
    numbers = {var: number for number, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}

    def operand(atom: Var | Literal) -> object:
        return (_type(atom.aval), array_digest(atom.val)) if isinstance(atom, Literal) else numbers[atom]

    lines: list[object] = [len(jaxpr.constvars), [_type(var.aval) for var in numbers]]
    count = itertools.count(len(numbers))
    for eqn in jaxpr.eqns:
        operands = [operand(atom) for atom in eqn.invars]
        results = [_type(var.aval) for var in eqn.outvars]
        lines.append((eqn.primitive.name, operands, results, _params(eqn, lasting)))
        numbers.update(zip(eqn.outvars, count, strict=False))
    lines.append([operand(atom) for atom in jaxpr.outvars])
    return hashlib.sha256(repr(lines).encode()).hexdigest()


def array_digest(value: Any) -> str:
    """A SHA-256 of the dtype, shape and bytes of an array, a number or a key."""
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    return hashlib.sha256(f"{array.dtype.str}{array.shape}".encode() + array.tobytes()).hexdigest()


@functools.lru_cache(maxsize=4096)
def _type(aval: jax.core.AbstractValue) -> str:
    return repr(aval)  # the shape, the dtype and whether it is weak


def _params(eqn: JaxprEqn, lasting: bool) -> list[object]:
    name = eqn.primitive.name
    params = {key: value for key, value in eqn.params.items() if (name, key) not in _LABELS}
    if name in _CUSTOM_DERIVATIVES:
        # JAX wraps the rules afresh in each trace, so their identity says nothing.
        rules = [value for value in params.values() if hasattr(value, "call_wrapped")]
        params = {"call_jaxpr": params["call_jaxpr"], "num_consts": params["num_consts"]}
        params["rules"] = [rule.debug_info.func_name for rule in rules] if lasting else _derivative(eqn)
    if name.startswith("random_"):  # older releases of JAX have two ways to draw from one key
        params["partitionable"] = getattr(eqn.ctx, "threefry_partitionable", True)
    return [(key, _describe(params[key], lasting)) for key in sorted(params)]


def _describe(value: Any, lasting: bool) -> object:
    """The value as nested lists, numbers and strings."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Jaxpr | ClosedJaxpr):
        return _nested(value, lasting)
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return array_digest(value)
    if type(value) in (tuple, list):
        return [_describe(item, lasting) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(_describe(item, lasting)) for item in value)
    if isinstance(value, Mapping):
        return _describe(list(value.items()), lasting)
    if isinstance(value, functools.partial):
        return _describe((value.func, value.args, sorted(value.keywords.items())), lasting)
    if isinstance(value, tuple):
        return _describe((type(value), *value), lasting)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _describe((type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))), lasting)
    if callable(value):
        named = value if hasattr(value, "__name__") else type(value)
        return getattr(named, "__qualname__", named.__name__) if lasting else _serial(value)
    text, addresses = _ADDRESS.subn("", repr(value))
    return _serial(value) if addresses and not lasting else text


def _nested(jaxpr: Any, lasting: bool) -> str:
    """A jaxpr with its constants. JAX keeps one for each jitted function and shapes, so most were seen before."""
    known = _digests[lasting]
    if jaxpr not in known:
        # In newer releases of JAX the two classes are one.
        inner, constants = (jaxpr.jaxpr, jaxpr.consts) if isinstance(jaxpr, ClosedJaxpr) else (jaxpr, [])
        known[jaxpr] = " ".join([fingerprint(inner, lasting=lasting), *map(array_digest, constants)])
    return known[jaxpr]


def _derivative(eqn: JaxprEqn) -> str:
    """What the custom derivative of this equation traces to."""

    def is_real(x: jax.Array) -> bool:
        return jnp.issubdtype(x.dtype, jnp.inexact)

    def pull_back(*operands: jax.Array) -> object:
        def call(varied: dict[int, jax.Array]) -> list[jax.Array]:
            inputs = [varied.get(i, x) for i, x in enumerate(operands)]
            return list(filter(is_real, eqn.primitive.bind(*inputs, **eqn.primitive.get_bind_params(eqn.params))))

        varied = {i: x for i, x in enumerate(operands) if i >= eqn.params["num_consts"] and is_real(x)}
        results, backward = jax.vjp(call, varied)
        return backward(results)

    try:
        # A rule often calls its own function, whose rule must then go by name, or this would never end.
        return _nested(jax.make_jaxpr(pull_back)(*(atom.aval for atom in eqn.invars)), lasting=True)
    except Exception:  # A rule that cannot be traced must not stop a program that never uses it.
        return f"object {next(_next_serial)}"


def _serial(value: object) -> str:
    """A name for this very object. Unlike its `id`, no later object inherits it."""
    if id(value) not in _serials:
        _serials[id(value)] = next(_next_serial)
        try:
            weakref.finalize(value, _serials.pop, id(value))
        except TypeError:
            _kept_alive.append(value)
    return f"object {_serials[id(value)]}"
