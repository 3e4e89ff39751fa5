"""Running chunks on all cores, in segments short enough to report progress and to stop."""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable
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


def worker_count() -> int:
    if jax.default_backend() != "cpu":
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_all(job: loop.Job, members: int, runs: int, width: int, record: np.ndarray, progress: bool | None) -> Results:
    """Play every run of every member up to the last recorded episode."""
    start, advance = _programs(jax.default_backend())
    total, last = members * runs, int(record[-1])
    room = max(1, SEGMENT_EPISODES // job.problem.horizon) if "trajectories" in job.keep else SEGMENT_EPISODES
    offsets, lock, stop = iter(range(0, total, width)), threading.Lock(), threading.Event()

    def begin(offset: int) -> Any:
        # The last chunk is padded with repeats, which are dropped.
        member, run = np.divmod(np.arange(offset, offset + width) % total, runs)
        return start(job, run.astype(np.uint32), member.astype(np.int32))

    def work(bar: tqdm) -> None:
        pace = 1
        while not stop.is_set():
            with lock:
                offset = next(offsets, None)
            if offset is None:
                return
            (world, chunk), done, span = begin(offset), 0, range(offset, min(offset + width, total))
            while done < last and not stop.is_set():
                count, began = min(pace, last - done), time.perf_counter()
                chunk, recorded = advance(job.agent, world, chunk, np.int32(done), np.int32(count), room)
                results.add_segment(span, range(done, done + count), recorded, chunk)
                if count == pace:
                    pace = int(min(room, 1 + count * SEGMENT_SECONDS / (time.perf_counter() - began)))
                done += count
                with lock:
                    bar.update(count * len(span))
            results.add_final(span, chunk)

    # Playing no episodes compiles the programs once, and not in every worker, and shows the shapes of what they record.
    results = Results(job.agent, members, runs, record, *advance(job.agent, *begin(0), np.int32(0), np.int32(0), room))
    with _progress_bar(total * last, progress) as bar, ThreadPoolExecutor(worker_count()) as pool:
        try:
            workers = [pool.submit(work, bar) for _ in range(min(worker_count(), -(-total // width)))]
            # Waiting in slices lets Ctrl-C through on every platform.
            while (status := wait(workers, 0.2, FIRST_EXCEPTION)).not_done:
                for worker in status.done:
                    worker.result()
        finally:
            stop.set()
    for worker in workers:
        worker.result()
    return results


@functools.cache
def _programs(backend: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    jit = functools.partial(jax.jit, compiler_options=CPU_OPTIONS if backend == "cpu" else None)
    return jit(loop.start), jit(loop.advance, static_argnames="room")


def _progress_bar(episodes: int, progress: bool | None) -> tqdm:
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        total=episodes,
        unit=" episodes",
        unit_scale=True,
        leave=False,
        delay=0 if progress else PROGRESS_DELAY,
        disable=not (watched if progress is None else progress),
    )
