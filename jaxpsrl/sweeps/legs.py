"""Playing a chunk in legs, each from one checkpoint to the next."""

import time
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jaxpsrl.simulation.results import Results
from jaxpsrl.simulation.runner import Player, Tick
from jaxpsrl.sweeps import checkpoints
from jaxpsrl.sweeps.pieces import Name, Piece, Shelf


@dataclass(frozen=True)
class Leg:
    """Up to `seconds` of a chunk's play, after the piece `before`. It touches no file, so any machine can play it."""

    span: range
    record: np.ndarray
    before: Piece | None
    seconds: float

    def play(self, player: Player, device: Any = None, tick: Tick = lambda _: True) -> tuple[Piece, Name | None]:
        """The new piece, and the name of the one that it continues. Without a usable checkpoint it starts afresh."""
        deadline = time.monotonic() + self.seconds
        continued, saved, record, earlier = None, None, self.record, {}
        if self.before and (saved := checkpoints.unpack(self.before.checkpoint, player.shapes[0])):
            continued, earlier = self.before.name, dict(self.before.arrays())
            record = np.append(earlier["episode"], record[record > continued.done])
        results = Results(player.job, player.shapes, self.span, self.span.stop, record)
        for name in earlier.keys() & results.series.keys():
            results.series[name][: len(earlier[name])] = earlier[name]

        def in_time(episodes: int) -> bool:
            return tick(episodes) and time.monotonic() < deadline

        done, chunk = player.play(self.span, results, device, in_time, continued.done if continued else 0, saved)
        reached = np.searchsorted(record, done, side="right")
        arrays = {name: results.series[name][:reached].astype("<f4") for name in sorted(results.series)}
        arrays |= {"episode": record[:reached].astype("<i8")} | results.final
        return Piece.of(self.span, done, arrays, checkpoints.pack(chunk)), continued


@dataclass(frozen=True)
class Chunk:
    """A chunk that its shelf does not yet hold in full. `stored` is the furthest piece that it can go on from."""

    shelf: Shelf
    span: range
    record: np.ndarray
    stored: Name | None
    seconds: float

    @classmethod
    def missing(cls, shelf: Shelf, span: range, wanted: np.ndarray, record: np.ndarray, seconds: float) -> Self | None:
        """None if the shelf has the `wanted` episodes. If they must be played, all of `record` are stored."""
        usable = []
        for piece in shelf.read(span.start):
            if piece.covers(span, wanted):
                return None
            if piece.covers(span, wanted[wanted <= piece.name.done]) and shelf.has_checkpoint(piece.name):
                usable.append(piece.name)
        stored = max(usable, key=lambda name: (name.done, name.stop), default=None)
        # A checkpoint may hold more runs than are wanted, and they go on together.
        return cls(shelf, range(span.start, stored.stop) if stored else span, record, stored, seconds)

    @property
    def episodes_left(self) -> int:
        return len(self.span) * int(self.record[-1] - (self.stored.done if self.stored else 0))

    def first_leg(self) -> Leg:
        return Leg(self.span, self.record, self.stored and self.shelf.resume(self.stored), self.seconds)

    def store(self, piece: Piece, continued: Name | None) -> Leg | None:
        """Store what a leg returned. Returns the next leg, if there is one."""
        self.shelf.write(piece, continued)
        return Leg(self.span, self.record, piece, self.seconds) if piece.name.done < self.record[-1] else None

    def play(self, player: Player, device: Any, tick: Tick) -> None:
        leg: Leg | None = self.first_leg()
        while leg and tick(0):
            leg = self.store(*leg.play(player, device, tick))
