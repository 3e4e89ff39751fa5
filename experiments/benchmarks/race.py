"""Race jaxpsrl's public API against a baseline on the same work, in one process, on all cores.

    python experiments/benchmarks/race.py [PREFIX ...] [--against loops|plain] [--widen N]

Needs jaxpsrl and numba. The ratio is the median over alternating warm runs; "first" is jaxpsrl's first
call, compilation included. The exit status is 1 if the two sides' mean regrets disagree.
"""

import argparse
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import jax
import loops
import numpy as np
import plain

import jaxpsrl as jp

CORES = len(os.sched_getaffinity(0))
Side = Callable[[int], np.ndarray]  # seed -> total regret of each run


def on_all_cores(seed: int, runs: int, job: Callable) -> np.ndarray:
    shares = [len(share) for share in np.array_split(range(runs), CORES)]
    with ThreadPoolExecutor(CORES) as pool:
        curves = pool.map(job, np.random.default_rng(seed).spawn(CORES), shares)
        return np.concatenate([curve[:, -1] for curve in curves])


def through_api(agent, problem, episodes: int, runs: int) -> Side:
    return lambda seed: jp.simulate(agent, problem, episodes=episodes, runs=runs, seed=seed).regret.values[:, -1]


@dataclass(frozen=True)
class Episodic:
    """PSRL where scale is 0, else UCRL2. With from_prior only the arrays' shapes and the noise matter."""

    p: np.ndarray
    r: np.ndarray
    noise: np.ndarray
    horizon: int
    episodes: int
    runs: int
    scale: float = 0.0
    from_prior: bool = False

    def ours(self) -> Side:
        states, actions = self.r.shape
        prior = jp.priors.dirichlet_normal(
            states=states, actions=actions, horizon=self.horizon,
            concentration=1 / states, mean=0.0, std=1.0, noise_std=1.0,
        )  # fmt: skip
        mdp = jp.make_mdp(self.p, self.r, horizon=self.horizon, reward_std=self.noise, reward_range=(0.0, 1.0))
        agent = jp.agents.UCRL2(delta=0.05, scale=self.scale) if self.scale else jp.agents.PSRL(prior)
        return through_api(agent, prior if self.from_prior else mdp, self.episodes, self.runs)

    def loops(self) -> Side:
        states = len(self.p)
        model = np.float32(self.p.reshape(-1, states)), np.float32(self.r.ravel()), np.float32(self.noise.ravel())
        settings = self.episodes, 1 / states, self.scale, self.from_prior, True
        return lambda seed: on_all_cores(
            seed, self.runs, lambda rng, n: loops.learn(rng, *model, self.horizon, n, *settings)
        )

    def plain(self) -> Side:
        sizes = {name: getattr(self, name) for name in ("horizon", "episodes", "runs", "from_prior")}
        return lambda seed: np.asarray(plain.total_regret(jax.random.key(seed), self.p, self.r, self.noise, **sizes))


@dataclass(frozen=True)
class Bandit:
    """Thompson sampling on Bernoulli arms."""

    means: np.ndarray
    episodes: int
    runs: int

    def ours(self) -> Side:
        return through_api(jp.agents.PSRL(), jp.envs.bernoulli_bandit(self.means), self.episodes, self.runs)

    def loops(self) -> Side:
        return lambda seed: on_all_cores(
            seed, self.runs, lambda rng, n: loops.thompson(rng, self.means, n, self.episodes)
        )


def chain(size: int, episodes: int, runs: int, scale: float = 0.0) -> Episodic:
    p, r, noise = np.zeros((size, 2, size)), np.zeros((size, 2)), np.zeros((size, 2))
    for s in range(size):
        p[s, 0, max(s - 1, 0)] = 1
        p[s, 1, max(s - 1, 0)] += 1 / size
        p[s, 1, min(s + 1, size - 1)] += 1 - 1 / size
    r[-1, 1] = noise[-1, 1] = noise[0, 0] = 1
    return Episodic(p, r, noise, size, episodes, runs, scale)


