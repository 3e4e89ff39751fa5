"""Reading a folder as a Dataset."""

import itertools
import logging
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxpsrl import _checks, _machine
from jaxpsrl.analysis.batches import HAS_MDP
from jaxpsrl.simulation.results import attributes, censored
from jaxpsrl.sweeps import manifest as manifests
from jaxpsrl.sweeps import releases
from jaxpsrl.sweeps.archive import Archive
from jaxpsrl.sweeps.manifest import Manifest, RunSet
from jaxpsrl.sweeps.snapshots import Snapshot, Store

REMEDY = "Take fewer episodes with record= or runs with runs=, or give grids no dimensions with flat=True."
MOST_PADDED_BYTES = 2**28
SHARE_OF_MEMORY = 0.25  # statistics and plots make copies


def load(
    folder: str | os.PathLike[str],
    *,
    record: Iterable[int] | None = None,
    runs: int | None = None,
    release: str | None = None,
    flat: bool = False,
) -> xr.Dataset:
    """The results in a sweep's folder, even while the sweep runs. What is not there yet is NaN.

    Args:
        record: the episodes to read, of those that were recorded. By default, all.
        runs: how many to read, from the first. By default, all.
        release: whose results to read, such as "0.2.0", if several releases have played there. By default the first
            one's, until another has played all its runs as far.
        flat: list the members of a grid along `agent` or `problem`, with labels such as "ucrl2 scale=0.1".
    """
    archive = releases.opened(Path(folder).expanduser(), release)
    if runs is not None:
        runs = _checks.integer("runs", runs, 1, archive.manifest["runs"])
    episodes = None if record is None else _checked_record(record, archive.manifest["record"])
    return read(archive, flat, episodes, runs)


def read(archive: Archive, flat: bool, record: list[int] | None = None, runs: int | None = None) -> xr.Dataset:
    """These episodes and runs, or by default all that are there. An unfinished request never locks out the rest."""
    manifest = archive.manifest
    finished = manifest.get("finished")
    given = {key: x for key, x in {"record": record, "runs": runs}.items() if x is not None}
    size = {"record": manifest["record"], "runs": manifest["runs"]}

    def needed() -> int:
        return _bytes(manifest | size | given, flat)

    if finished or needed() > MOST_PADDED_BYTES:
        # Leave out what was asked for and never begun.
        least = finished or {"runs": 1, "record": size["record"][:1]}
        begun, reached = archive.extent()
        # Learning times are censored at the last episode that is read, so the runs must have reached it.
        has_times = finished and manifest["threshold"] is not None
        last = least["record"][-1] if has_times else max(reached, least["record"][-1])
        size = {"record": [x for x in size["record"] if x <= last], "runs": max(begun, least["runs"])}
        size["runs"] = min(size["runs"], manifest["runs"])

    whole = size | given
    room = SHARE_OF_MEMORY * _machine.memory()
    if needed() > room and finished:
        size = finished
    elif needed() > room and size["runs"] < manifest["runs"]:
        size["runs"] = max(1, int(size["runs"] * room / needed()))
    if (size := size | given) != whole:
        message = "%s has more of an unfinished sweep than memory holds with ease, so %d runs and %d episodes are read."
        logging.getLogger("jaxpsrl").warning(message, archive.folder, size["runs"], len(size["record"]))
    return dataset(archive.narrowed(runs=size["runs"]), flat, size["record"])


def require_room(manifest: Manifest, flat: bool) -> None:
    what = f"A result with {_cells(manifest, flat):,} cells of {manifest['runs']:,} runs"
    remedy = REMEDY
    if mdps := _largest_batch(manifest):
        what += f" on {mdps:,} MDPs"
        remedy += " Every problem takes the room of the largest batch, so give that a sweep of its own."
    _checks.fits_in_memory(what, _bytes(manifest, flat), remedy)


