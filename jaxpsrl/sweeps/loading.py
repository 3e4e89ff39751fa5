"""Reading a folder as a Dataset."""

import itertools
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxpsrl import _checks
from jaxpsrl.simulation.results import attributes, censored
from jaxpsrl.simulation.runner import spans
from jaxpsrl.sweeps import manifest as manifests
from jaxpsrl.sweeps.manifest import Manifest
from jaxpsrl.sweeps.pieces import Shelf

REMEDY = "Take fewer episodes with record=, or give grids no dimensions of their own with flat=True."


def load(folder: str | os.PathLike[str], *, record: Iterable[int] | None = None, flat: bool = False) -> xr.Dataset:
    """Everything in a sweep's folder, even while the sweep runs. What is not there yet is NaN.

    Args:
        record: the episodes to read, of those that were recorded. By default, all.
        flat: list the members of a grid along `agent` or `problem`, with labels such as "ucrl2 scale=0.1".
    """
    manifest = stored(path := Path(folder).expanduser())
    if record is not None:
        wanted = np.unique(_checks.real_array("record", list(record)))
        rule = f"an episode that the sweep recorded, such as {manifest['record'][-1]}"
        _checks.require("record", wanted, lambda x: np.isin(x, manifest["record"]), rule)
        if not wanted.size:
            raise ValueError(f"record must list {rule}.")
        # Learning times are censored at the last episode that is read.
        manifest["record"] = wanted.astype(int).tolist()
    return dataset(path, manifest, flat)


def stored(folder: Path) -> Manifest:
    if (manifest := manifests.read(folder)) is None:
        raise FileNotFoundError(f"There is no sweep in {folder}.")
    return manifest


def require_room(manifest: Manifest, flat: bool) -> None:
    cells = math.prod(labels.size for labels in _layout(manifest, flat))
    entries = cells * manifest["runs"] * len(manifest["record"]) * (2 + len(manifest["keep"]))
    _checks.fits_in_memory(f"A result with {cells:,} cells of {manifest['runs']:,} runs", 8 * entries, REMEDY)


def dataset(folder: Path, manifest: Manifest, flat: bool) -> xr.Dataset:
    """The agents, problems, runs and episodes that this manifest names."""
    require_room(manifest, flat)
    record, runs, (agents, problems) = np.array(manifest["record"]), manifest["runs"], _layout(manifest, flat)
    cells = agents.size, problems.size, runs
    arrays = {name: np.full((*cells, len(record)), np.nan) for name in ["regret", "reward", *manifest["keep"]]}
    if manifest["threshold"] is not None:
        arrays["learning_time"] = np.full(cells, np.nan)
    for (agent, problem), series in manifests.latest_series(manifest).items():
        rows, columns = np.flatnonzero(agents.values == agent), np.flatnonzero(problems.values == problem)
        if not (rows.size and columns.size):
            continue
        first, *repeats = itertools.product(rows, columns)
        _fill({name: x[first] for name, x in arrays.items()}, Shelf(folder, series["folder"]), series["width"], record)
        for x, repeat in itertools.product(arrays.values(), repeats):
            x[repeat] = x[first]

    dims, shape = (*agents.dims, *problems.dims, "run", "episode"), (*agents.shape, *problems.shape)
    variables = {name: (dims[: len(shape) + x.ndim - 2], x.reshape(*shape, *x.shape[2:])) for name, x in arrays.items()}
    coords: dict[Any, Any] = {**agents.coords, **problems.coords, "run": np.arange(runs), "episode": record}
    coords |= {f"{labels.dims[0]}_label": labels for labels in (agents, problems) if labels.ndim > 1}
    result = xr.Dataset(variables, coords, attributes(manifest["seed"], manifest["threshold"], manifest["stop"]))
    return result.transpose("agent", "problem", ...)


def _fill(arrays: dict[str, np.ndarray], shelf: Shelf, width: int, record: np.ndarray) -> None:
    """From each chunk's fullest piece."""
    for span in spans(len(arrays["regret"]), width):
        pieces = [(min(p.name.stop, span.stop), p.holds(record), p) for p in shelf.read(span.start)]
        if not pieces:
            continue
        stop, held, piece = max(pieces, key=lambda x: (x[0] - span.start) * x[1].sum())
        stored, count = piece.arrays(), stop - span.start
        rows = np.searchsorted(stored["episode"], record[held])
        for name, array in arrays.items():
            if name != "learning_time":
                array[span.start : stop, slice(None) if held.all() else held] = stored[name][rows, :count].T
            elif piece.name.done >= record[-1]:  # before that, only the quick learners are known
                array[span.start : stop] = censored(stored[name][:count], record[-1])


def _layout(manifest: Manifest, flat: bool) -> tuple[xr.DataArray, xr.DataArray]:
    agents = _labels("agent", manifest["agents"], flat)
    problems = _labels("problem", manifest["problems"], flat)
    return agents, problems.rename({dim: f"problem_{dim}" for dim in problems.dims if dim in agents.dims})


def _labels(kind: str, entries: dict[str, Any], flat: bool) -> xr.DataArray:
    """The label at each name and setting. One that lacks a parameter is repeated along it; a gap has no label."""
    if flat:
        return xr.DataArray(list(entries), {kind: list(entries)}, [kind])
    places = {label: {kind: entry["name"]} | entry["setting"] for label, entry in entries.items()}
    axes: dict[str, list[Any]] = {}
    for dim, value in itertools.chain.from_iterable(place.items() for place in places.values()):
        if value not in axes.setdefault(dim, []):
            axes[dim].append(value)
    axes = {dim: values if any(isinstance(x, str) for x in values) else sorted(values) for dim, values in axes.items()}
    labels = np.full([len(values) for values in axes.values()], "", np.array(list(entries)).dtype)
    for label, place in places.items():
        labels[tuple(values.index(place[dim]) if dim in place else slice(None) for dim, values in axes.items())] = label
    return xr.DataArray(labels, axes, list(axes))
