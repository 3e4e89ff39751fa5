import dataclasses
import functools
import os
import subprocess
import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import Primitive

from jaxpsrl._compiler.identity import fingerprint

X = np.ones(3, np.float32)
either = pytest.mark.parametrize("lasting", [False, True])


def of(function, x=X, *, lasting=False):
    # JAX remembers the trace of a function, so each call wraps it in a new one.
    return fingerprint(jax.make_jaxpr(lambda x: function(x))(x).jaxpr, lasting=lasting)


def busy(x):
    noise = jax.random.gamma(jax.random.key(0), x)
    x, _ = jax.lax.scan(lambda c, _: (jax.nn.relu(c) + noise, None), x, length=2)
    x = jax.lax.cond(x[0] > 0, jax.nn.softplus, lambda y: jnp.logaddexp(y, 1.0), x)
    x = jnp.linalg.solve(jnp.eye(3), jax.checkpoint(jnp.sin)(x).at[1].add(2.0))
    return jax.lax.reduce(jax.nn.relu(x), 0.0, lambda a, b: a + 2 * b, (0,))


def called_back(function):
    return lambda x: jax.pure_callback(function, x, x)


def with_jvp(slope):
    function = jax.custom_jvp(lambda x: x)
    function.defjvp(lambda primals, tangents: (function(*primals), slope * tangents[0]))
    return function


def with_vjp(slope):
    function = jax.custom_vjp(lambda slope, x: x, nondiff_argnums=(0,))
    function.defvjp(lambda slope, x: (x, None), lambda slope, _, g: (slope * g,))
    return functools.partial(function, slope)


@either
def test_each_trace_of_one_computation_is_the_same(lasting):
    assert of(busy, lasting=lasting) == of(busy, lasting=lasting)


@either
def test_names_do_not_count(lasting):
    def double(y):
        twice = 2 * y
        return twice

    assert of(jax.jit(double), lasting=lasting) == of(jax.jit(lambda x: 2 * x), lasting=lasting)


@either
def test_different_computations_differ(lasting):
    table = np.zeros(5000, np.float32)
    other = np.where(np.arange(5000) == 2500, 1, table)
    functions = [
        lambda x: x + 1,
        lambda x: x + 1.0000001,
        lambda x: x * 0.0,
        lambda x: x * -0.0,
        lambda x: x - jnp.sin(x),
        lambda x: jnp.sin(x) - x,
        lambda x: (x, jnp.sin(x)),
        lambda x: (jnp.sin(x), x),
        lambda x: x**2,
        lambda x: x**3,
        jax.jit(lambda x: x[0] + table),
        jax.jit(lambda x: x[0] + other),
        lambda x: jax.lax.cond(x[0] > 0, jnp.sin, jnp.cos, x),
        lambda x: jax.lax.cond(x[0] > 0, jnp.cos, jnp.sin, x),
        called_back(np.sin),
        called_back(np.cos),
    ]
    assert len({of(function, lasting=lasting) for function in functions}) == len(functions)


def test_shapes_dtypes_and_weak_types_count():
    inputs = [1.0, np.float32(1), np.int32(1), X]
    assert len({of(lambda x: x, x) for x in inputs}) == len(inputs)


def test_the_outer_constants_are_left_to_the_caller():
    first, second = jnp.zeros(3), jnp.ones(3)
    assert of(lambda x: x + first) == of(lambda x: x + second)


def test_a_callback_goes_by_identity_unless_it_must_last():
    def shift(by):
        return called_back(lambda x: x + by)

    kept = shift(1)
    assert of(kept) == of(kept)
    assert len({of(shift(by)) for by in range(20)}) == 20
    assert of(shift(1), lasting=True) == of(shift(1), lasting=True)


@pytest.mark.parametrize("custom", [with_jvp, with_vjp])
def test_a_redefined_derivative_is_told_apart(custom):
    assert of(custom(2.0)) == of(custom(2.0)) != of(custom(3.0))
    assert of(custom(2.0), lasting=True) == of(custom(3.0), lasting=True)


def test_a_derivative_that_fails_matches_nothing():
    function = jax.custom_jvp(lambda x: x)
    function.defjvp(lambda primals, tangents: 1 / 0)
    assert of(function) != of(function)


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: object


class Named(NamedTuple):
    value: object


@either
def test_the_params_of_a_new_primitive(lasting):
    primitive = Primitive("new")
    primitive.def_abstract_eval(lambda x, rule: x)

    def fingerprints():
        rules = [with_jvp, with_vjp, functools.partial(with_jvp, 1), functools.partial(with_jvp, slope=2)]
        rules += [jax.make_jaxpr(jnp.sin)(X), jax.make_jaxpr(jnp.cos)(X).jaxpr]
        rules += [wrap(rule) for wrap in (Frozen, Named) for rule in rules]
        return [of(functools.partial(primitive.bind, rule=rule), lasting=lasting) for rule in rules]

    first = fingerprints()
    assert first == fingerprints()
    assert len(set(first)) == len(first)


def portable():
    def program(x):
        jax.debug.callback(print, x)
        return busy(with_vjp(2.0)(called_back(lambda y: y)(x)))

    return of(program, lasting=True)


def test_a_lasting_fingerprint_is_the_same_in_another_process():
    script = f"import runpy; print(runpy.run_path({__file__!r})['portable']())"
    other = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "1"}, text=True)
    assert other.strip() == portable()