def bayes(states: int, actions: int, horizon: int, episodes: int, runs: int) -> Episodic:
    p, pairs = np.full((states, actions, states), 1 / states), np.ones((states, actions))
    return Episodic(p, 0 * pairs, pairs, horizon, episodes, runs, from_prior=True)


def dense(states: int, actions: int, horizon: int, episodes: int, runs: int) -> Episodic:
    rng = np.random.default_rng(0)
    p, r = rng.dirichlet(np.ones(states), (states, actions)), rng.random((states, actions))
    return Episodic(p, r, np.ones_like(r), horizon, episodes, runs)


def sparse(states: int, actions: int, horizon: int, episodes: int, runs: int) -> Episodic:
    """One successor for each pair, as in Taxi."""
    rng = np.random.default_rng(0)
    p, r = np.eye(states)[rng.integers(states, size=(states, actions))], rng.random((states, actions))
    return Episodic(p, r, 0 * r, horizon, episodes, runs)


def river_swim(episodes: int, runs: int) -> Episodic:
    mdp = jp.envs.river_swim()
    p, r = np.asarray(mdp.transitions), np.asarray(mdp.rewards)
    return Episodic(p, r, 0 * r, mdp.horizon, episodes, runs)


WORKLOADS = {
    "psrl-chain-10": chain(10, 500, 2048),
    "psrl-chain-30": chain(30, 250, 512),
    "psrl-chain-100": chain(100, 100, 128),
    "psrl-bayes-20x5": bayes(20, 5, 10, 100, 1024),
    "ucrl2-chain-10": chain(10, 1000, 2048, scale=0.1),
    "ucrl2-chain-30": chain(30, 500, 512, scale=0.1),
    "ucrl2-chain-100": chain(100, 100, 128, scale=0.1),
    "thompson-3": Bandit(np.array([0.9, 0.8, 0.7]), 1000, 32768),
    "thompson-100": Bandit(np.linspace(0.1, 0.9, 100), 1000, 2048),
    # PSRL again, at other sizes. The names give states x actions x horizon.
    "wide-river-swim": river_swim(500, 2048),
    "wide-chain-5": chain(5, 300, 4096),
    "wide-chain-17": chain(17, 200, 1000),
    "wide-chain-55": chain(55, 100, 200),
    "wide-chain-150": chain(150, 50, 40),
    "wide-dense-2x2x2": dense(2, 2, 2, 1000, 8192),
    "wide-dense-3x2x200": dense(3, 2, 200, 200, 2048),
    "wide-dense-4x50x5": dense(4, 50, 5, 100, 1024),
    "wide-dense-12x3x60": dense(12, 3, 60, 200, 700),
    "wide-dense-40x4x20": dense(40, 4, 20, 100, 200),
    "wide-dense-80x3x40": dense(80, 3, 40, 50, 96),
    "wide-dense-100x2x100": dense(100, 2, 100, 50, 96),
    "wide-dense-300x4x20": dense(300, 4, 20, 20, 18),
    "wide-bayes-3x2x3": bayes(3, 2, 3, 10, 200_000),
    "wide-bayes-5x3x5": bayes(5, 3, 5, 50, 20000),
    "wide-bayes-50x2x50": bayes(50, 2, 50, 100, 200),
    "wide-bayes-100x2x100": bayes(100, 2, 100, 50, 96),
    "wide-sparse-500x6x200": sparse(500, 6, 200, 10, 4),
    # PSRL at sizes that guided no tuning.
    "fresh-chain-23": chain(23, 200, 300),
    "fresh-chain-75": chain(75, 150, 40),
    "fresh-chain-220": chain(220, 50, 8),
    "fresh-dense-8x4x30": dense(8, 4, 30, 200, 700),
    "fresh-dense-60x5x15": dense(60, 5, 15, 150, 40),
    "fresh-bayes-10x10x20": bayes(10, 10, 20, 100, 600),
    "fresh-bayes-30x3x15": bayes(30, 3, 15, 100, 300),
    "fresh-bayes-130x3x25": bayes(130, 3, 25, 100, 16),
    # UCRL2 and Thompson sampling again.
    "ofu-river-swim": replace(river_swim(500, 2048), scale=0.1),
    "ofu-chain-55": chain(55, 200, 200, scale=0.1),
    "ofu-dense-5x3x10": replace(dense(5, 3, 10, 300, 2048), scale=0.1),
    "ofu-dense-12x3x20": replace(dense(12, 3, 20, 200, 512), scale=0.1),
    "ofu-dense-20x5x10": replace(dense(20, 5, 10, 500, 256), scale=0.1),
    "ofu-dense-50x4x20": replace(dense(50, 4, 20, 200, 128), scale=0.1),
    "ofu-dense-150x3x30": replace(dense(150, 3, 30, 100, 32), scale=0.1),
    "arms-2": Bandit(np.array([0.6, 0.5]), 5000, 4096),
    "arms-10": Bandit(np.linspace(0.1, 0.9, 10), 2000, 4096),
    "arms-1000": Bandit(np.linspace(0.1, 0.9, 1000), 1000, 256),
    # Few runs, as runs x problem.
    "few-1x-chain-5": chain(5, 300_000, 1),
    "few-1x-chain-30": chain(30, 20_000, 1),
    "few-1x-arms-3": Bandit(np.array([0.9, 0.8, 0.7]), 5_000_000, 1),
    "few-10x-chain-30": chain(30, 5000, 10),
    "few-20x-chain-10": chain(10, 10_000, 20),
    "few-100x-chain-10": chain(10, 3000, 100),
    "few-100x-arms-3": Bandit(np.array([0.9, 0.8, 0.7]), 100_000, 100),
}


