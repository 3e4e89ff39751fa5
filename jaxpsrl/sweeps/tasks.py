"""Dask tasks that outlive their workers, and an error for those that kill them."""

import contextlib
import queue
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

lazy from distributed import Client, Future, KilledWorker

RECOUNT_SECONDS = 5.0
ATTEMPTS = 3  # Dask gives a task up when four workers have died with it, though it may only have been waiting there
CALM_SECONDS = 1.0
DESERTED_SECONDS = 120.0


class WorkersDied(RuntimeError):
    """The cluster cannot keep a worker alive for long enough."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause} See the workers' logs; if they ran out of memory, give each more, or fewer threads. "
            "What is finished is stored, and running the sweep again resumes it."
        )


class Shared:
    """An argument of many tasks. It is a task itself, not scattered data, so that it can be made again."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.make = make
        self.future: Future | None = None


@dataclass(eq=False)
class Task:
    function: Callable[..., Any]
    argument: Shared | None = None
    priority: int = 0
    failures: int = 0


class Tasks:
    """The tasks that a client has in hand.

    When many workers die at once, the scheduler hands their tasks to others that are dead too, and then blames the
    tasks. Its limit is the cluster's own setting, and `retries=` does not cover deaths, so they are submitted again.
    """

    def __init__(self, client: Client) -> None:
        self.client = client
        self.running: dict[Future, Task] = {}
        self.done: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self.blamed: list[Task] = []
        self.workers: dict[str, int] = client.nthreads()
        self.counted = self.last_loss = time.monotonic()

    @property
    def threads(self) -> int:
        return sum(self.workers.values())

    def submit(self, task: Task) -> None:
        if (shared := task.argument) and (shared.future is None or shared.future.status == "error"):
            shared.future = self.client.submit(shared.make, pure=False)
        arguments = [shared.future] if shared else []
        # One that was blamed goes first, so that it is not caught waiting again.
        future = self.client.submit(task.function, *arguments, pure=False, priority=task.priority + 2 * task.failures)
        self.running[future] = task
        future.add_done_callback(self.done.put)

    def next_finished(self) -> tuple[Task, Any]:
        """Wait for a task and its result."""
        while True:
            self._watch_workers()
            with contextlib.suppress(queue.Empty):
                future = self.done.get(timeout=CALM_SECONDS)
                task = self.running.pop(future)
                try:
                    return task, future.result()
                except KilledWorker as error:
                    task.failures += 1
                    if task.failures == ATTEMPTS:
                        raise WorkersDied("Dask's workers keep dying while they have the same task.") from error
                    self.blamed.append(task)
                    self.last_loss = time.monotonic()

    def release(self) -> None:
        for future in self.running:
            future.release()

    def _watch_workers(self) -> None:
        """Count them now and then, and submit the blamed tasks again once no more are dying."""
        if time.monotonic() < self.counted + (CALM_SECONDS if self.blamed else RECOUNT_SECONDS):
            return
        before = self.workers
        self.workers = self.client.nthreads()
        self.counted = time.monotonic()
        if before.keys() - self.workers.keys():
            self.last_loss = self.counted
        calm = self.counted - self.last_loss
        while self.blamed and calm >= CALM_SECONDS:
            self.submit(self.blamed.pop())
        # A cluster that has lost no task may only be waiting in a batch system's queue.
        has_lost = any(task.failures for task in self.running.values())
        if has_lost and not self.workers and calm >= DESERTED_SECONDS:
            raise WorkersDied(f"All of Dask's workers died, and none has come back in {DESERTED_SECONDS:g} seconds.")
