"""The files of a run set: for each chunk, its results from the first episode, and its checkpoint.

docs/format.md has the layout.
"""

import io
import logging
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxpsrl.sweeps import checkpoints, files
from jaxpsrl.sweeps.manifest import RunSet

NAME = re.compile(r"runs(\d+)-(\d+)_episode(\d+)_([0-9a-f]{8})\.npz")


class FileName(NamedTuple):
    """The runs from `first` to before `stop`, after `done` episodes."""

    first: int
    stop: int
    done: int
    checksum: int

    def __str__(self) -> str:
        return f"runs{self.first}-{self.stop}_episode{self.done}_{self.checksum:08x}"


@dataclass(frozen=True)
class Snapshot:
    """The contents of a chunk's files."""

    name: FileName
    results: bytes
    checkpoint: bytes = b""

    @classmethod
    def of(cls, span: range, done: int, arrays: dict[str, np.ndarray], checkpoint: bytes) -> Snapshot:
        np.savez(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        results = buffer.getvalue()
        return cls(FileName(span.start, span.stop, done, zlib.crc32(results)), results, checkpoint)

    def arrays(self) -> np.lib.npyio.NpzFile:
        return np.load(io.BytesIO(self.results))

    def holds(self, episodes: np.ndarray) -> np.ndarray:
        return np.isin(episodes, self.arrays()["episode"])

    def covers(self, runs: range, episodes: np.ndarray) -> bool:
        return self.name.stop >= runs.stop and bool(self.holds(episodes).all())


class Store:
    """The snapshots of one run set."""

    def __init__(self, folder: Path, run_set: RunSet, release: str | None = None) -> None:
        # A release that knows no batches then finds nothing, where it would have taken their members for runs.
        own = Path(run_set["folder"], "batch" if "members" in run_set else "")
        self.results = folder / "results" / own
        self.checkpoints = folder / "checkpoints" / (release or checkpoints.release()) / own
        self.names = self._list()

    def read(self, first: int) -> list[Snapshot]:
        """The sound snapshots of the chunk that begins with this run, without their checkpoints."""
        try:
            snapshots = [
                Snapshot(name, (self.results / f"{name}.npz").read_bytes()) for name in self.names.get(first, [])
            ]
        except FileNotFoundError:  # a running sweep has put a longer one in its place
            before, self.names = self.names, self._list()
            if self.names == before:
                raise
            return self.read(first)
        for snapshot in (damaged := [p for p in snapshots if zlib.crc32(p.results) != p.name.checksum]):
            logging.getLogger("jaxpsrl").warning(
                "%s.npz is damaged, and is ignored.", self.results / str(snapshot.name)
            )
        return [snapshot for snapshot in snapshots if snapshot not in damaged]

    def every_name(self) -> list[FileName]:
        return [name for names in self.names.values() for name in names]

    def holds(self, runs: range, episodes: np.ndarray) -> bool:
        """Whether one sound snapshot has all of these runs of a chunk, at all of these episodes."""
        return any(snapshot.covers(runs, episodes) for snapshot in self.read(runs.start))

    def has_checkpoint(self, name: FileName) -> bool:
        return self._paths(name)[1].exists()

    def resume(self, name: FileName) -> Snapshot | None:
        """A snapshot with its checkpoint, if both are still there."""
        try:
            results, checkpoint = (path.read_bytes() for path in self._paths(name))
        except FileNotFoundError:
            return None
        return Snapshot(name, results, checkpoint) if zlib.crc32(results) == name.checksum else None

    def write(self, snapshot: Snapshot, continued: FileName | None) -> None:
        """Store a snapshot, in the place of the one that it continued."""
        # The checkpoint goes first, so that finished results can always be extended.
        results, checkpoint = self._paths(snapshot.name)
        files.write(checkpoint, snapshot.checkpoint, durable=continued is not None)
        files.write(results, snapshot.results, durable=continued is not None)
        for path in self._paths(continued) if continued else ():
            path.unlink(missing_ok=True)

    def _paths(self, name: FileName) -> tuple[Path, Path]:
        return self.results / f"{name}.npz", self.checkpoints / f"{name}.state"

    def _list(self) -> dict[int, list[FileName]]:
        names = defaultdict(list)
        for path in sorted(self.results.iterdir()) if self.results.exists() else ():
            if match := NAME.fullmatch(path.name):
                names[int(match[1])].append(FileName(int(match[1]), int(match[2]), int(match[3]), int(match[4], 16)))
        return names
