"""The manifest: what a folder holds, and whether a request may join it. docs/format.md lists its fields."""

import copy
import json
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from jaxpsrl.simulation.simulate import EVERY_EPISODE_UNTIL, default_record
from jaxpsrl.sweeps import files
from jaxpsrl.sweeps.specification import difference, digest

FORMAT = 1
FILE = "manifest.json"
LOCK = f"{files.TEMPORARY}lock"
SHARED = ("seed", "keep", "threshold", "stop")

Manifest = dict[str, Any]


def read(folder: Path) -> Manifest | None:
    """The folder's manifest, or None if there is no folder or nothing in it. Anything else is refused."""
    if not folder.exists():
        return None
    if not folder.is_dir():
        raise ValueError(f"{folder} is a file, but a sweep needs a folder.")
    names = sorted(name for name in os.listdir(folder) if not name.startswith(files.TEMPORARY))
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
    if len(new["software"]) > 1:
        message = "%s has been run with more than one kind of software or device, so it may not repeat bit for bit: %s"
        logging.getLogger("jaxpsrl").warning(message, folder, difference(*new["software"][-2:]))
    return new


def joined(folder: Path, stored: Manifest | None, asked: Manifest, software: dict[str, str]) -> Manifest:
    """What the folder holds with the request added, but for its series. A different specification is refused."""
    new = copy.deepcopy(stored) if stored else {"format": FORMAT, "software": [], **copy.deepcopy(asked), "series": []}

    def require_same(what: str, old: Any, value: Any, remedy: str) -> None:
        if old != value:
            raise ValueError(f"{folder} holds a sweep with another {what}: {difference(old, value)}. {remedy}")

    for key in SHARED:
        require_same(key, new[key], asked[key], "Use another folder.")
    for kind in "agent", "problem":
        held, remedy = new[f"{kind}s"], "Use another name or folder."
        axes = {entry["name"]: sorted(entry["setting"]) for entry in held.values()}
        for label, entry in asked[f"{kind}s"].items():
            name, parameters = entry["name"], sorted(entry["setting"])
            require_same(f"grid for {name!r}", axes.get(name, parameters), parameters, remedy)
            old = held.setdefault(label, entry)
            require_same(f"{kind} called {label!r}", old["specification"], entry["specification"], remedy)
    new["runs"], new["episodes"] = max(new["runs"], asked["runs"]), max(new["episodes"], asked["episodes"])
    shorter, longer = sorted([new["record"], asked["record"]], key=max)
    # A default record's last episode is off the grid. Without it, an extended sweep looks like one made in one go.
    is_default = shorter == default_record(shorter[-1]).tolist() and shorter[-1] > EVERY_EPISODE_UNTIL
    new["record"] = sorted({*longer, *(shorter[:-1] if is_default else shorter)})
    if software not in new["software"]:
        new["software"].append(software)
    return new


def new_series(agent: str, problem: str, width: int, runs: int, episodes: int) -> dict[str, Any]:
    """A series is an agent's runs on a problem, all played by one program."""
    folder = "_".join([files.slug(agent), files.slug(problem), digest([agent, problem, width, runs, episodes])[:12]])
    return {"agent": agent, "problem": problem, "folder": folder, "width": width, "runs": runs, "episodes": episodes}


def latest_series(manifest: Manifest) -> dict[tuple[str, str], dict[str, Any]]:
    """For each agent and problem, the series that was last asked for."""
    return {(series["agent"], series["problem"]): series for series in manifest["series"]}


def _text(manifest: Manifest) -> str:
    """Indented, but with each list of numbers on one line."""
    return re.sub(r"\[\n[\d,\s]+\]", lambda m: json.dumps(json.loads(m[0])), json.dumps(manifest, indent=1)) + "\n"
