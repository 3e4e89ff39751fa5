"""Figures of results. Each takes and returns Matplotlib axes, and shows names as typed, never as TeX.

Each pools a batch, unless `mdp` is one of its axes.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
lazy from matplotlib.axes import Axes

from jaxpsrl.analysis import _drawing
from jaxpsrl.analysis.batches import pooled
from jaxpsrl.analysis.cases import cases, names
from jaxpsrl.analysis.intervals import mean_interval
from jaxpsrl.analysis.slopes import centre, loglog_slope

# The palette of Okabe and Ito, which colour-blind readers can tell apart, less its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")
MARKERS = "osD^v"
MOST_TICKS = 12
MOST_NUMBERED_CELLS = 100


def styles() -> Iterator[dict[str, Any]]:
    return ({"color": c, "linestyle": d} for c, d in zip(itertools.cycle(COLOURS), itertools.cycle(DASHES)))


def plot_regret(results: xr.Dataset | Mapping[str, xr.Dataset], ax: Axes | None = None, level: float = 0.95) -> Axes:
    """Draw mean cumulative regret against the episode, with a pointwise confidence band for each curve.

    Args:
        results: one result of `simulate`, or several by name; or a result of `sweep`, with a curve for each agent and
            problem. Of an unfinished sweep it shows the runs that have got furthest. A curve ends where a run stopped.
            A batch has one curve, the mean over its members.
        ax: where to draw; a new figure by default.
        level: the confidence of the bands.
    """
    if not isinstance(results, xr.Dataset):
        named = list(results.items())
    else:
        labels, parts = zip(*cases(results, ["mdp", "run", "episode"]), strict=True)
        named = [(name or "mean regret", part) for name, part in zip(names(list(labels)), parts, strict=True)]
    for name, result in named:
        if set(dims := result["regret"].dims) - {"mdp"} != {"run", "episode"}:
            raise ValueError(f"{name!r} has dimensions {dims}, not (run, episode). Select one of each other with .sel.")
    return _curves(
        [(name, _furthest_runs(result)) for name, result in named], "episode", "mean cumulative regret", ax, level
    )


def plot_curves(values: xr.DataArray, dim: str, ax: Axes | None = None, level: float = 0.95) -> Axes:
    """Draw the mean over runs against `dim`, with a pointwise band, for each entry of the other dimensions."""
    if dim not in values.dims or dim == "run":
        raise ValueError(f"dim must be a dimension other than run, not {dim!r}. There are {values.dims}.")
    labels, parts = zip(*cases(pooled(values, unless=[dim]), ["run", dim]), strict=True)
    quantity = _quantity(values, "mean")
    return _curves(
        list(zip((name or quantity for name in names(list(labels))), parts, strict=True)), dim, quantity, ax, level
    )


def plot_scaling(
    values: xr.DataArray, dim: str, ax: Axes | None = None, statistic: str = "mean", level: float = 0.95
) -> Axes:
    """Draw a statistic over runs against `dim` on log-log axes, with error bars and the line of `loglog_slope`.

    There is a line for each entry of the other dimensions. A bar that leaves the axes has no finite limit.
    """
    labels, parts = zip(*cases(pooled(values, unless=[dim]), ["run", dim]), strict=True)
    fits = [loglog_slope(part, dim, statistic, level) for part in parts]
    points = [centre(part, statistic, level) for part in parts]
    points = [point.isel({dim: ((point["estimate"] > 0) & (point["estimate"] < np.inf)).values}) for point in points]

    ax, handles, texts = _drawing.axes(ax), [], []
    ax.set(xscale="log", yscale="log")
    for name, point, fit, style, marker in zip(names(list(labels)), points, fits, styles(), itertools.cycle(MARKERS)):
        x, (slope, low, high) = point[dim].values, (fit[key].item() for key in ("estimate", "low", "high"))
        dots = ax.plot(x, point["estimate"], marker, color=style["color"], markersize=4)
        handles.append((*dots, *ax.plot(x, np.exp(fit["intercept"].item()) * x**slope, linewidth=1, **style)))
        found = "too few points" if np.isnan(slope) else f"{slope:.2f} ({low:.2f} to {high:.2f})"
        texts.append(f"{name}: {found}" if name else found)
        ax.update_datalim([(x[i], y) for key in ("low", "high") for i, y in enumerate(point[key].values) if y > 0])
    ax.autoscale_view()
    ax.set_ylim(limits := ax.get_ylim())
    for point, style in zip(points, styles(), strict=False):
        ax.vlines(point[dim], point["low"].clip(*limits), point["high"].clip(*limits), color=style["color"])
    if values.sizes[dim] <= MOST_TICKS:
        ax.set_xticks(values[dim].values, [f"{x:g}" for x in values[dim].values])
        ax.set_xticks([], minor=True)
    _drawing.legend(ax, handles, texts, f"slopes and bars: {100 * level:g}% confidence")
    _drawing.label(ax, dim, _quantity(values, statistic))
    return ax


def plot_heatmap(values: xr.DataArray, x: str, y: str, ax: Axes | None = None, statistic: str = "mean") -> Axes:
    """Draw a statistic over runs for each pair of labels of two dimensions, such as two hyperparameters.

    A cell that is missing or censored is left blank.
    """
    table = centre(pooled(values, unless=[x, y]), statistic, 0.95)["estimate"]
    table = table.squeeze([dim for dim in table.dims if dim not in (x, y) and table.sizes[dim] == 1])
    if x == y or set(table.dims) != {x, y}:
        raise ValueError(f"Besides run, values must have just the dimensions {x!r} and {y!r}, not {table.dims}.")
    cells = np.ma.masked_invalid(table.transpose(y, x).values)
    ax = _drawing.axes(ax)
    image = ax.imshow(cells, cmap="viridis", origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax).set_label(_quantity(values, statistic), **_drawing.AS_TYPED)
    for axis, dim in (ax.xaxis, x), (ax.yaxis, y):
        texts = [f"{label:.4g}" if isinstance(label, float) else str(label) for label in table[dim].values.tolist()]
        step = -(-len(texts) // MOST_TICKS)
        axis.set_ticks(range(0, len(texts), step), texts[::step], **_drawing.AS_TYPED)
    for (row, column), value in np.ma.ndenumerate(cells) if cells.size <= MOST_NUMBERED_CELLS else ():
        text = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        is_light = value - cells.min() > 0.55 * np.ptp(cells.compressed())
        ax.text(column, row, text, ha="center", va="center", color="black" if is_light else "white")
    _drawing.label(ax, x, y)
    return ax


def _curves(named: list[tuple[str, xr.DataArray]], dim: str, quantity: str, ax: Axes | None, level: float) -> Axes:
    curves = [mean_interval(values, level) for _, values in named]
    ax, lines = _drawing.axes(ax), []
    for curve, style in zip(curves, styles(), strict=False):
        marker = "o" if curve["estimate"].count() == 1 else ""
        lines += ax.plot(curve[dim], curve["estimate"], marker=marker, **style)
        ax.fill_between(curve[dim], curve["low"], curve["high"], color=style["color"], alpha=0.25, linewidth=0)
    _drawing.legend(ax, lines, (name for name, _ in named), f"bands: {100 * level:g}% confidence")
    _drawing.label(ax, dim, quantity)
    return ax


def _furthest_runs(result: xr.Dataset) -> xr.DataArray:
    """Every point of a curve must be a mean over the same runs."""
    regret = pooled(result["regret"])
    reached = regret.count("episode").values
    wanted = reached > 0 if result.attrs.get("stop") and reached.any() else reached == reached.max()
    return regret.isel(run=slice(None) if wanted.all() else wanted)


def _quantity(values: xr.DataArray, statistic: str) -> str:
    return f"{statistic} {str(values.name or 'value').replace('_', ' ')}"
