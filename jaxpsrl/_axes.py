"""The axes of a table, which know what their entries are called."""

import difflib
from collections.abc import Hashable, Sequence
from typing import Any, Self

Labels = tuple[Hashable, ...]


class Axis(str):
    """The word for an axis, such as "state", and the `labels` of its entries if they have any."""

    labels: Labels | None

    def __new__(cls, word: str, labels: Labels | None = None) -> Self:
        axis = super().__new__(cls, word)
        axis.labels = labels
        return axis


def entry(axis: str, number: int) -> str:
    """Such as "state 3" or "state 'empty'"."""
    labels = getattr(axis, "labels", None)
    return f"{axis} {number}" if labels is None else f"{axis} {labels[number]!r}"


def place(index: Sequence[Any], axes: Sequence[str]) -> str:
    """An index in words, to follow a noun. It may be into the last axes only."""
    if not len(index):
        return ""
    if len(index) > len(axes):
        return f" at index {tuple(map(int, index))}"
    return " at " + ", ".join(map(entry, axes[-len(index) :], index, strict=True))


def nearest(name: Hashable, labels: Sequence[Hashable]) -> Hashable:
    """The label that is most like a name which is not among them."""
    if isinstance(name, int | float) and all(isinstance(label, int) for label in labels):
        return min(labels, key=lambda label: abs(label - name))  # type: ignore[operator]
    by_text = {str(label).casefold(): label for label in labels}
    return by_text[difflib.get_close_matches(str(name).casefold(), by_text, 1, cutoff=0)[0]]
