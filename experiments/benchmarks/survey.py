"""Time every feature through every interface, on small and large problems. Linux only.

    python experiments/benchmarks/survey.py [PART ...] [--via simulate|sweep|command] [--only PATTERN]

The parts are sizes, agents, bandits, functions, interfaces and scaling. Each line is a fresh process on all
cores: its first call, which compiles; its warm rate; and its peak memory, JAX's own included.
"""

import argparse
import json
import multiprocessing
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace

import jax
import numpy as np

import jaxpsrl as jp

SECONDS = 1.0


@dataclass(frozen=True)
class Kind:
    """An agent or a problem, in a form that the command line takes too."""

    name: str
    options: dict

    def build(self):
        home = next(module for module in (jp.agents, jp.envs, jp.priors) if hasattr(module, self.name))
        return getattr(home, self.name)(**self.options)

    def flag(self):
        options = ",".join(f"{key}={json.dumps(value)}" for key, value in self.options.items())
        return f"{self.name}:{options}" if options else self.name


def kind(name, **options):
    return Kind(name, options)


def garnet(states, actions, horizon, branching=None):
    return kind("garnet", states=states, actions=actions, horizon=horizon, branching=branching or states)


def chain(size):
    return kind("chain", size=size)


def arms(count):
    return kind("beta_bernoulli", arms=count)


PSRL = kind("PSRL")


@dataclass(frozen=True)
class Job:
    """Without `episodes`, the first call plays one, and the warm one as many as take about a second."""

    problem: Kind
    runs: int
    episodes: int | None = None
    agent: Kind = PSRL
    via: str = "simulate"
    last_only: bool = False
    cores: int | None = None

    def measure(self):
        if self.cores:
            for thread in os.listdir("/proc/self/task"):
                os.sched_setaffinity(int(thread), sorted(os.sched_getaffinity(0))[: self.cores])
        with tempfile.TemporaryDirectory() as cache:
            first, episodes = self._play(self.episodes or 1, cache), self.episodes or 1
            seconds = fixed = self._play(episodes, cache)
            while self.episodes is None and seconds < fixed + SECONDS / 2:
                episodes = int(episodes * min(100, max(2, SECONDS / max(seconds - fixed, 1e-3))))
                seconds = self._play(episodes, cache)
        return first, episodes * self.runs / seconds

    def _play(self, episodes, cache):
        agent, problem = self.agent.build(), self.problem.build()
        size = {"runs": self.runs, "episodes": episodes} | ({"record": [episodes]} if self.last_only else {})
        with tempfile.TemporaryDirectory() as out:
            began = time.perf_counter()
            if self.via == "simulate":
                jp.simulate(agent, problem, progress=False, **size)
            elif self.via == "sweep":
                jp.sweep({"a": agent}, {"p": problem}, out=out, progress=False, **size)
            else:
                with open(file := f"{cache}/job.toml", "w") as toml:
                    toml.writelines(f"{key} = {value}\n" for key, value in size.items())
                flags = "--agent", self.agent.flag(), "--problem", self.problem.flag(), "--out", out
                environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
                command = [sys.executable, "-m", "jaxpsrl", "run", file, *flags]
                subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
            return time.perf_counter() - began


