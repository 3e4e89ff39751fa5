"""Workers that die. test_interruptions.py kills one in the middle of a sweep."""

import functools
import os
import signal
import subprocess
import sys
import time

import pytest
from distributed import Client, LocalCluster

from jaxpsrl.sweeps import checkpoints, cluster, tasks
from jaxpsrl.sweeps.tasks import Shared, Task, Tasks, WorkersDied

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals"),
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"),
]


@pytest.fixture
def start(tmp_path, monkeypatch):
    """A client and its workers, which nothing restarts. With no failure allowed, one death does the work of four."""
    monkeypatch.setattr(tasks, "CALM_SECONDS", 0.2)
    monkeypatch.setattr(tasks, "RECOUNT_SECONDS", 0.2)
    scheduler = {"dashboard_address": "127.0.0.1:0", "allowed_failures": 0}
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    workers = []
    with LocalCluster(n_workers=0, **local) as own, Client(own) as client:

        def start(count):
            command = [sys.executable, "-m", "distributed.cli.dask_worker", own.scheduler_address, "--host=127.0.0.1"]
            command += ["--no-nanny", "--no-dashboard", "--nthreads=1", f"--local-directory={tmp_path}"]
            workers.extend(subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(count))
            client.wait_for_workers(count)
            return client, workers

        yield start
        for worker in workers:
            worker.kill()
            worker.wait()


def test_tasks_and_their_shared_argument_outlive_most_workers(start, tmp_path):
    client, workers = start(4)
    gate, pending = tmp_path / "gate", Tasks(client)

    def after_the_gate(value):
        while not gate.exists():
            time.sleep(0.01)
        return value

    for number in range(8):
        shared = Shared(functools.partial(after_the_gate, number))
        pending.submit(Task(abs, shared))
    while not all(client.processing().values()):
        time.sleep(0.01)
    for worker in workers[1:]:
        worker.kill()
        worker.wait()
    gate.touch()
    finished = [pending.next_finished() for _ in range(8)]
    assert sorted(value for _, value in finished) == list(range(8))
    assert any(task.failures for task, _ in finished)


@pytest.mark.parametrize(("count", "message"), [(tasks.ATTEMPTS, "keep dying"), (1, "none has come back")])
def test_a_task_that_kills_every_worker_ends_in_an_error(start, monkeypatch, count, message):
    monkeypatch.setattr(tasks, "DESERTED_SECONDS", 1.0)
    pending = Tasks(start(count)[0])
    pending.submit(Task(lambda: os.kill(os.getpid(), signal.SIGKILL)))
    with pytest.raises(WorkersDied, match=f"{message}.*running the sweep again"):
        pending.next_finished()


def test_a_worker_with_another_release_is_refused(start, monkeypatch):
    monkeypatch.setattr(checkpoints, "release", lambda: "99")
    with pytest.raises(ValueError, match="Install 99 there"):
        cluster.Machine(start(1)[0]).software()
