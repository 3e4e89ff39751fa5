"""What a sweep costs beyond `simulate`, how Dask scales, peak memory, and how often intervals cover. Linux only.

python experiments/benchmarks/sweeps.py [overhead] [short] [dask] [memory] [startup] [coverage]

The timed job is PSRL on the chain of size 10. Each time but Dask's is a whole fresh process, from start to exit.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import xarray as xr

import jaxpsrl as jp

CALL = "import jaxpsrl as jp; agent, chain = jp.agents.PSRL(), jp.envs.chain(10); size = dict(runs={}, episodes={}); "
FLAGS = "--agent=PSRL", "--problem=chain:size=10", "--out=out", "--runs={0}", "--episodes={1}"
WAYS = {
    "simulate": ["-c", CALL + "jp.simulate(agent, chain, **size)"],
    "sweep": ["-c", CALL + "jp.sweep(dict(a=agent), dict(p=chain), out='out', **size)"],
    "Study.run": ["-c", CALL + "jp.sweeps.Study(dict(a=agent), dict(p=chain), **size).run('out')"],
    "command": ["-m", "jaxpsrl", "run", *FLAGS],
}


def measure(way, runs, episodes, cache=None):
    """Seconds and peak MiB. Unless a cache is given, the process compiles."""
    command = [sys.executable, *(word.format(runs, episodes) for word in WAYS[way])]
    with tempfile.TemporaryDirectory() as folder:
        began, environment = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": cache or folder}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{way} failed")
        return time.perf_counter() - began, usage.ru_maxrss / 1024


def overhead(runs=8192, episodes=10_000, ways=("simulate", "sweep", "command")):
    print(f"{runs:,} runs of {episodes:,} episodes")
    seconds = {}
    for way in ways:
        seconds[way] = measure(way, runs, episodes)[0]
        print(f"  {way:10}{seconds[way]:6.1f} s{seconds[way] / seconds['simulate']:6.2f} times simulate", flush=True)


def short():
    overhead(500_000, 10, ("simulate", "sweep"))


def dask(runs=3072, episodes=6000):
    from distributed import Client, LocalCluster

    def timed(client, episodes):
        began = time.perf_counter()
        jp.sweep({"a": jp.agents.PSRL()}, {"p": jp.envs.chain(10)}, runs=runs, episodes=episodes, client=client)
        return time.perf_counter() - began

    def pin(core):
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), [core])

    print(f"{runs:,} runs of {episodes:,} episodes on Dask workers of one core each, after compiling")
    seconds, local = {}, {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    for count in 1, 2:
        with LocalCluster(n_workers=count, **local) as cluster, Client(cluster) as client:
            for worker, core in zip(client.nthreads(), sorted(os.sched_getaffinity(0)), strict=False):
                client.run(pin, core, workers=[worker])
            timed(client, 1)
            seconds[count] = timed(client, episodes)
        print(f"  {count}{seconds[count]:6.1f} s{seconds[1] / seconds[count]:6.2f} times one worker", flush=True)


def memory(runs=4096, episodes=1000):
    print(f"Peak MiB for {runs:,} and {10 * runs:,} runs of {episodes:,} episodes")
    for way in "Study.run", "command":
        print(f"  {way:10}" + "".join(f"{measure(way, n, episodes)[1]:6.0f}" for n in (runs, 10 * runs)), flush=True)


def startup():
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (measure("command", 128, 100, cache)[0] for _ in range(4))
    print(f"The command, 128 runs of 100 episodes: {first:.1f} s, then", ", ".join(f"{s:.1f}" for s in later))


def coverage(population=50_000, trials=10_000, sizes=(10, 30, 100, 300, 1000)):
    print(f"Per cent of {trials:,} samples whose 95% interval covers the mean of {population:,} runs, for {sizes} runs")
    greedy, arms, rng = jp.agents.Greedy(), jp.priors.beta_bernoulli(3), np.random.default_rng(0)
    for name, agent, problem, episodes in [
        ("greedy, arms 0.8 and 0.4", greedy, jp.envs.bernoulli_bandit([0.8, 0.4]), 40),
        ("greedy, arms 0.9, 0.8, 0.7", greedy, jp.envs.bernoulli_bandit([0.9, 0.8, 0.7]), 1000),
        ("greedy, 3 uniform arms", greedy, arms, 1000),
        ("greedy, chain 3", greedy, jp.envs.chain(3), 1000),
        ("Thompson, 3 uniform arms", jp.agents.PSRL(), arms, 1000),
    ]:
        regret = jp.simulate(agent, problem, episodes=episodes, runs=population, record=[episodes]).regret.values[:, 0]
        found = (jp.mean_interval(xr.DataArray(rng.choice(regret, (trials, n)), dims=("trial", "run"))) for n in sizes)
        covered = (((x.low <= regret.mean()) & (regret.mean() <= x.high)).mean().item() for x in found)
        print(f"  {name:28}" + "".join(f"{100 * share:6.1f}" for share in covered), flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (overhead, short, dask, memory, startup, coverage)}
    for name in sys.argv[1:] or parts:
        parts[name]()
