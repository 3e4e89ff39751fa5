"""Running chunks on all cores, in segments short enough to report progress and to stop."""

import functools
import math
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

from jaxpsrl.mdp import Sizes
from jaxpsrl.planning.dynamics import UNROLLED_STATES
from jaxpsrl.simulation import loop

SEGMENT_SECONDS = 0.1
SEGMENT_EPISODES = 256
PROGRESS_DELAY = 2.0
FEW_RUNS, NARROW = 16, 8

CPU_OPTIONS = {
    # The first pass would drop the barriers of `settle`. The second, like Eigen's threads, would split each kernel over
    # the cores: that is slower than a chunk for each core, and would let the number of cores affect the rounding.
    "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner,dot-library-rewriter,small-while-loop-hoisting",
    "xla_cpu_multi_thread_eigen": False,
}


def floats_per_run(sizes: Sizes) -> int:
    """The size of a run's two largest arrays: a transition table, and a policy."""
    return math.prod(sizes.moves) + sizes.horizon * sizes.states


def chunk_width(sizes: Sizes, runs: int) -> int:
    """Runs in one compiled chunk. XLA may round differently at another width, so only a few runs change it."""
    floats = floats_per_run(sizes)
    if jax.default_backend() != "cpu":
        width = min(2**14, _power_of_two(2**26 / floats))
    elif (
        sizes.states > UNROLLED_STATES
        or floats > 2**21
        or (sizes.states >= 40 and sizes.states**2 * sizes.actions > 2**14)
    ):
        width = 1  # eight tables overflow the cache, and one fills the vector unit
    else:
        width = min(1024 if floats <= 8 else 128, max(NARROW, _power_of_two(2**17 / floats)))
    return min(width, NARROW) if runs <= FEW_RUNS else width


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
        # The last chunk is padded with runs that nobody asked for.
        member, run = np.divmod(np.arange(offset, offset + width) % (members * runs), runs)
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


def _power_of_two(limit: float) -> int:
    return 2 ** max(0, int(math.log2(limit)))