def dataset(archive: Archive, flat: bool, episodes: list[int] | None = None) -> xr.Dataset:
    """The agents, problems and runs that the manifest names, at these of its episodes or at all."""
    manifest: Manifest = archive.manifest | {"record": episodes or archive.manifest["record"]}
    require_room(manifest, flat)
    record = np.array(manifest["record"])
    runs = manifest["runs"]
    agents, problems = _layout(manifest, flat)
    mdps = _largest_batch(manifest)
    cells = agents.size, problems.size, (mdps or 1) * runs
    arrays = {name: np.full((*cells, len(record)), np.nan) for name in ["regret", "reward", *manifest["keep"]]}
    if manifest["threshold"] is not None:
        arrays["learning_time"] = np.full(cells, np.nan)
    for (agent, problem), run_set in manifests.current_run_sets(manifest).items():
        rows, columns = np.flatnonzero(agents.values == agent), np.flatnonzero(problems.values == problem)
        if not (rows.size and columns.size):
            continue
        first, *repeats = itertools.product(rows, columns)
        members = manifests.members(run_set)
        own = {name: x[first][: members * runs] for name, x in arrays.items()}
        _fill(own, archive, run_set, runs, record)
        for x in own.values():  # stored run by run, and wanted member by member
            x[:] = x.reshape(runs, members, -1).swapaxes(0, 1).reshape(x.shape)
        for x, repeat in itertools.product(arrays.values(), repeats):
            x[repeat] = x[first]

    counted = {"mdp": mdps, "run": runs} if mdps else {"run": runs}
    dims = (*agents.dims, *problems.dims, *counted, "episode")
    shape = (*agents.shape, *problems.shape, *counted.values())
    variables = {name: (dims[: len(shape) + x.ndim - 3], x.reshape(*shape, *x.shape[3:])) for name, x in arrays.items()}
    coords: dict[Any, Any] = {**agents.coords, **problems.coords}
    coords |= {dim: np.arange(size) for dim, size in counted.items()} | {"episode": record}
    sizes = {label: manifests.members(entry) for label, entry in manifest["problems"].items()}
    if min(sizes.values()) < mdps:  # padding must be told from what is not there yet
        has_mdp = np.array([np.arange(mdps) < sizes.get(label, 0) for label in problems.values.flat])
        coords[HAS_MDP] = (*problems.dims, "mdp"), has_mdp.reshape(*problems.shape, mdps)
    coords |= {f"{labels.dims[0]}_label": labels for labels in (agents, problems) if labels.ndim > 1}
    result = xr.Dataset(variables, coords, attributes(manifest["seed"], manifest["threshold"], manifest["stop"]))
    return result.transpose("agent", "problem", ...)


def _fill(arrays: dict[str, np.ndarray], archive: Archive, run_set: RunSet, runs: int, record: np.ndarray) -> None:
    """Each run from its fullest snapshot, written last. Others fill its gaps if the same software played them."""
    store = Store(archive.folder, run_set)
    recorded = np.array(archive.manifest["record"])
    may_differ = len(archive.manifest["software"]) > 1

    def fullness(snapshot: Snapshot) -> tuple[int, int, int]:
        # Of all that was recorded, so that a run is the same whichever episodes are read.
        held = recorded[snapshot.holds(recorded)]
        return held.max(initial=0), len(held), snapshot.name.stop

    for span in manifests.chunk_spans(run_set, runs):
        for snapshot in sorted(store.read(span.start), key=fullness, reverse=True)[::-1]:
            stored = snapshot.arrays()
            held = snapshot.holds(record)
            place = slice(span.start, min(snapshot.name.stop, span.stop))
            rows = np.searchsorted(stored["episode"], record[held])
            count = place.stop - place.start
            for name, array in arrays.items():
                if may_differ:
                    array[place] = np.nan
                if name != "learning_time":
                    array[place, slice(None) if held.all() else held] = stored[name][rows, :count].T
                elif snapshot.name.done >= record[-1]:  # before that, only the quick learners are known
                    array[place] = censored(stored[name][:count], record[-1])


def _checked_record(record: Iterable[int], recorded: list[int]) -> list[int]:
    wanted = np.unique(_checks.real_array("record", list(record)))
    rule = f"an episode that the sweep recorded, such as {recorded[-1]}"
    _checks.require("record", wanted, lambda x: np.isin(x, recorded), rule)
    if not wanted.size:
        raise ValueError(f"record must list {rule}.")
    return wanted.astype(int).tolist()


def _bytes(manifest: Manifest, flat: bool) -> int:
    runs = manifest["runs"] * (_largest_batch(manifest) or 1)
    return 8 * _cells(manifest, flat) * runs * len(manifest["record"]) * (2 + len(manifest["keep"]))


def _largest_batch(manifest: Manifest) -> int:
    """The size of the dimension `mdp`, or 0 if no problem is a batch."""
    return max(entry.get("members", 0) for entry in manifest["problems"].values())


def _cells(manifest: Manifest, flat: bool) -> int:
    return math.prod(labels.size for labels in _layout(manifest, flat))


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
    grid = xr.DataArray(labels, axes, list(axes))
    # A stored grid may have a parameter of this name, which must not be pooled as a batch is.
    return grid.rename(mdp=f"{kind}_mdp") if "mdp" in axes else grid
