"""Real processes, killed, split and doubled, give the numbers of an uninterrupted run."""

import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import xarray as xr

import jaxpsrl as jp

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")

AGENTS, PROBLEMS = {"PSRL": jp.agents.PSRL()}, {"chain": jp.envs.chain(3)}
SIZE = {"episodes": 4000, "runs": 1100, "record": [1, 100, 1000, 2500, 4000]}
TOML = "".join(f"{key} = {value}\n" for key, value in SIZE.items()) + "[agents.PSRL]\n[problems.chain]\nsize = 3"


@pytest.fixture(scope="module")
def expected():
    return jp.simulate(AGENTS["PSRL"], PROBLEMS["chain"], **SIZE).expand_dims(agent=["PSRL"], problem=["chain"])


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return {"JAX_COMPILATION_CACHE_DIR": str(tmp_path_factory.mktemp("compiled"))}


@pytest.fixture
def start(tmp_path, cache):
    """Start the command on the folder `out`."""
    (tmp_path / "sweep.toml").write_text(TOML)
    processes = []

    def start(*flags, entry=("-m", "jaxpsrl"), **environment):
        command = [sys.executable, *entry, "run", "sweep.toml", "--out=out", *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=os.environ | cache | environment, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def finish(process):
    printed, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return printed, errors


def await_snapshots(folder, count, running):
    """Wait until so many new files of results have been seen."""
    before, seen = set(folder.glob("results/*/*.npz")), set()
    while len(seen - before) < count and running():
        seen.update(folder.glob("results/*/*.npz"))
        time.sleep(0.003)


def test_killed_at_random_moments(tmp_path, start, expected):
    rng, folder, known = random.Random(0), tmp_path / "out", []
    for kill in signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL:
        process = start("--checkpoint-seconds=0")
        await_snapshots(folder, rng.randint(2, 7), lambda process=process: process.poll() is None)
        time.sleep(rng.uniform(0, 0.02))
        process.send_signal(kill)
        process.wait()
        partial = jp.load(folder)
        xr.testing.assert_equal(partial, expected.where(partial.notnull()))
        known.append(int(partial.regret.count()))
    assert known == sorted(known)
    assert 0 < known[0] < expected.regret.size
    xr.testing.assert_identical(jp.sweep(AGENTS, PROBLEMS, out=folder, **SIZE), expected)


def test_shards_run_separately_and_a_repeated_job_does_not_compile(tmp_path, start, expected):
    finish(start("--shard=1/2"))
    assert 0 < jp.load(tmp_path / "out").regret.count() < expected.regret.size
    log = finish(start("--shard=2/2", JAX_LOG_COMPILES="1"))[1]
    assert log.count("cache hit") == log.count("Compiling") > 0
    xr.testing.assert_identical(jp.load(tmp_path / "out"), expected)


def test_two_processes_on_one_folder_can_be_watched(tmp_path, start, expected):
    processes = [start("--checkpoint-seconds=0") for _ in range(2)]
    await_snapshots(tmp_path / "out", 1, lambda: processes[0].poll() is None)
    for _ in range(10):
        partial = jp.load(tmp_path / "out")
        xr.testing.assert_equal(partial, expected.where(partial.notnull()))
    first, second = map(finish, processes)
    assert first == second == (first[0], "")
    assert f" {expected.regret[..., -1].mean():.4g} " in first[0]
    xr.testing.assert_identical(jp.load(tmp_path / "out"), expected)


def test_a_disk_that_fills_and_then_an_extension_in_runs_and_episodes(tmp_path, start, expected):
    jp.sweep(AGENTS, PROBLEMS, out=tmp_path / "out", episodes=1000, runs=600, record=SIZE["record"][:3])
    limit = "import resource, jaxpsrl.cli; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)); jaxpsrl.cli.main()"
    full = start(entry=("-c", limit))
    message = full.communicate()[1].splitlines()[-1]
    assert full.returncode == 1
    assert message.startswith("Error:")
    assert "run the sweep again" in message
    assert jp.load(tmp_path / "out").regret.count() == 600 * 3
    finish(start())
    xr.testing.assert_identical(jp.load(tmp_path / "out"), expected)


def test_several_devices_share_the_chunks(tmp_path, start, expected):
    spy = """
import jaxpsrl.cli, jaxpsrl.sweeps.checkpoints as checkpoints
pack = checkpoints.pack
checkpoints.pack = lambda chunk: print("device", chunk.totals["regret"].value.device.id, end=";") or pack(chunk)
jaxpsrl.cli.main()
"""
    printed = finish(start(entry=("-c", spy), JAX_NUM_CPU_DEVICES="2"))[0]
    assert "device 0" in printed
    assert "device 1" in printed
    xr.testing.assert_identical(jp.load(tmp_path / "out"), expected)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_dask_worker_is_killed(tmp_path, cache, expected):
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    local |= {"local_directory": tmp_path, "env": cache}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        workers, folder = client.run(os.getpid), tmp_path / "out"
        with ThreadPoolExecutor() as pool:
            result = pool.submit(jp.sweep, AGENTS, PROBLEMS, out=folder, client=client, checkpoint_seconds=0, **SIZE)
            await_snapshots(folder, 4, result.running)
            busiest = max(client.processing().items(), key=lambda item: len(item[1]))[0]
            os.kill(workers[busiest], signal.SIGKILL)
            assert result.running()
            xr.testing.assert_identical(result.result(), expected)
