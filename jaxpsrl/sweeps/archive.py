"""What one release has stored in a folder, and how far it has got."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxpsrl.simulation.runner import spans
from jaxpsrl.sweeps import manifest as manifests
from jaxpsrl.sweeps import specification
from jaxpsrl.sweeps.manifest import Cell, Manifest
from jaxpsrl.sweeps.pieces import Name, Shelf


@dataclass(frozen=True)
class Archive:
    """A manifest, and the folder that it lies in."""

    folder: Path
    manifest: Manifest

    def narrowed(self, **fields: Any) -> "Archive":
        """With other `agents`, `problems`, `runs` or `record`."""
        return Archive(self.folder, self.manifest | fields)

    @functools.cached_property
    def releases(self) -> list[str]:
        """The releases whose draws it may hold. Only those up to 0.2.0 ever added to another's."""
        listed = manifests.releases(self.manifest)
        # The manifest also lists a release that played nothing. A checkpoint tells which one played its piece.
        for release in listed if len(listed) > 1 else ():
            shelves = (Shelf(self.folder, series["folder"], release) for series in self.manifest["series"])
            if all(shelf.has_checkpoint(name) for shelf in shelves for name in shelf.every_name()):
                return [release]
        return listed

    @property
    def release(self) -> str:
        return "+".join(self.releases)

    @functools.cached_property
    def pieces(self) -> dict[Cell, list[Name]]:
        """Those of each cell's current series."""
        current = manifests.latest_series(self.manifest)
        return {cell: Shelf(self.folder, series["folder"]).every_name() for cell, series in current.items()}

    def extent(self) -> tuple[int, int]:
        """The most runs and the most episodes that any cell has."""
        names = [name for names in self.pieces.values() for name in names]
        return max((name.stop for name in names), default=0), max((name.done for name in names), default=0)

    def holds(self, asked: Manifest, served: dict[Cell, dict[str, Any]]) -> bool:
        """Whether these series have all that is asked, so that there is nothing to play."""
        stored = self.manifest
        for kind in "agents", "problems":
            for label, entry in asked[kind].items():
                if label not in stored[kind] or not specification.same(stored[kind][label], entry):
                    return False
        wanted = np.array(asked["record"])
        for cell in manifests.cells(asked):
            if cell not in served:
                return False
            shelf = Shelf(self.folder, served[cell]["folder"])
            if not all(shelf.holds(span, wanted) for span in spans(asked["runs"], served[cell]["width"])):
                return False
        return True

    def covers(self, other: "Archive") -> bool:
        """Whether it has played every run of the other's, at least as far."""
        for cell, names in other.pieces.items():
            for done in {name.done for name in names}:
                runs = max(name.stop for name in names if name.done == done)
                if _runs_reaching(self.pieces.get(cell, []), done) < runs:
                    return False
        return True

    def last_finished(self) -> int:
        """The recorded episode at which to compare the cells: where the longest finished request ends."""
        if "finished" in self.manifest:
            return self.manifest["finished"]["record"][-1]
        # With no word of one, it is the last, unless no run has got so far: then the last that all have reached.
        record = self.manifest["record"]
        if self.extent()[1] >= record[-1]:
            return record[-1]
        reached: list[int] = []
        for names in self.pieces.values():
            reached += {name.first: name.done for name in sorted(names, key=lambda name: name.done)}.values()
        slowest = min(reached, default=0)
        return max((episode for episode in record if episode <= slowest), default=record[-1])


def _runs_reaching(names: list[Name], episode: int) -> int:
    """How many runs, from the first and with no gap, have been played to this episode."""
    runs = 0
    for name in sorted(names):
        if name.first <= runs and name.done >= episode:
            runs = max(runs, name.stop)
    return runs