@dataclass(frozen=True)
class Call:
    """A function of the API. Its rate counts `units` a call."""

    function: str
    problem: Kind
    units: int = 1

    def measure(self):
        problem, times = self.problem.build(), []
        call = getattr(self, f"_{self.function}")(problem)
        while len(times) < 2 or sum(times[1:]) < SECONDS:
            began = time.perf_counter()
            jax.block_until_ready(call())
            times.append(time.perf_counter() - began)
        return times[0], self.units / np.median(times[1:])

    def _solve(self, mdp):
        return lambda: jp.solve(mdp)

    def _gradient(self, prior):
        agent, key = jp.agents.PSRL(prior), jax.random.key(0)
        return lambda: jp.regret_gradient(key, agent, prior, episodes=50, runs=self.units // 50).gradient

    def _exact(self, prior):
        return lambda: jp.bayes_optimal(prior, episodes=self.units).value


def bayes(states, actions, horizon):
    return kind("dirichlet_normal", states=states, actions=actions, horizon=horizon)


ON_MDPS = [
    *map(kind, ["PSRL", "GaussianPSRL", "OptimisticPSRL", "RLSVI", "UCRL2", "UCFH", "KLUCRL", "UCBVI", "BayesUCBVI"]),
    *map(kind, ["OptimisticQLearning", "BEB", "BOLT", "KLearning", "SoftQLearning"]),
    kind("Greedy", epsilon=0.1),
]
ON_BANDITS = [PSRL, kind("Greedy", epsilon=0.1), *map(kind, ["UCB1", "KLUCB", "BayesUCB", "IDS", "Gittins"])]
BASE = Job(chain(10), 1024, 1000, last_only=True)
PARTS = {
    "sizes": {
        "2x2x1": Job(garnet(2, 2, 1), 8192),
        "2x1000x2": Job(garnet(2, 1000, 2), 128),
        "5x2x200": Job(garnet(5, 2, 200), 512),
        "20x5x10": Job(garnet(20, 5, 10), 256),
        "20x5x10, sparse": Job(garnet(20, 5, 10, 2), 256),
        "100x4x50": Job(garnet(100, 4, 50), 8),
        "100x4x50, sparse": Job(garnet(100, 4, 50, 3), 8),
        "500x6x200": Job(garnet(500, 6, 200), 2, 100),
        "500x6x200, sparse": Job(garnet(500, 6, 200, 1), 2, 100),
        "chain 5, 1 run of 10^7": Job(chain(5), 1, 10**7),
        "chain 5, 10^6 runs of 10": Job(chain(5), 10**6, 10),
    },
    "agents": {
        f"{agent.name}, {name}": Job(problem, runs, agent=agent)
        for agent in ON_MDPS
        for name, problem, runs in [("chain 10", chain(10), 512), ("50x4x20", garnet(50, 4, 20), 32)]
    }
    | {
        f"BAMCP, chain 10, {runs} runs": Job(chain(10), runs, episodes, kind("BAMCP", simulations=100))
        for runs, episodes in [(1, 200), (256, 10)]
    },
    "bandits": {
        f"{agent.name}, {count} arms": Job(arms(count), runs, 500 if agent.name == "Gittins" else None, agent)
        for agent in ON_BANDITS
        for count, runs in [(3, 2048), (100, 256)]
    }
    | {"BayesOptimal, 2 arms": Job(arms(2), 2**16, 40, kind("BayesOptimal"))},
    "functions": {
        "solve, chain 10": Call("solve", chain(10)),
        "solve, 500x6x200": Call("solve", garnet(500, 6, 200)),
        "gradient, 5x3x5": Call("gradient", bayes(5, 3, 5), 50 * 8192),
        "gradient, 20x5x10": Call("gradient", bayes(20, 5, 10), 50 * 512),
        "bayes_optimal, 2 arms, 100 rounds": Call("exact", arms(2), 100),
        "bayes_optimal, 3 arms, 40 rounds": Call("exact", arms(3), 40),
    },
    "interfaces": {
        f"{runs} runs of {episodes}, {via}": Job(chain(10), runs, episodes, via=via)
        for runs, episodes in [(128, 100), (4096, 5000), (100_000, 10)]
        for via in ("simulate", "sweep", "command")
    },
    "scaling": {
        "1024 runs of 1000, one core": replace(BASE, cores=1),
        "1024 runs of 1000, two cores": replace(BASE, cores=2),
        "ten times the runs": replace(BASE, runs=10 * BASE.runs, cores=2),
        "ten times the episodes": replace(BASE, episodes=10 * BASE.episodes, cores=2),
    },
}


def measured(case):
    first, rate = case.measure()
    who = resource.RUSAGE_CHILDREN if getattr(case, "via", "") == "command" else resource.RUSAGE_SELF
    return first, rate, resource.getrusage(who).ru_maxrss / 1024


def survey(part, via, only):
    print(f"\n{part:40}{'first, s':>10}{'a second':>14}{'peak MiB':>10}")
    for name, case in PARTS[part].items():
        if re.search(only, name):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                job = replace(case, via=via) if via and isinstance(case, Job) else case
                first, rate, peak = process.submit(measured, job).result()
            print(f"{name:40}{first:10.1f}{rate:14,.0f}{peak:10,.0f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--via", choices=["simulate", "sweep", "command"], help="the interface for every simulation")
    parser.add_argument("--only", default="", metavar="PATTERN", help="just the lines whose name matches")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"choose parts from {', '.join(PARTS)}, not {min(unknown)}")
    for part in arguments.parts or PARTS:
        survey(part, arguments.via, arguments.only)
