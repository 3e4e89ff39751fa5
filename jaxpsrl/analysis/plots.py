"""Figures. Matplotlib is imported only when one is drawn."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import xarray as xr

from jaxpsrl.analysis.intervals import mean_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The palette of Okabe and Ito, which colour-blind readers can tell apart, less its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")


def plot_regret(
    results: xr.Dataset | Mapping[str, xr.Dataset], ax: "Axes | None" = None, level: float = 0.95
) -> "Axes":
    """Draw mean cumulative regret against the episode, with a pointwise confidence band for each curve.

    Args:
        results: one result of `simulate`, or several by name. Names are shown as typed, never as TeX.
        ax: where to draw; a new figure by default.
        level: the confidence of the bands.
    """
    named = {"mean regret": results} if isinstance(results, xr.Dataset) else results
    curves = {name: mean_interval(result["regret"], level) for name, result in named.items()}
    for name, curve in curves.items():
        if set(curve.dims) != {"episode"}:
            dims = named[name]["regret"].dims
            raise ValueError(f"{name!r} has dimensions {dims}, not (run, episode). Select one, as in .sel(mdp=0).")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=(6, 4), layout="constrained").add_subplot()

    lines = []
    for curve, colour, dash in zip(curves.values(), itertools.cycle(COLOURS), itertools.cycle(DASHES)):
        marker = "o" if curve.sizes["episode"] == 1 else ""
        lines += ax.plot(curve["episode"], curve["estimate"], color=colour, linestyle=dash, marker=marker)
        ax.fill_between(curve["episode"], curve["low"], curve["high"], color=colour, alpha=0.25, linewidth=0)
    # Names go in afterwards, because a legend would hide one that starts with an underscore.
    legend = ax.legend(lines, ["name"] * len(lines), title=f"bands: {100 * level:g}% confidence", frameon=False)
    for text, name in zip(legend.get_texts(), curves, strict=True):
        text.set(text=str(name), parse_math=False, usetex=False)
    ax.set(xlabel="episode", ylabel="mean cumulative regret")
    return ax
