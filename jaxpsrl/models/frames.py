"""Cleaning a user's DataFrame, for tables, logs and policies alike. The frame itself is never changed."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxpsrl._axes import Labels, nearest

# "007" and "1.10" may be codes, so they stay text.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.0*|(?P<fraction>\.[0-9]*[1-9]))?")


def plain_name(name: Any) -> Hashable:
    """One form for the spellings of a name: " full " is "full", and 1.0 and "1" are 1. A blank is None."""
    if isinstance(name, np.generic):
        name = name.item()
    if isinstance(name, str):
        if not (number := _PLAIN_NUMBER.fullmatch(name := unicodedata.normalize("NFC", name).strip())):
            return name or None
        return float(name) if number["fraction"] else int(name.partition(".")[0])
    return int(name) if isinstance(name, float) and name.is_integer() else name


def plain_column(label: Any) -> str:
    """Such as "next_state", for " Next State"."""
    return re.sub(r"[\s_-]+", "_", str(label).strip().casefold())


class Names(NamedTuple):
    """A column of names: the distinct plain `labels` in order of appearance, and each entry's, or -1 for a blank."""

    codes: np.ndarray
    labels: Labels

    @classmethod
    def of(cls, values: pd.Series | pd.Index) -> Names:
        codes, distinct = pd.factorize(values)
        found: dict[Hashable, int] = {}
        merged = [-1 if x is None else found.setdefault(x, len(found)) for x in map(plain_name, distinct.tolist())]
        return cls(np.array([*merged, -1])[codes], tuple(found))

    def at(self, position: int) -> Hashable:
        return self.labels[self.codes[position]] if self.codes[position] >= 0 else None

    def among(self, names: Sequence[Hashable]) -> np.ndarray:
        """Each entry's number among a model's names, or -1 if it is none of them, or could be either of two."""
        numbers: dict[Hashable, int] = {}
        for number, name in enumerate(map(plain_name, names)):
            numbers[name] = -1 if name in numbers else number
        return np.array([*(numbers.get(label, -1) for label in self.labels), -1], np.int32)[self.codes]


def advice(word: str, name: Hashable, names: Sequence[Hashable]) -> str:
    """On a state, action or stage that is not among a model's."""
    if len(alike := [other for other in names if plain_name(other) == name]) > 1:
        return f"It could be {alike[0]!r} or {alike[1]!r}: give the model names that differ by more than that."
    closest, count = f"The nearest is {nearest(name, names)!r}.", len(names)
    if name != count or tuple(names) != tuple(range(count)):
        return closest
    renaming = "" if word == "stage" else f", or give the prior or MDP the names range(1, {count + 1})"
    return f"{closest} Its {word}s count from 0. If yours count from 1, subtract 1{renaming}."


