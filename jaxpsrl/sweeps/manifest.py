"""The manifest: what a folder holds, and whether a request may join it. docs/format.md lists its fields."""

import copy
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from filelock import FileLock

from jaxpsrl.simulation.runner import spans
from jaxpsrl.simulation.simulate import EVERY_EPISODE_UNTIL, default_record
from jaxpsrl.sweeps import files
from jaxpsrl.sweeps.specification import Json, common_fields, difference, digest

FORMAT = 1
FILE = "manifest.json"
LOCK = f"{files.TEMPORARY}lock"
SHARED = ("seed", "keep", "threshold", "stop")

Manifest = dict[str, Any]
Cell = tuple[str, str]
"""The labels of an agent and a problem."""


class RunSet(TypedDict):
    """An agent's runs on a problem, all played by one program. The manifest lists them under "series"."""

    agent: str
    problem: str
    folder: str
    width: int
    runs: int
    episodes: int
    trace: str  # this and the next are missing from the folders of releases up to 0.3.0
    traced_with: dict[str, str | bool]
    members: NotRequired[int]  # only for a batch


def read(folder: Path) -> Manifest | None:
    """The folder's manifest, or None if there is no folder or nothing in it. Anything else is refused."""
    if not folder.exists():
        return None
    if not folder.is_dir():
        raise ValueError(f"{folder} is a file, but a sweep needs a folder.")
    names = sorted(name for name in os.listdir(folder) if not files.is_litter(name))
    if not names:
        return None
    if FILE not in names:
        raise ValueError(f"{folder} is not a sweep, and holds other files, such as {names[0]}. Use another folder.")
    try:
        manifest = json.loads((folder / FILE).read_bytes())
        version = manifest["format"]
        manifest["series"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{folder / FILE} is damaged, or is not the manifest of a sweep: {error!r}.") from None
    if version != FORMAT:
        raise ValueError(f"{folder} has format {version}, and this release reads format {FORMAT}. Upgrade jaxpsrl.")
    return manifest


def update(folder: Path, change: Callable[[Manifest | None], Manifest]) -> Manifest:
    """Change the manifest, one process at a time."""
    with files.explaining(folder / FILE):
        folder.mkdir(parents=True, exist_ok=True)
        (lock := FileLock(folder / LOCK)).acquire()
    try:
        old = read(folder)
        if (new := change(old)) != old:
            files.write(folder / FILE, _text(new).encode(), durable=True)
    finally:
        lock.release()
    return new


def require_same_sweep(folder: Path, stored: Manifest, asked: Manifest, other_release: bool = False) -> None:
    """Refuse a request that means something else by what is stored."""

    def require_same(what: str, old: Json, value: Json, remedy: str) -> None:
        if other_release:  # its classes may have had other fields
            old, value = common_fields(old, value), common_fields(value, old)
        if old != value:
            raise ValueError(f"{folder} holds a sweep with another {what}: {difference(old, value)}. {remedy}")

    for key in SHARED:
        require_same(key, stored[key], asked[key], "Use another folder.")
    for kind in "agent", "problem":
        held = stored[f"{kind}s"]
        remedy = "Use another name or folder."
        axes = {entry["name"]: sorted(entry["setting"]) for entry in held.values()}
        for label, entry in asked[f"{kind}s"].items():
            name, parameters = entry["name"], sorted(entry["setting"])
            require_same(f"grid for {name!r}", axes.get(name, parameters), parameters, remedy)
            old = held.get(label, entry)
            require_same(f"{kind} called {label!r}", old["specification"], entry["specification"], remedy)


def joined(folder: Path, stored: Manifest | None, asked: Manifest, software: dict[str, str]) -> Manifest:
    """What the folder holds with the request added, but for its run sets. A different specification is refused."""
    new = copy.deepcopy(stored or {"format": FORMAT, "software": [software], **asked, "series": []})
    if software["jaxpsrl"] not in releases(new):
        raise ValueError(f"Release {releases(new)[0]} has just begun a sweep in {folder}. Run this one again.")
    require_same_sweep(folder, new, asked)
    for kind in "agents", "problems":
        new[kind] |= {label: entry for label, entry in asked[kind].items() if label not in new[kind]}
    for key in "runs", "episodes":
        new[key] = max(new[key], asked[key])
    new["record"] = sorted({*new["record"], *asked["record"]})
    if software not in new["software"]:
        new["software"].append(software)
    return new


def finished(stored: Manifest, asked: Manifest, served: list[RunSet]) -> Manifest:
    """The manifest once all of a request is there. Only then do the run sets that served it become current."""
    before = stored.get("finished", asked)
    record = merged_record(before["record"], asked["record"])
    dropped = {*before["record"], *asked["record"]}.difference(record)
    current = current_run_sets(stored)
    promoted = {own["folder"] for own in served} - {run_set["folder"] for run_set in current.values()}
    run_sets = sorted(stored["series"], key=lambda run_set: run_set["folder"] in promoted)
    return stored | {
        "record": sorted({*stored["record"], *record} - dropped),
        "series": run_sets,
        "finished": {"runs": max(before["runs"], asked["runs"]), "record": record},
    }


def merged_record(first: list[int], second: list[int]) -> list[int]:
    shorter, longer = sorted([first, second], key=max)
    # A default record's last episode is off the grid. Without it, an extended sweep looks like one made in one go.
    is_default = shorter == default_record(shorter[-1]).tolist() and shorter[-1] > EVERY_EPISODE_UNTIL
    return sorted({*longer, *(shorter[:-1] if is_default else shorter)})


def releases(manifest: Manifest) -> list[str]:
    return list(dict.fromkeys(software["jaxpsrl"] for software in manifest["software"]))


def cells(manifest: Manifest) -> list[Cell]:
    return list(itertools.product(manifest["agents"], manifest["problems"]))


def new_run_set(
    cell: Cell, width: int, runs: int, episodes: int, trace: str, traced_with: dict[str, str | bool]
) -> RunSet:
    folder = "_".join([*map(files.slug, cell), digest([*cell, width, runs, episodes, trace])[:12]])
    return RunSet(
        agent=cell[0],
        problem=cell[1],
        folder=folder,
        width=width,
        runs=runs,
        episodes=episodes,
        trace=trace,
        traced_with=traced_with,
    )


def members(entry: RunSet | dict[str, Any]) -> int:
    """The MDPs that each run is played on, for a run set or a problem."""
    return entry.get("members", 1)


def chunk_spans(run_set: RunSet, runs: int) -> Iterable[range]:
    """The chunks that hold so many runs. A batch's count through run 0 of every member, then run 1, and so on."""
    return spans(runs * members(run_set), run_set["width"])


def cell_of(run_set: RunSet) -> Cell:
    return run_set["agent"], run_set["problem"]


def run_sets_by_cell(manifest: Manifest) -> dict[Cell, list[RunSet]]:
    """For each agent and problem that has any, its run sets. The last is the current one."""
    found: dict[Cell, list[RunSet]] = {}
    for run_set in manifest["series"]:
        found.setdefault(cell_of(run_set), []).append(run_set)
    return found


def current_run_sets(manifest: Manifest) -> dict[Cell, RunSet]:
    return {cell_of(run_set): run_set for run_set in manifest["series"]}


def _text(manifest: Manifest) -> str:
    """Indented, but with each list of numbers on one line."""
    return re.sub(r"\[\n[\d,\s]+\]", lambda m: json.dumps(json.loads(m[0])), json.dumps(manifest, indent=1)) + "\n"
