"""A folder as a table and figures, for the command line. It reads only what each of them needs."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
lazy from matplotlib.figure import Figure

from jaxpsrl.analysis import _drawing, plot_heatmap, plot_regret, plot_scaling, summary, to_csv
from jaxpsrl.sweeps import files, loading
from jaxpsrl.sweeps.archive import Archive

FIGURE_KINDS = ("png", "pdf")


def table(played: Archive) -> pd.DataFrame:
    """The summary of a request, at its last episode."""
    return summary(loading.dataset(played, flat=True, episodes=played.manifest["record"][-1:]))


def text(rows: pd.DataFrame) -> str:
    return rows.to_string(index=False, na_rep="-", float_format=lambda x: f"{x:.0f}" if abs(x) >= 1e4 else f"{x:.4g}")


def write(archive: Archive, out: Path, level: float) -> pd.DataFrame:
    """Write the summary and the figures."""
    end = archive.last_finished()
    last = archive.manifest["record"][-1]
    rows = summary(loading.read(archive, flat=True, record=[end]), level=level)
    if end < last <= archive.extent()[1]:  # some runs of a longer request are finished too
        further = summary(loading.read(archive, flat=True, record=[last]), level=level)
        rows = pd.concat([rows, further[further["runs"] > 0]], ignore_index=True)
    out.mkdir(parents=True, exist_ok=True)
    to_csv(rows, out / "summary.csv")
    agents = len(archive.manifest["agents"])
    for number, (kind, title, draw) in enumerate(_figures(archive, end, level), 1):
        has_long_legend = agents > _drawing.LEGEND_ROWS and kind != "grid"
        figure = Figure((10, max(4, 0.2 * agents + 1)) if has_long_legend else (6, 4), layout="constrained")
        draw(ax=figure.add_subplot()).set_title(title, **_drawing.AS_TYPED)
        for suffix in FIGURE_KINDS:
            figure.savefig(out / f"{number}-{kind}-{files.slug(title)}.{suffix}", dpi=200)
    return rows


def _figures(archive: Archive, end: int, level: float) -> Iterator[tuple[str, str, Callable[..., Any]]]:
    """Each problem's curves, a heat map for each grid of agents in two parameters, and scaling for a grid of sizes."""
    manifest = archive.manifest
    name, statistic = ("regret", "mean") if manifest["threshold"] is None else ("learning_time", "median")
    for label, entry in manifest["problems"].items():
        problem = archive.narrowed(problems={label: entry})
        if not manifest["stop"]:
            curves = loading.read(problem, flat=True)
            yield "regret", label, functools.partial(plot_regret, curves, level=level)
        for agent, members, (x, y) in _grids(manifest["agents"], 2):
            values = loading.read(problem.narrowed(agents=members), flat=False, record=[end])[name]
            yield "grid", f"{agent} on {label}", functools.partial(plot_heatmap, values, x, y, statistic=statistic)
    for label, members, (dim,) in _grids(manifest["problems"], 1):
        sizes = [entry["setting"][dim] for entry in members.values()]
        if all(not isinstance(size, str) and size > 0 for size in sizes):
            values = loading.read(archive.narrowed(problems=members), flat=True, record=[end])[name]
            values = values.assign_coords(problem=sizes).rename(problem=dim)
            yield "scaling", label, functools.partial(plot_scaling, values, dim, statistic=statistic, level=level)


def _grids(entries: dict[str, Any], parameters: int) -> Iterator[tuple[str, dict[str, Any], list[str]]]:
    for name, setting in {entry["name"]: entry["setting"] for entry in entries.values()}.items():
        if len(setting) == parameters:
            yield name, {label: entry for label, entry in entries.items() if entry["name"] == name}, list(setting)
