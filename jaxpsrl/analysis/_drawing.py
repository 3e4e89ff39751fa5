"""What all figures share. Matplotlib is imported only when one is drawn."""

from collections.abc import Iterable, Sequence
from typing import Any

lazy import matplotlib.pyplot as plt
lazy from matplotlib.axes import Axes
lazy from matplotlib.axis import Axis

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_TICKS, LONGEST_NAME = 20, 24
FLAT_CHARACTERS = 56  # that fit side by side under a figure
LEGEND_ROWS = 8  # more would cover the curves, so they go beside the axes


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    return plt.figure(figsize=(6, 4), layout="constrained").add_subplot()


def legend(ax: Axes, handles: Sequence[Any], names: Iterable[Any], title: str | None = None) -> None:
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small"}
    # Names go in afterwards, because a legend would hide one that starts with an underscore.
    drawn = ax.legend(
        handles, ["name"] * len(handles), title=title, frameon=False, **beside if len(handles) > LEGEND_ROWS else {}
    )
    for text, name in zip(drawn.get_texts(), names, strict=True):
        text.set(text=str(name), **AS_TYPED)


def label(ax: Axes, x: Any, y: Any) -> None:
    ax.set_xlabel(str(x), **AS_TYPED)
    ax.set_ylabel(str(y), **AS_TYPED)


def name_ticks(axis: Axis, names: Sequence[Any]) -> None:
    """Names for the entries at 0, 1, 2 and so on. Of many, only every few get theirs."""
    places = range(0, len(names), -(-len(names) // MOST_TICKS))
    texts = [shortened(names[place]) for place in places]
    is_crowded = axis.axis_name == "x" and len(texts) * (1 + max(map(len, texts))) > FLAT_CHARACTERS  # type: ignore[attr-defined]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axis.set_ticks(places, texts, **slant, **AS_TYPED)


def shortened(name: Any) -> str:
    """Names often differ only at their start or their end, so the middle goes."""
    text, half = str(name), LONGEST_NAME // 2
    return text if len(text) <= LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"