def timed(side: Side, seed: int) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    regret = side(seed)
    return time.perf_counter() - start, np.float64(regret)


def race(name: str, work: Episodic | Bandit, against: str = "loops", rounds: int = 3) -> tuple[float, bool]:
    """Print one line; return how many times faster jaxpsrl is, and whether the regrets agree."""
    sides = work.ours(), getattr(work, against)()
    first, _ = (timed(side, 0)[0] for side in sides)
    results = [[timed(side, seed) for side in sides] for seed in range(1, rounds + 1)]
    seconds = np.array([[t for t, _ in pair] for pair in results])
    ours, theirs = (np.concatenate([pair[i][1] for pair in results]) for i in (0, 1))
    error = np.sqrt((ours.var() + theirs.var()) / ours.size)
    agree = bool(abs(ours.mean() - theirs.mean()) <= 4 * error + 1e-3 * abs(theirs.mean()))
    ratio = float(np.median(seconds[:, 1] / seconds[:, 0]))
    rates = work.episodes * work.runs / np.median(seconds, axis=0)
    print(
        f"{name:21} {ratio:6.2f}x  {rates[0]:13,.0f} vs {rates[1]:12,.0f} episodes/s  first {first:5.1f} s"
        f"  regret {ours.mean():.2f} vs {theirs.mean():.2f}{'' if agree else '  DISAGREE'}",
        flush=True,
    )
    return ratio, agree


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prefixes", nargs="*", default=[""], help=f"start of a workload's name: {', '.join(WORKLOADS)}")
    parser.add_argument("--against", choices=["loops", "plain"], default="loops", help="plain has PSRL only")
    parser.add_argument("--widen", type=float, default=1, help="multiply the number of runs, e.g. 64 on a GPU")
    args = parser.parse_args()
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}, {CORES} cores, against {args.against}")
    agreements = [
        race(name, replace(work, runs=max(1, int(work.runs * args.widen))), args.against)[1]
        for name, work in WORKLOADS.items()
        if name.startswith(tuple(args.prefixes))
        and (args.against == "loops" or name.startswith(("psrl", "wide", "fresh")))
    ]
    raise SystemExit(0 if agreements and all(agreements) else 1)
