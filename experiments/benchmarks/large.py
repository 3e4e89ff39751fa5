"""Large sparse models: `solve` against value iteration on SciPy's CSR, and PSRL against UCBVI.

    python experiments/benchmarks/large.py [solve] [learn]

Each line has a process of its own, so that its peak memory is its own. Times are medians of alternating warm runs.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import sparse

import jaxpsrl as jp

ROUNDS, HORIZON = 3, 50
# States, actions, successors, and how far a move can reach: a random graph misses the cache, and a band does not.
MODELS = [(10**5, 5, 8, None), (10**6, 5, 8, None), (10**5, 4, 3, 300), (10**6, 4, 3, 1000), (10**5, 2, 30, None)]
# A grid's side, the horizon and the runs.
GRIDS = [(50, 100, 2), (100, 200, 2), (50, 20, 2), (100, 20, 2), (50, 100, 64)]


def timed(function):
    began = time.perf_counter()
    return function(), time.perf_counter() - began


def peak_gib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def value_iteration(matrix, rewards):
    """With the actions first, which is the faster layout for SciPy. It keeps no policy."""
    values = np.zeros(matrix.shape[1])
    for _ in range(HORIZON):
        q = matrix @ values
        q += rewards
        values = q.reshape(-1, len(values)).max(0)
    return values[0]


def solve(states, actions, columns, reach):
    rng, shape = np.random.default_rng(0), (states, actions, columns)
    after = rng.integers(reach or states, size=shape, dtype=np.int32)
    after = (after + np.arange(states, dtype=np.int32)[:, None, None]) % states
    p, rewards = rng.random(shape, np.float32), rng.random((states, actions))
    p /= p.sum(-1, keepdims=True)
    mdp, built = timed(lambda: jp.from_successors(after, p, rewards, HORIZON))
    _, first = timed(lambda: float(jp.solve(mdp).value))
    memory = peak_gib()

    flat = (x.swapaxes(0, 1).ravel() for x in (p.astype(float), after))
    matrix = sparse.csr_array((*flat, np.arange(0, p.size + 1, columns, dtype=np.int32)), (states * actions, states))
    matrix.sort_indices()
    sides = lambda: float(jp.solve(mdp).value), lambda: value_iteration(matrix, rewards.T.ravel())
    values, times = np.array([[timed(side) for side in sides] for _ in range(ROUNDS)]).T
    np.testing.assert_allclose(*values, rtol=1e-5)
    ours, theirs = np.median(times, 1)
    return (
        f"{states:9,} x {actions} x {columns:2} {'band' if reach else 'random':7}{ours:7.2f} s, SciPy {theirs:6.2f} s: "
        f"{np.median(times[1] / times[0]):4.1f} times. Built in {built:.1f} s, first call {first:.1f} s, {memory:.2f} GiB"
    )


def learn(side, horizon, runs):
    grid = jp.envs.grid_world(side, horizon)
    episodes = max(10, 3 * 10**7 // (grid.states * horizon * runs))
    known = jp.priors.dirichlet_normal(like=grid, known_support=True, noise_std=0)
    agents = jp.agents.UCBVI(), jp.agents.PSRL(), jp.agents.PSRL(known)

    def seconds(agent, episodes):
        return timed(lambda: jp.simulate(agent, grid, episodes=episodes, runs=runs))[1]

    for agent in agents:
        seconds(agent, 1)
    # Less a job of one episode, which leaves out the tracing and the solving of the true MDP.
    times = [[seconds(agent, 1 + episodes) - seconds(agent, 1) for agent in agents] for _ in range(ROUNDS)]
    ucbvi, psrl, with_support = np.median(times, 0) / (episodes * runs)
    return (
        f"{grid.states:6,} states, horizon {horizon:3}, {runs:2} runs: UCBVI {1000 * ucbvi:5.2f} ms an episode, PSRL "
        f"{psrl / ucbvi:4.1f} times that, with a known support {with_support / ucbvi:4.1f}. {peak_gib():.2f} GiB"
    )


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for function, cases in (solve, MODELS), (learn, GRIDS):
            for case in cases if function.__name__ in (sys.argv[1:] or ["solve", "learn"]) else ():
                print(pool.submit(function, *case).result(), flush=True)
