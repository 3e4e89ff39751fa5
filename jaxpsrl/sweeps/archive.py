"""What one release has stored in a folder, and how far it has got."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxpsrl.sweeps import manifest as manifests
from jaxpsrl.sweeps import specification
from jaxpsrl.sweeps.manifest import Cell, Manifest, RunSet
from jaxpsrl.sweeps.snapshots import FileName, Store


@dataclass(frozen=True)
class Archive:
    """A manifest, and the folder that it lies in."""

    folder: Path
    manifest: Manifest

    def narrowed(self, **fields: object) -> Archive:
        """With other `agents`, `problems`, `runs` or `record`."""
        return Archive(self.folder, self.manifest | fields)

    @functools.cached_property
    def releases(self) -> list[str]:
        """The releases whose draws it may hold. Only those up to 0.2.0 ever added to another's."""
        listed = manifests.releases(self.manifest)
        # The manifest also lists a release that played nothing. A checkpoint tells which one played its snapshot.
        for release in listed if len(listed) > 1 else ():
            stores = (Store(self.folder, run_set, release) for run_set in self.manifest["series"])
            if all(store.has_checkpoint(name) for store in stores for name in store.every_name()):
                return [release]
        return listed

    @property
    def release(self) -> str:
        return "+".join(self.releases)

    @functools.cached_property
    def snapshots(self) -> dict[Cell, list[FileName]]:
        """Those of each cell's current run set."""
        current = manifests.current_run_sets(self.manifest)
        return {cell: Store(self.folder, run_set).every_name() for cell, run_set in current.items()}

    def extent(self) -> tuple[int, int]:
        """The most runs and the most episodes that any cell has."""
        runs = episodes = 0
        for cell, run_set in manifests.current_run_sets(self.manifest).items():
            for name in self.snapshots[cell]:
                runs, episodes = max(runs, -(-name.stop // manifests.members(run_set))), max(episodes, name.done)
        return runs, episodes

    def holds(self, asked: Manifest, served: dict[Cell, RunSet]) -> bool:
        """Whether these run sets have all that is asked, so that there is nothing to play."""
        stored = self.manifest
        for kind in "agents", "problems":
            for label, entry in asked[kind].items():
                if label not in stored[kind] or not specification.same(stored[kind][label], entry):
                    return False
        wanted = np.array(asked["record"])
        for cell in manifests.cells(asked):
            if cell not in served:
                return False
            store = Store(self.folder, served[cell])
            if not all(store.holds(span, wanted) for span in manifests.chunk_spans(served[cell], asked["runs"])):
                return False
        return True

    def covers(self, other: Archive) -> bool:
        """Whether it has played every run of the other's, at least as far."""
        for cell, names in other.snapshots.items():
            for done in {name.done for name in names}:
                runs = max(name.stop for name in names if name.done == done)
                if _runs_reaching(self.snapshots.get(cell, []), done) < runs:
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
        for names in self.snapshots.values():
            reached += {name.first: name.done for name in sorted(names, key=lambda name: name.done)}.values()
        slowest = min(reached, default=0)
        return max((episode for episode in record if episode <= slowest), default=record[-1])


def _runs_reaching(names: list[FileName], episode: int) -> int:
    """How many runs, from the first and with no gap, have been played to this episode."""
    runs = 0
    for name in sorted(names):
        if name.first <= runs and name.done >= episode:
            runs = max(runs, name.stop)
    return runs
