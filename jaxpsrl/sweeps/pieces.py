"""The files of a series: one for the results of each chunk, and one for its checkpoint. docs/format.md has the layout.

A file holds its runs from their first episode.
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

NAME = re.compile(r"runs(\d+)-(\d+)_episode(\d+)_([0-9a-f]{8})\.npz")


class Name(NamedTuple):
    """The runs from `first` to before `stop`, after `done` episodes."""

    first: int
    stop: int
    done: int
    checksum: int

    def __str__(self) -> str:
        return f"runs{self.first}-{self.stop}_episode{self.done}_{self.checksum:08x}"


@dataclass(frozen=True)
class Piece:
    """The contents of a chunk's files."""

    name: Name
    results: bytes
    checkpoint: bytes = b""

    @classmethod
    def of(cls, span: range, done: int, arrays: dict[str, np.ndarray], checkpoint: bytes) -> "Piece":
        np.savez(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        results = buffer.getvalue()
        return cls(Name(span.start, span.stop, done, zlib.crc32(results)), results, checkpoint)

    def arrays(self) -> np.lib.npyio.NpzFile:
        return np.load(io.BytesIO(self.results))

    def holds(self, episodes: np.ndarray) -> np.ndarray:
        return np.isin(episodes, self.arrays()["episode"])

    def covers(self, runs: range, episodes: np.ndarray) -> bool:
        return self.name.stop >= runs.stop and bool(self.holds(episodes).all())


class Shelf:
    """The pieces of one series."""

    def __init__(self, folder: Path, series: str, release: str | None = None) -> None:
        self.results = folder / "results" / series
        self.checkpoints = folder / "checkpoints" / (release or checkpoints.release()) / series
        self.names = self._list()

    def read(self, first: int) -> list[Piece]:
        """The sound pieces of the chunk that begins with this run, without their checkpoints."""
        try:
            pieces = [Piece(name, (self.results / f"{name}.npz").read_bytes()) for name in self.names.get(first, [])]
        except FileNotFoundError:  # a running sweep has put a longer one in its place
            before, self.names = self.names, self._list()
            if self.names == before:
                raise
            return self.read(first)
        for piece in (damaged := [p for p in pieces if zlib.crc32(p.results) != p.name.checksum]):
            logging.getLogger("jaxpsrl").warning("%s.npz is damaged, and is ignored.", self.results / str(piece.name))
        return [piece for piece in pieces if piece not in damaged]

    def every_name(self) -> list[Name]:
        return [name for names in self.names.values() for name in names]

    def holds(self, runs: range, episodes: np.ndarray) -> bool:
        """Whether one sound piece has all of these runs of a chunk, at all of these episodes."""
        return any(piece.covers(runs, episodes) for piece in self.read(runs.start))

    def has_checkpoint(self, name: Name) -> bool:
        return self._paths(name)[1].exists()

    def resume(self, name: Name) -> Piece | None:
        """A piece with its checkpoint, if both are still there."""
        try:
            results, checkpoint = (path.read_bytes() for path in self._paths(name))
        except FileNotFoundError:
            return None
        return Piece(name, results, checkpoint) if zlib.crc32(results) == name.checksum else None

    def write(self, piece: Piece, continued: Name | None) -> None:
        """Store a piece, in the place of the one that it continued."""
        # The checkpoint goes first, so that finished results can always be extended.
        for path, content in zip(self._paths(piece.name)[::-1], (piece.checkpoint, piece.results), strict=True):
            files.write(path, content, durable=continued is not None)
        for path in self._paths(continued) if continued else ():
            path.unlink(missing_ok=True)

    def _paths(self, name: Name) -> tuple[Path, Path]:
        return self.results / f"{name}.npz", self.checkpoints / f"{name}.state"

    def _list(self) -> dict[int, list[Name]]:
        names = defaultdict(list)
        for path in sorted(self.results.iterdir()) if self.results.exists() else ():
            if match := NAME.fullmatch(path.name):
                names[int(match[1])].append(Name(int(match[1]), int(match[2]), int(match[3]), int(match[4], 16)))
        return names
