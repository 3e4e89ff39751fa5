"""Episodes a second for every agent, on a small and a large problem, on all cores.

python experiments/benchmarks/agents.py [NAME ...]
"""

import sys
import time

import numpy as np

import jaxpsrl as jp
from jaxpsrl import agents

SECONDS = 1.0
MDPS = {"chain 10": (jp.envs.chain(10), 512), "dense 50x4x20": (jp.envs.garnet(50, 4, 50, horizon=20), 32)}
BANDITS = {
    f"{arms} arms": (jp.envs.bernoulli_bandit(np.linspace(0.1, 0.9, arms)), runs)
    for arms, runs in [(3, 2048), (100, 256)]
}

ON_MDPS = {
    "PSRL": agents.PSRL(),
    "GaussianPSRL": agents.GaussianPSRL(),
    "OptimisticPSRL": agents.OptimisticPSRL(),
    "RLSVI": agents.RLSVI(),
    "UCRL2": agents.UCRL2(),
    "UCFH": agents.UCFH(),
    "KLUCRL": agents.KLUCRL(),
    "UCBVI hoeffding": agents.UCBVI(),
    "UCBVI bernstein": agents.UCBVI("bernstein"),
    "BayesUCBVI": agents.BayesUCBVI(),
    "OptimisticQLearning": agents.OptimisticQLearning(),
    "BEB": agents.BEB(),
    "BOLT": agents.BOLT(),
    "KLearning": agents.KLearning(),
    "SoftQLearning": agents.SoftQLearning(),
    "Greedy": agents.Greedy(epsilon=0.1),
}
ON_BANDITS = {
    "PSRL": agents.PSRL(),
    "Greedy": agents.Greedy(epsilon=0.1),
    "UCB1": agents.UCB1(),
    "KLUCB": agents.KLUCB(),
    "BayesUCB": agents.BayesUCB(),
    "IDS": agents.IDS(),
}


def rate(agent, problem, runs):
    """Lengthen the runs until they take long enough to time."""
    jp.simulate(agent, problem, episodes=1, runs=runs)
    episodes = 2
    while True:
        began = time.perf_counter()
        jp.simulate(agent, problem, episodes=episodes, runs=runs, progress=False)
        seconds = time.perf_counter() - began
        if seconds > SECONDS / 2:
            return episodes * runs / seconds
        episodes = int(episodes * SECONDS / seconds)


if __name__ == "__main__":
    for players, problems in (ON_MDPS, MDPS), (ON_BANDITS, BANDITS):
        print(f"{'episodes a second':22}" + "".join(f"{name:>16}" for name in problems))
        for name, agent in players.items():
            if name.startswith(tuple(sys.argv[1:]) or ""):
                print(f"{name:22}" + "".join(f"{rate(agent, *job):16,.0f}" for job in problems.values()), flush=True)
