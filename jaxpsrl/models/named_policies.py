"""Policies that go by the names of states and actions: dicts, Series and DataFrames."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxpsrl import _checks
from jaxpsrl._axes import place
from jaxpsrl.models.frames import Names, advice, plain_column
from jaxpsrl.models.setting import Described

NAMED = Mapping, pd.Series, pd.DataFrame
WORDS = "stage", "state", "action"
# What the labels of an entry can be. With an action among them, the entry is a probability; otherwise it is an action.
READINGS = ("state",), ("stage", "state"), ("state", "action"), WORDS


def by_number(name: str, policy: Any, model: Described) -> tuple[np.ndarray, bool]:
    """As an array, and whether that holds probabilities. A state with only one allowed action may be left out."""
    if isinstance(policy, Mapping) and not all(is_action(entry, model) for entry in policy.values()):
        raise ValueError(f"{name} is a dict, so it must give one action for each state. For more, use a DataFrame.")
    levels, values = _entries(policy, model)
    said = [plain_column(level.name) for level in levels]
    labels = list(map(Names.of, levels))
    readings = [
        words
        for reading in READINGS
        for words in itertools.permutations(reading)
        if len(words) == len(levels) and all(x not in WORDS or x == word for x, word in zip(said, words, strict=True))
    ]
    if not readings:
        raise ValueError(f"{name} must be labelled by state, with or without stage and action, not by {said}.")

    def misfit(words: Sequence[str]) -> float:
        return sum(int((x.among(_known(model, word)) < 0).sum()) for x, word in zip(labels, words, strict=True))

    found, errors = [], []
    for words in sorted(readings, key=misfit):
        try:
            found.append((words, _read(name, dict(zip(words, labels, strict=True)), values, model)))
        except ValueError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    if len(found) > 1:
        first, second = (" and ".join(words) for words, _ in found[:2])
        raise ValueError(f"{name} could be labelled by {first}, or by {second}. Say which with rename_axis.")
    return found[0][1], "action" in found[0][0]


def is_action(entry: Any, model: Described) -> bool:
    """Whether a dict's entry is meant as one action, rightly spelt or not."""
    if isinstance(entry, tuple):
        return any(isinstance(action, tuple) for action in model.action_names)
    return entry.shape == () if hasattr(entry, "shape") else isinstance(entry, Hashable)


def labelled(policy: np.ndarray, model: Described) -> pd.DataFrame:
    """Of a `checked_policy`."""
    stages, states, actions = (_index(_known(model, word), word) for word in WORDS)
    policy = np.broadcast_to(policy, (model.horizon, *policy.shape[1:]))
    if policy.ndim == 2:
        return pd.DataFrame(actions.to_numpy()[policy], stages, states)
    return pd.DataFrame(policy.reshape(-1, model.actions), pd.MultiIndex.from_product([stages, states]), actions)


def _known(model: Described, word: str) -> Sequence[Any]:
    return range(model.horizon) if word == "stage" else getattr(model, f"{word}_names")


def _index(labels: Any, name: str | None = None) -> pd.Index:
    return pd.Index(list(labels), name=name, tupleize_cols=False)


def _entries(policy: Any, model: Described) -> tuple[list[pd.Index], pd.Index]:
    """The labels of each entry, level by level, and the entries."""
    if isinstance(policy, Mapping):
        return [_index(policy, "state")], _index(x.item() if hasattr(x, "item") else x for x in policy.values())

    def levels(index: pd.Index) -> list[pd.Index]:
        if not any(index.names) and isinstance(model.state_names[0], tuple):  # pandas makes levels of tuples
            return [index.to_flat_index()]
        return [index.get_level_values(i) for i in range(index.nlevels)]

    if isinstance(policy, pd.Series):
        return levels(policy.index), _index(policy)
    columns = {plain_column(label): i for i, label in enumerate(policy.columns)}
    if "action" in columns and "action" not in model.state_names:  # a row for each entry
        policy = policy.dropna(how="all")
        found = {plain_column(x.name): x for x in levels(policy.index)}
        found |= {word: _index(policy.iloc[:, i], word) for word, i in columns.items()}
        entries = found.pop("probability" if "probability" in found else "action")
        return [found[word] for word in WORDS if word in found] or levels(policy.index), entries
    rows, across = np.indices(policy.shape).reshape(2, -1)
    both = [x[rows] for x in levels(policy.index)] + [x[across] for x in levels(policy.columns)]
    return both, _index(policy.to_numpy(object).ravel())


def _read(name: str, labels: dict[str, Names], values: pd.Index, model: Described) -> np.ndarray:
    def numbered(word: str, given: Names) -> np.ndarray:
        if (numbers := given.among(known := _known(model, word))).min(initial=0) < 0:
            label = given.at(int(numbers.argmin()))
            raise ValueError(f"{name} has the unknown {word} {label!r}. {advice(word, label, known)}")
        return numbers

    words, filled = [word for word in WORDS if word in labels], ~values.isna()
    index = tuple(numbered(word, labels[word])[filled] for word in words)
    axes, shape = model.setting.axes("stage" in labels), [len(_known(model, word)) for word in words]
    if (twice := pd.MultiIndex.from_arrays(index).duplicated()).any():
        raise ValueError(f"{name} has two entries{place([x[twice.argmax()] for x in index], axes[: len(words)])}.")
    allowed = np.asarray(model.allowed)
    allowed = allowed.any(0) if allowed.ndim > len(axes) else allowed
    forced = allowed & (allowed.sum(-1, keepdims=True) == 1)
    if "action" in labels:
        table = np.array(np.broadcast_to(forced, shape), float)
        table[index[:-1]] = 0
        table[index] = _checks.real_array(name, values[filled].tolist())
        return _checks.distributions(name, table, axes)
    chosen = np.array(np.broadcast_to(np.where(forced.any(-1), forced.argmax(-1), -1), shape))
    chosen[index] = numbered("action", Names.of(values[filled]))
    if len(missing := np.argwhere(chosen < 0)):
        raise ValueError(f"{name} has no action for{place(missing[0], axes[:-1]).removeprefix(' at')}.")
    return chosen
