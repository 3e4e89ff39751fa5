import json
import os
import subprocess
import sys
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpsrl as jp
from jaxpsrl.sweeps.specification import describe

SOURCE = """
import enum, functools, jax, jax.numpy as jnp, numpy as np, jaxpsrl as jp
from dataclasses import dataclass, field

LIMIT, TABLE = 3.0, {"rows": np.arange(100)}

class Mode(enum.Enum):
    FAST, SLOW = 1, 2

@jax.jit
def bonus(x, power=2):
    return jnp.tanh(x) ** power + LIMIT + TABLE["rows"] + (x in {"a", "b", "c"}) + bonus(x)

def scaled(factor):
    return jax.vmap(lambda x: factor * x, in_axes=0)

class Base(jp.agents.PSRL):
    floor = 0.25

    @property
    def ceiling(self):
        return 7

@dataclass(frozen=True)
class Own(Base):
    squash: object = jnp.maximum
    first: object = scaled(5)
    second: object = functools.partial(np.clip, a_min=-9)
    mode: Mode = field(default=Mode.FAST, metadata={"static": True})
    names: frozenset = field(default=frozenset("xyz"), metadata={"static": True})

    def policy(self, state, key):
        return super().policy(state, key) + bonus(state)

agent = Own(jp.priors.dirichlet_normal(3, 2, 3, std=1.5), squash=jax.nn.relu)
"""


def described(source):
    exec(source, scope := {"__name__": __name__})
    return json.dumps(describe(scope["agent"]), allow_nan=False)


@pytest.mark.parametrize(
    "change",
    [
        ("3.0", "4.0"),
        ("arange(100)", "arange(100.0)"),
        ("arange(100)", "arange(100).reshape(2, 50)"),
        ("arange(100)", "arange(100).clip(0, 98)"),
        ("power=2", "power=3"),
        ("jnp.tanh", "jnp.sinh"),
        ("** power +", "** power -"),
        ("scaled(5)", "scaled(6)"),
        ("in_axes=0", "in_axes=1"),
        ("0.25", "0.5"),
        ("return 7", "return 8"),
        ("jp.agents.PSRL", "jp.agents.Greedy"),
        ("jnp.maximum", "jnp.minimum"),
        ("jax.nn.relu", "jax.nn.softplus"),
        ("-9", "-np.inf"),
        ("Mode.FAST", "Mode.SLOW"),
        ("xyz", "xyw"),
        ("std=1.5", "std=1.5000002"),
        ("std=1.5", "std=1.5, stage_dependent=True"),
    ],
    ids=str,
)
def test_any_change_to_a_users_agent_shows(change):
    assert described(SOURCE.replace(*change)) != described(SOURCE)


def test_comments_unused_globals_and_the_process_do_not_show():
    code = f"\n# moved down\n{SOURCE}\ntanh = 1; import json\n"
    code += "print(json.dumps(jp.sweeps.specification.describe(agent)))"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.run([sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE, check=True).stdout
    assert printed.decode().strip() == described(SOURCE)


def test_a_function_in_a_users_module_shows():
    def agent(radius):
        helpers = types.ModuleType("helpers")
        exec(f"def radius(): return {radius}", vars(helpers))
        return describe(jp.agents.OFU(eval("lambda seen: helpers.radius()", {"helpers": helpers})))

    assert agent(1) == agent(1) != agent(2)


@given(st.integers(0, 99), st.integers(1, 100))
def test_one_bit_of_one_entry_shows(index, size):
    values = np.ones(size, np.float32)
    other = values.copy()
    other[index % size] = np.nextafter(np.float32(1), np.float32(2))
    assert describe(values) == describe(values.copy()) != describe(other)
