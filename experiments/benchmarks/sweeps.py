"""How Dask scales, a sweep's peak memory, and how often intervals cover. Linux only.

python experiments/benchmarks/sweeps.py [dask] [memory] [coverage]

The job is PSRL on the chain of size 10.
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
    "Study.run": ["-c", CALL + "jp.sweeps.Study(dict(a=agent), dict(p=chain), **size).run('out')"],
    "command": ["-m", "jaxpsrl", "run", *FLAGS],
}


def peak(way, runs, episodes):
    """MiB of a fresh process, which compiles."""
    command = [sys.executable, *(word.format(runs, episodes) for word in WAYS[way])]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"XDG_CACHE_HOME": folder}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{way} failed")
        return usage.ru_maxrss / 1024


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
        print(f"  {way:10}" + "".join(f"{peak(way, n, episodes):6.0f}" for n in (runs, 10 * runs)), flush=True)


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
    parts = {part.__name__: part for part in (dask, memory, coverage)}
    for name in sys.argv[1:] or parts:
        parts[name]()
