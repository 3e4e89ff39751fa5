"""Running chunks on all cores or devices, in segments short enough to report progress and to stop."""

import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from jaxpsrl import _machine
from jaxpsrl._compiler import backend, widths
from jaxpsrl.simulation import chunks
from jaxpsrl.simulation.job import Job
from jaxpsrl.simulation.loop import Run
from jaxpsrl.simulation.results import Results, run_and_member

SEGMENT_SECONDS = 0.1
SEGMENT_EPISODES, SEGMENT_RECORDS = 256, 2**16
DEVICE_EPISODES = 32
PROGRESS_DELAY = 2.0

Tick = Callable[[int], bool]
"""Told of the episodes just played, over all runs, it answers whether to go on."""
Work = Callable[[Any, Tick], object]
"""What a thread does with one chunk, given its device."""


class Player:
    """Plays the chunks of one job. For a batch, `run_and_member` says what a span counts.

    `shapes` are those of a chunk and of what it records. A chunk has `width` runs, of which `lanes` play side by side.
    """

    def __init__(self, job: Job, width: int, member_runs: int | None) -> None:
        self.job, self.width, self.member_runs, self.pace = job, width, member_runs, 1
        self.placed: dict[Any, Job] = {}
        self.on_cpu, self.lanes = backend.device_bytes() is None, widths.lanes(chunks.load(job), width)
        room = max(SEGMENT_EPISODES, min(SEGMENT_RECORDS // width, widths.KERNEL_RECORDS // self.lanes))
        room = room if self.on_cpu else DEVICE_EPISODES
        self.room = max(1, room // job.sizes.horizon) if "trajectories" in job.keep else room
        world, chunk = chunks.start.jitted().eval_shape(job, *self._numbers(range(1)))
        advance, settings = self._advance(0, self.room, 1)
        self.shapes = advance.jitted().eval_shape(job, world, chunk, *settings)

    def play(
        self, span: range, results: Results, device: Any, tick: Tick, done: int = 0, saved: Run | None = None
    ) -> tuple[int, Run]:
        """Play to the last episode of `results`, or until `tick` says no. Returns the `done` and `saved` to go on."""
        if (job := self.placed.get(device)) is None:
            job = self.placed[device] = jax.device_put(self.job, device)
        world, chunk = chunks.start(job, *self._numbers(span))
        chunk, last, going = jax.device_put(saved, device) if saved else chunk, int(results.record[-1]), True
        while done < last and going:
            if job.stop and np.asarray(chunk.learning_time)[: len(span)].all():
                count = last - done
            else:
                count, began = self._segment(last - done), time.perf_counter()
                advance, settings = self._advance(done, count, len(span))
                chunk, recorded = advance(job, world, chunk, *settings)
                results.require_allowed(span, chunk)
                results.add_segment(span, range(done, done + count), recorded)
                if count == self.pace or not self.on_cpu:
                    self.pace = int(min(self.room, 1 + count * SEGMENT_SECONDS / (time.perf_counter() - began)))
            done, going = done + count, tick(count * len(span))
        results.add_final(span, chunk)
        return done, chunk

    def even_spans(self, runs: int) -> Iterable[range]:
        """Chunks that give every worker about the same number of groups."""
        groups, workers = -(-runs // self.lanes), worker_count()
        count = min(groups, workers * -(-runs // (self.width * workers)))
        edges = (min(runs, groups * i // count * self.lanes) for i in range(count + 1))
        return itertools.starmap(range, itertools.pairwise(edges))

    def _segment(self, left: int) -> int:
        """The episodes to play next. A device compiles a program for each number, so it gets only two."""
        if self.on_cpu:
            return min(self.pace, left)
        return self.room if min(self.pace, left) >= self.room else 1

    def _advance(self, done: int, count: int, runs: int) -> tuple[Any, tuple[Any, ...]]:
        """The program that plays a segment, and its last arguments."""
        if not self.on_cpu:
            return chunks.advance_by, (np.int32(done), count, count)
        groups = -(-runs // self.lanes)
        return chunks.advance_in_groups, (np.int32(done), np.int32(count), np.int32(groups), self.room, self.lanes)

    def _numbers(self, span: range) -> tuple[np.ndarray, np.ndarray]:
        # The last chunk is padded with repeats, which are dropped.
        run, member = run_and_member(span.start + np.arange(self.width) % len(span), self.job.members, self.member_runs)
        return run.astype(np.uint32), member.astype(np.int32)


def spans(runs: int, width: int) -> Iterable[range]:
    """The runs of each chunk."""
    return (range(first, min(first + width, runs)) for first in range(0, runs, width))


def worker_count() -> int:
    """Chunks played at once: one for each core, or a few for each device."""
    if backend.device_bytes() is not None:
        return widths.DEVICE_THREADS * jax.local_device_count()
    return max(jax.local_device_count(), _machine.cores())


def run_all(works: Iterable[Work], bar: tqdm) -> None:
    """Share the chunks among threads, and the threads among devices. An error or Ctrl-C stops them all."""
    waiting, taking, counting, stop = iter(works), threading.Lock(), threading.Lock(), threading.Event()

    def tick(episodes: int) -> bool:
        with counting:
            bar.update(episodes)
        return not stop.is_set()

    def work(device: Any) -> None:
        while not stop.is_set():
            with taking:
                chunk = next(waiting, None)
            if chunk is None:
                return
            chunk(device, tick)

    devices, count = jax.local_devices(), worker_count()
    with ThreadPoolExecutor(count) as pool:
        try:
            workers = [pool.submit(work, devices[i % len(devices)]) for i in range(count)]
            # Waiting in slices lets Ctrl-C through on every platform.
            while (status := wait(workers, 0.2, FIRST_EXCEPTION)).not_done:
                for worker in status.done:
                    worker.result()
        finally:
            stop.set()
    for worker in workers:
        worker.result()


def progress_bar(episodes: int, progress: bool | None) -> tqdm:
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        total=episodes,
        unit=" episodes",
        unit_scale=True,
        leave=False,
        delay=0 if progress else PROGRESS_DELAY,
        disable=not (watched if progress is None else progress),
    )
