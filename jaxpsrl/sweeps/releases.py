"""Keeping the results of releases apart: another release draws other numbers, and its agents may be other algorithms.

The release that began a folder has the top of it. Each other one has a whole sweep of its own under `releases/`.
"""

import logging
import re
from pathlib import Path

from jaxpsrl.sweeps import checkpoints
from jaxpsrl.sweeps import manifest as manifests
from jaxpsrl.sweeps.archive import Archive

OTHERS = "releases"


def archives(folder: Path) -> list[Archive]:
    """The one that began the folder, and then the others by their release."""
    others = [file.parent for file in folder.glob(f"{OTHERS}/*/{manifests.FILE}")]
    others.sort(key=lambda path: [int(number) for number in re.findall(r"\d+", path.name)])
    return [Archive(path, manifest) for path in [folder, *others] if (manifest := manifests.read(path))]


def standing(found: list[Archive]) -> Archive:
    """The results that stand for the folder. Another release's replace them all at once, when it has caught up."""
    chosen, *others = found
    for other in others:
        if "finished" in other.manifest and other.covers(chosen):
            chosen = other
    return chosen


def opened(folder: Path, release: str | None) -> Archive:
    """The results of this release, or by default those that stand for the folder."""
    if not (found := archives(folder)):
        raise FileNotFoundError(f"There is no sweep in {folder}.")
    by_release = {archive.release: archive for archive in found}
    if release is not None and release not in by_release:
        raise ValueError(f"{folder} has no results of release {release!r}. It has those of {', '.join(by_release)}.")
    chosen = standing(found) if release is None else by_release[release]
    log = logging.getLogger("jaxpsrl")
    if release is None and (others := [name for name in by_release if name != chosen.release]):
        message = "These are the results of release %s. %s also has those of %s: name the release to read them."
        log.warning(message, chosen.release, folder, ", ".join(others))
    if len(chosen.releases) > 1:
        message = "Releases %s both added to %s, so it may hold runs of each. Run its sweep again to get those of one."
        log.warning(message, " and ".join(chosen.releases), folder)
    return chosen


def own_folder(folder: Path, found: list[Archive]) -> Path:
    """Where this release stores what it plays."""
    release = checkpoints.release()
    return folder if not found or found[0].releases == [release] else folder / OTHERS / release
