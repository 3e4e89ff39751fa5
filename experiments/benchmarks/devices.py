"""Check an accelerator's results against the CPU's, for every agent and for the gradient.

    python experiments/benchmarks/devices.py [PATTERN]

Both play the same seed, each in a process of its own. Rounding can turn a run onto another path, so the means are
compared in standard errors. The exit status is 1 if any differ by more than four.
"""

import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
from survey import ON_BANDITS, ON_MDPS, PSRL, arms, bayes, chain, garnet, kind

import jaxpsrl as jp

RUNS, EPISODES = 512, 40
CASES = {
    **{f"{agent.name}, chain 6": (agent, chain(6)) for agent in [*ON_MDPS, kind("BAMCP", simulations=20)]},
    **{f"{agent.name}, 4 arms": (agent, arms(4)) for agent in ON_BANDITS},
    **{f"{name}, 70x3x10": (kind(name), garnet(70, 3, 10)) for name in ("PSRL", "UCRL2")},
    "BayesOptimal, 2 arms": (kind("BayesOptimal"), arms(2)),
    "PSRL, prior 20x5x10": (PSRL, bayes(20, 5, 10)),
}


def use(platform):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax.config.update("jax_platforms", platform)


def regrets(name):
    agent, problem = (part.build() for part in CASES[name])
    return jp.simulate(agent, problem, episodes=EPISODES, runs=RUNS).regret.values[:, -1]


def slope():
    """Of BayesRegret by ε, with its standard error."""
    agent, prior = jp.agents.Greedy(epsilon=0.1), bayes(5, 3, 5).build()
    result = jp.regret_gradient(jax.random.key(0), agent, prior, episodes=EPISODES, runs=8 * RUNS)
    return float(result.gradient["epsilon"]), float(result.stderr["epsilon"])


def agrees(name, on_cpu, on_device, error, note=""):
    apart = abs(on_cpu - on_device) / max(error, 1e-5 * abs(on_cpu))
    verdict = "" if apart <= 4 else "  DISAGREE"
    print(f"{name:32}{on_cpu:10.3f}{on_device:10.3f}{apart:8.2f}  {note}{verdict}", flush=True)
    return apart <= 4


if __name__ == "__main__":
    names = [name for name in CASES if re.search(sys.argv[1] if sys.argv[1:] else "", name)]
    workers, spawn = max(1, os.cpu_count() // 2), multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(workers, spawn, use, ("cpu",)) as cpu,
        ProcessPoolExecutor(workers, spawn, use, (None,)) as device,
    ):
        slopes = cpu.submit(slope), device.submit(slope)
        print(f"{'mean regret':32}{'CPU':>10}{'device':>10}{'errors':>8}")
        verdicts = []
        for name, a, b in zip(names, cpu.map(regrets, names), device.map(regrets, names), strict=True):
            error, same = np.sqrt((a.var() + b.var()) / RUNS), np.isclose(a, b, rtol=1e-3).mean()
            verdicts.append(agrees(name, a.mean(), b.mean(), error, f"{same:.0%} of runs alike"))
        (a, error_a), (b, error_b) = (future.result() for future in slopes)
        verdicts.append(agrees("gradient by ε", a, b, np.hypot(error_a, error_b)))
    raise SystemExit(0 if all(verdicts) else 1)
