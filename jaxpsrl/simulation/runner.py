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


def run_all(
    job: loop.Job, members: int, runs: int, width: int, record: np.ndarray, progress: bool | None
) -> np.ndarray:
    """Cumulative regret and reward at the recorded episodes, (2, episode, member, run)."""
    start, advance = _programs(jax.default_backend())
    total, last = members * runs, int(record[-1])
    results = np.empty((2, len(record), total))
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
            (world, state), done, used = begin(offset), 0, min(width, total - offset)
            while done < last and not stop.is_set():
                count, began = min(pace, last - done), time.perf_counter()
                state, totals = advance(job.agent, world, state, np.int32(done), np.int32(count))
                totals = np.asarray(totals)[:count, :, :used]
                if count == pace:
                    pace = int(min(SEGMENT_EPISODES, 1 + count * SEGMENT_SECONDS / (time.perf_counter() - began)))
                _require_finite(totals, done, offset, runs)
                low, high = np.searchsorted(record, (done + 1, done + count + 1))
                kept = totals if high - low == count else totals[record[low:high] - done - 1]
                results[:, low:high, offset : offset + used] = kept.swapaxes(0, 1)
                done += count
                with lock:
                    bar.update(count * used)

    # Compile here, once, and not in every worker.
    advance(job.agent, *begin(0), np.int32(0), np.int32(0))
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
    return results.reshape(2, len(record), members, runs)


@functools.cache
def _programs(backend: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    options = CPU_OPTIONS if backend == "cpu" else None
    advance = functools.partial(loop.advance, room=SEGMENT_EPISODES)
    return jax.jit(loop.start, compiler_options=options), jax.jit(advance, compiler_options=options)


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


def _require_finite(totals: np.ndarray, done: int, offset: int, runs: int) -> None:
    if not np.isfinite(totals[-1]).all():
        episode, _, lane = np.argwhere(~np.isfinite(totals))[0]
        raise ValueError(
            f"The agent's policy is invalid in episode {done + episode + 1} of run {(offset + lane) % runs}. "
            "It must hold actions from 0 to A - 1, or probabilities that sum to 1."
        )
