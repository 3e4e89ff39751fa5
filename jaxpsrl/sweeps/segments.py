"""Playing a chunk in segments, each from one checkpoint to the next."""

import time
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jaxpsrl.simulation.results import Results
from jaxpsrl.simulation.runner import Player, Tick
from jaxpsrl.sweeps import checkpoints
from jaxpsrl.sweeps.snapshots import FileName, Snapshot, Store

type Device = Any  # a jax.Device, or None for the default; JAX gives it no static type


@dataclass(frozen=True)
class Segment:
    """Up to `seconds` of a chunk's play, from the snapshot `before`. It needs no file, so any machine can play it."""

    span: range
    record: np.ndarray
    before: Snapshot | None
    seconds: float

    def play(
        self, player: Player, device: Device = None, tick: Tick = lambda _: True
    ) -> tuple[Snapshot, FileName | None]:
        """The new snapshot, and the name of the one that it continues. With no usable checkpoint it starts afresh."""
        deadline = time.monotonic() + self.seconds
        continued = saved = None
        record = self.record
        earlier = {}
        if self.before and (saved := checkpoints.unpack(self.before.checkpoint, player.shapes[0])):
            continued = self.before.name
            earlier = dict(self.before.arrays())
            record = np.append(earlier["episode"], record[record > continued.done])
        results = Results(player.job, player.shapes, self.span, None, record)
        for name in earlier.keys() & results.series.keys():
            results.series[name][: len(earlier[name])] = earlier[name]

        def in_time(episodes: int) -> bool:
            return tick(episodes) and time.monotonic() < deadline

        done, chunk = player.play(self.span, results, device, in_time, continued.done if continued else 0, saved)
        reached = np.searchsorted(record, done, side="right")
        arrays = {name: results.series[name][:reached].astype("<f4") for name in sorted(results.series)}
        arrays |= {"episode": record[:reached].astype("<i8")} | results.final
        return Snapshot.of(self.span, done, arrays, checkpoints.pack(chunk)), continued


@dataclass(frozen=True)
class Chunk:
    """A chunk that its store does not yet hold in full. `stored` is the furthest snapshot that it can go on from."""

    store: Store
    span: range
    record: np.ndarray
    stored: FileName | None
    seconds: float

    @classmethod
    def missing(cls, store: Store, span: range, wanted: np.ndarray, record: np.ndarray, seconds: float) -> Self | None:
        """None if the store has the `wanted` episodes. If they must be played, all of `record` are stored."""
        usable = []
        for snapshot in store.read(span.start):
            if snapshot.covers(span, wanted):
                return None
            if snapshot.covers(span, wanted[wanted <= snapshot.name.done]) and store.has_checkpoint(snapshot.name):
                usable.append(snapshot.name)
        stored = max(usable, key=lambda name: (name.done, name.stop), default=None)
        # A checkpoint may hold more runs than are wanted, and they go on together.
        return cls(store, range(span.start, stored.stop) if stored else span, record, stored, seconds)

    @property
    def episodes_left(self) -> int:
        return len(self.span) * int(self.record[-1] - (self.stored.done if self.stored else 0))

    def first_segment(self) -> Segment:
        return Segment(self.span, self.record, self.stored and self.store.resume(self.stored), self.seconds)

    def save(self, snapshot: Snapshot, continued: FileName | None) -> Segment | None:
        """Store what a segment returned. Returns the next segment, if there is one."""
        self.store.write(snapshot, continued)
        return Segment(self.span, self.record, snapshot, self.seconds) if snapshot.name.done < self.record[-1] else None

    def play(self, player: Player, device: Device, tick: Tick) -> None:
        segment: Segment | None = self.first_segment()
        while segment and tick(0):
            segment = self.save(*segment.play(player, device, tick))
