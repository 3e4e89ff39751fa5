"""Grids of agents or problems, and the labels that their members go by."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxpsrl.agents import Agent
from jaxpsrl.analysis.batches import HAS_MDP
from jaxpsrl.models import MDP
from jaxpsrl.priors import Prior
from jaxpsrl.sweeps.names import call

Setting = dict[str, float | str]

DIMENSIONS = ("agent", "problem", "mdp", "run", "episode")
RESERVED = (*DIMENSIONS, HAS_MDP, "regret", "reward", "realised_regret", "imagined", "learning_time")


@dataclass(frozen=True)
class Grid:
    """What `grid` returns: each setting of the parameters, with what was built from it."""

    points: list[tuple[Setting, Agent | MDP | Prior]]


class Entry(NamedTuple):
    """An agent or a problem, under the user's `name`. If that names a grid, `setting` is its place there."""

    name: str
    setting: Setting
    value: Any


def grid(build: Callable[..., Agent | MDP | Prior], /, **axes: Iterable[float | str]) -> Grid:
    """`build(**setting)` for every combination of the values, to stand for an agent or a problem in `sweep`.

    Each parameter becomes a dimension of the result, so its values must be numbers or strings.

    Example:
        jp.grid(jp.agents.UCRL2, scale=[0.01, 0.1, 1], delta=[0.05, 0.5])
    """
    if not callable(build):
        raise TypeError(f"grid takes a class or a function, such as jp.agents.UCRL2, not {build!r:.60}.")
    values = [_checked_axis(name, axis) for name, axis in axes.items()]
    settings = [dict(zip(axes, point, strict=True)) for point in itertools.product(*values)]
    return Grid([(setting, call(build, setting)) for setting in settings])


def entries(kind: str, named: Mapping[str, Any]) -> dict[str, Entry]:
    """Every agent or problem by its label, such as "ucrl2 scale=0.1"."""
    if not isinstance(named, Mapping) or not all(isinstance(name, str) for name in named):
        raise TypeError(f'{kind}s must be a dict with strings for keys, as in {{"name": {kind}}}, not {named!r:.60}.')
    if not named:
        raise ValueError(f"A sweep needs at least one {kind}.")
    found: dict[str, Entry] = {}
    for name, item in named.items():
        for setting, value in item.points if isinstance(item, Grid) else [({}, item)]:
            label = " ".join([name, *(f"{key}={_text(x)}" for key, x in sorted(setting.items()))])
            if label in found:
                raise ValueError(f"Two {kind}s are both called {label!r}.")
            found[label] = Entry(name, setting, value)
    return found


def _checked_axis(name: str, axis: Any) -> list[float | str]:
    if name in RESERVED:
        raise ValueError(f"A grid's parameter cannot be called {name!r}: results use that name. Rename it.")
    array = np.asarray(axis)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "biufU" or (array != array).any():
        raise ValueError(f"A grid's {name} must be a list of numbers or of strings, not {axis!r:.60}.")
    return [x.item() if hasattr(x, "item") else x for x in axis]


def _text(value: float | str) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)
