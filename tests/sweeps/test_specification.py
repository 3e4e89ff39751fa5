import dataclasses
import enum
import functools
import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxpsrl.sweeps.specification import describe, difference


class Mode(enum.Enum):
    FAST, SLOW = 1, 2


@dataclasses.dataclass(frozen=True)
class Settings:
    mode: Mode = Mode.FAST
    names: frozenset = frozenset("xyz")
    squash: object = functools.partial(np.clip, a_min=-9)


def test_a_changed_field_is_named():
    changes = {"mode": Mode.SLOW, "names": frozenset("xyw"), "squash": functools.partial(np.clip, a_min=-np.inf)}
    for name, value in changes.items():
        stored = json.loads(json.dumps(describe(Settings(**{name: value})), allow_nan=False))
        assert stored == describe(Settings(**{name: value})) != describe(Settings())
        assert difference(stored, describe(Settings())).startswith(name)


@given(st.integers(0, 99), st.integers(1, 100))
def test_one_bit_of_one_entry_shows(index, size):
    values = np.ones(size, np.float32)
    other = values.copy()
    other[index % size] = np.nextafter(np.float32(1), np.float32(2))
    assert describe(values) == describe(values.copy()) != describe(other)