class Rows:
    """The columns of a frame that matter, without the rows that are empty in all of them.

    Args:
        what: how errors call it, such as "log".
        names, numbers: the columns of each kind that it must have.
        optional: a column of names that it may have, whose blanks are refused only when it is read.
    """

    def __init__(self, what: str, frame: Any, names: list[str], numbers: list[str], optional: str = "") -> None:
        wanted = [*names, *numbers]
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"The {what} must be a DataFrame with the columns {', '.join(wanted)}, not {frame!r:.60}.")
        self.what, self.index = what, frame.index
        self.positions = np.arange(len(frame))
        columns = self._columns(frame, wanted, optional)
        self.names = {column: self._names(column, x) for column, x in columns.items() if column not in numbers}
        self.numbers = {column: self._numbers(column, columns[column]) for column in numbers}

        blank = {x: self.names[x].codes < 0 for x in names} | {x: np.isnan(self.numbers[x]) for x in numbers}
        self.positions = kept = np.flatnonzero(~np.all(list(blank.values()), 0))
        self.names = {column: x._replace(codes=x.codes[kept]) for column, x in self.names.items()}
        self.numbers = {column: x[kept] for column, x in self.numbers.items()}
        for column, missing in blank.items():
            self._require_filled(column, missing[kept])

    def __len__(self) -> int:
        return len(self.positions)

    def row(self, position: int) -> str:
        """Such as "Row 7 of the log", by the frame's own index."""
        position = int(self.positions[position])
        label = self.index[position : position + 1].tolist()[0]
        return f"Row {label!r}{'' if self.index.is_unique else f' (position {position})'} of the {self.what}"

    def numbered(self, column: str, word: str, names: Sequence[Hashable]) -> np.ndarray:
        """A column as numbers among a model's states, actions or stages, as `word` says."""
        self._require_filled(column, self.names[column].codes < 0)
        numbers = self.names[column].among(names)
        if (numbers < 0).any():
            name = self.names[column].at(first := int(numbers.argmin()))
            raise ValueError(
                f"{self.row(first)} has the {column} {name!r}, which is no {word} of the model. "
                + advice(word, name, names)
            )
        return numbers

    def require(self, column: str, holds: Callable[[np.ndarray], np.ndarray], rule: str) -> None:
        """Refuse the first number in the column for which `holds` is false."""
        if not (good := holds(values := self.numbers[column])).all():
            first = int(good.argmin())
            raise ValueError(f"{self.row(first)} has the {column} {values[first]:.7g}, but it must be {rule}.")

    def _columns(self, frame: pd.DataFrame, wanted: list[str], optional: str) -> dict[str, Any]:
        """A level of the index counts too, where no column has its name."""
        found = {}
        for column in [*wanted, optional] if optional else wanted:
            own = [i for i, label in enumerate(frame.columns) if plain_column(label) == column]
            levels = [i for i, label in enumerate(frame.index.names) if plain_column(label) == column]
            if len(own) > 1:
                first, second = frame.columns[own[:2]]
                raise ValueError(f"The {self.what} has both {first!r} and {second!r} as its {column}. Drop one.")
            if own or levels:
                found[column] = frame.iloc[:, own[0]] if own else frame.index.get_level_values(levels[0])
            elif column != optional:
                others = [label for label in frame.columns if plain_column(label) not in wanted]
                closest = f" The nearest that it has is {nearest(column, others)!r}." if others else ""
                is_misread = len(others) == frame.shape[1]
                hint = " If it came from read_csv, check sep= and skiprows=." if is_misread else ""
                raise ValueError(
                    f"The {self.what} has no column {column!r}; it needs {', '.join(wanted)}.{closest}{hint}"
                )
        return found

    def _names(self, column: str, values: Any) -> Names:
        try:
            return Names.of(values)
        except TypeError as error:
            rule = "names, such as text, numbers or tuples"
            raise ValueError(f"The column {column} of the {self.what} must hold {rule}: {error}.") from None

    def _numbers(self, column: str, values: Any) -> np.ndarray:
        """In float64, with NaN for a blank."""
        if values.dtype.kind in "biuf":
            return values.to_numpy(float, na_value=math.nan)
        cells = values.to_numpy(object, na_value=None)
        with contextlib.suppress(TypeError, ValueError):
            return cells.astype(float)
        numbers = np.full(len(cells), math.nan)
        for position, cell in enumerate(cells):
            try:
                numbers[position] = math.nan if plain_name(cell) is None else float(cell)
            except TypeError, ValueError:
                hint = " For a comma, give read_csv decimal= or thousands=." if "," in str(cell) else ""
                raise ValueError(f"{self.row(position)} has the {column} {cell!r}, which is no number.{hint}") from None
        return numbers

    def _require_filled(self, column: str, missing: np.ndarray) -> None:
        if missing.any():
            hint = " read_csv takes names such as None and NA for blanks, unless keep_default_na=False."
            raise ValueError(
                f"{self.row(int(missing.argmax()))} has no {column}. Fill it in, or drop the row."
                + (hint if column in self.names else "")
            )
