"""Running chunks on all cores or devices, in segments short enough to report progress and to stop."""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from jaxpsrl.simulation import loop
from jaxpsrl.simulation.results import Results

SEGMENT_SECONDS = 0.1
SEGMENT_EPISODES = 256
PROGRESS_DELAY = 2.0

DISABLED_CPU_PASSES = (
    "cse_barrier_expander",  # drops the barriers of `settle`
    "small-while-loop-hoisting",  # cannot compile those barriers
    "dot-library-rewriter",  # hands reductions to a library that is many times slower at our shapes
    "cpu-parallel-task-assigner",  # splits each kernel over the cores, which already have a chunk each
)
# Threads inside a matrix product could also make its rounding depend on the number of cores.
CPU_OPTIONS = {"xla_disable_hlo_passes": ",".join(DISABLED_CPU_PASSES), "xla_cpu_multi_thread_eigen": False}


Tick = Callable[[int], bool]
"""Told of the episodes just played, over all runs, it answers whether to go on."""
Work = Callable[[Any, Tick], object]
"""What a thread does with one chunk, given its device."""


class Player:
    """Plays the chunks of one job. For a batch, a span counts through the `member_runs` of each member in turn.

    Making one traces the loop, which refuses an agent that does not suit the problem and shows the `shapes` of a chunk
    and of what it records.
    """

    def __init__(self, job: loop.Job, width: int, member_runs: int | None) -> None:
        self.job, self.width, self.member_runs, self.pace = job, width, member_runs, 1
        self.placed: dict[Any, loop.Job] = {}
        self.room = max(1, SEGMENT_EPISODES // job.problem.horizon) if "trajectories" in job.keep else SEGMENT_EPISODES
        start, advance = _programs(jax.default_backend())
        world, chunk = start.eval_shape(job, *self._numbers(range(1)))
        self.shapes = advance.eval_shape(job.agent, world, chunk, np.int32(0), np.int32(0), self.room)

    def play(
        self, span: range, results: Results, device: Any, tick: Tick, done: int = 0, saved: loop.Runs | None = None
    ) -> tuple[int, loop.Runs]:
        """Play to the last episode of `results`, or until `tick` says no. Returns the `done` and `saved` to go on."""
        start, advance = _programs(jax.default_backend())
        if (job := self.placed.get(device)) is None:
            job = self.placed[device] = jax.device_put(self.job, device)
        world, chunk = start(job, *self._numbers(span))
        chunk, last, going = jax.device_put(saved, device) if saved else chunk, int(results.record[-1]), True
        while done < last and going:
            if chunk.stopped(len(span)):
                count = last - done
            else:
                count, began = min(self.pace, last - done), time.perf_counter()
                chunk, recorded = advance(job.agent, world, chunk, np.int32(done), np.int32(count), self.room)
                results.add_segment(span, range(done, done + count), recorded, chunk)
                if count == self.pace:
                    self.pace = int(min(self.room, 1 + count * SEGMENT_SECONDS / (time.perf_counter() - began)))
            done, going = done + count, tick(count * len(span))
        results.add_final(span, chunk)
        return done, chunk

    def _numbers(self, span: range) -> tuple[np.ndarray, np.ndarray]:
        # The last chunk is padded with repeats, which are dropped.
        member, run = np.divmod(span.start + np.arange(self.width) % len(span), self.member_runs or span.stop)
        return run.astype(np.uint32), member.astype(np.int32)


def spans(runs: int, width: int) -> Iterable[range]:
    """The runs of each chunk."""
    return (range(first, min(first + width, runs)) for first in range(0, runs, width))


def worker_count() -> int:
    """Chunks played at once: one for each device, or for each core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(jax.local_device_count(), cores if jax.default_backend() == "cpu" else 1)


def run_all(chunks: Iterable[Work], bar: tqdm) -> None:
    """Share the chunks among threads, and the threads among devices. An error or Ctrl-C stops them all."""
    waiting, taking, counting, stop = iter(chunks), threading.Lock(), threading.Lock(), threading.Event()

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

    devices = jax.local_devices()
    with ThreadPoolExecutor(worker_count()) as pool:
        try:
            workers = [pool.submit(work, devices[i % len(devices)]) for i in range(worker_count())]
            # Waiting in slices lets Ctrl-C through on every platform.
            while (status := wait(workers, 0.2, FIRST_EXCEPTION)).not_done:
                for worker in status.done:
                    worker.result()
        finally:
            stop.set()
    for worker in workers:
        worker.result()


@functools.cache
def compiled(function: Callable[..., Any], backend: str, *static: str) -> Any:
    """`jax.jit`, with the options that the episode loop needs on this backend."""
    return jax.jit(function, static_argnames=static, compiler_options=CPU_OPTIONS if backend == "cpu" else None)


def _programs(backend: str) -> tuple[Any, Any]:
    return compiled(loop.start, backend), compiled(loop.advance, backend, "room")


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
