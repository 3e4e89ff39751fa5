"""What all figures share. Matplotlib is imported only when one is drawn."""

from collections.abc import Iterable, Sequence
from typing import Any

lazy import matplotlib.pyplot as plt
lazy from matplotlib.axes import Axes

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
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
