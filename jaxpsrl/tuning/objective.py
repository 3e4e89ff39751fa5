"""BayesRegret as a function of free coordinates: its noisy values and slopes, on all cores."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxpsrl.agents import Agent
from jaxpsrl.mdp import MDP
from jaxpsrl.priors import Prior
from jaxpsrl.simulation import runner, simulate
from jaxpsrl.tuning import rules
from jaxpsrl.tuning.average import REGRET, Moments, average, members
from jaxpsrl.tuning.gradient import checked_request
from jaxpsrl.tuning.leaves import with_leaves
from jaxpsrl.tuning.parameters import Coordinate

Point = dict[str, np.ndarray]
"""Free numbers, by the name of their parameter."""

STRIDE = 0.25  # of a central difference: shorter ones are noisier, and longer ones miss the curvature
BLOCK_CHUNKS = 4
LEAST_RUNS = 32  # on each member of a batch, for a standard error


class Objective:
    """Every call that takes no seed plays runs that no other call has seen."""

    def __init__(
        self, agent: Agent, problem: MDP | Prior, episodes: int, runs: int, coordinates: Sequence[Coordinate], seed: int
    ) -> None:
        self.agent, self.problem, self.episodes, self.runs = agent, problem, episodes, runs
        self.coordinates = {coordinate.parameter.name: coordinate for coordinate in coordinates}
        self.start = {name: coordinate.start for name, coordinate in self.coordinates.items()}
        self.rng = np.random.default_rng(seed)
        of = rules.sources(self.agent_at(self.start), problem, episodes)
        paths = {name: coordinate.parameter.source for name, coordinate in self.coordinates.items()}
        self.scored = {
            name: path
            for name, path in paths.items()
            if rules.has_gradient(path, of) and not rules.is_inert(path, of) and not np.any(rules.singular(path, of)[0])
        }
        self.searched = [name for name, path in paths.items() if name not in self.scored and not rules.is_inert(path, of)]

    def new_seed(self) -> int:
        return int(self.rng.integers(2**63))

    def values(self, point: Point) -> dict[str, np.ndarray]:
        return {name: coordinate.value(point[name]) for name, coordinate in self.coordinates.items()}

    def agent_at(self, point: Point) -> Agent:
        values = self.values(point)
        new = {coordinate.parameter.path: values[name] for name, coordinate in self.coordinates.items()}
        return with_leaves(self.agent, jax.device_put(new))

    def regrets(self, agent: Agent, seed: int, times: int = 1) -> np.ndarray:
        """The total regret of each of `times` x `runs` runs. On a batch, a run is the mean of one on each member."""
        runs = max(-(-times * self.runs // members(self.problem)), LEAST_RUNS)
        result = simulate(
            agent, self.problem, episodes=self.episodes, runs=runs, seed=seed, record=[self.episodes], progress=False
        )
        return result["regret"].values.reshape(-1, runs).mean(0, dtype=np.float64)

    def slopes(self, point: Point) -> tuple[float, float, Point]:
        """Regret, its standard error, and its slopes: by the score where there is one, and otherwise by differences."""
        slopes, seed = {name: np.zeros_like(free) for name, free in point.items()}, self.new_seed()
        for name in self.searched:
            # An array moves along random signs, so that it costs no more than a number (Spall's SPSA).
            signs = self.rng.choice([-1.0, 1.0], point[name].shape)
            up, down = (self.agent_at(point | {name: point[name] + side * STRIDE * signs}) for side in (1, -1))
            slopes[name] = signs * (self.regrets(up, seed) - self.regrets(down, seed)).mean() / (2 * STRIDE)
        if not self.scored:
            return *mean_and_error(self.regrets(self.agent_at(point), seed)), slopes
        found = self._score(self.agent_at(point))
        for name, path in self.scored.items():
            slopes[name] = found[path].mean * self.coordinates[name].slope(point[name])
        return float(found[REGRET].mean), float(found[REGRET].stderr), slopes

    def _score(self, agent: Agent) -> dict[str, Moments]:
        """In blocks of a fixed size, so that the result does not depend on the number of cores."""
        count = members(self.problem)
        request = checked_request(jax.random.key(0), agent, self.problem, self.episodes, -(-self.runs // count))
        blocks = min(-(-self.runs // (BLOCK_CHUNKS * request.width)), int(request.runs))
        request = request.replace(paths=tuple(sorted(self.scored.values())), runs=-(-request.runs // blocks))
        program = _program(jax.default_backend())

        def block(words: np.ndarray) -> dict[str, Moments]:
            job = request.job.replace(key=jax.random.wrap_key_data(words, impl="threefry2x32"))
            return jax.device_get(program(request.replace(job=job)))

        program(request.replace(runs=request.runs * 0))  # compiles once, and not in every worker
        with ThreadPoolExecutor(runner.worker_count()) as pool:
            parts = list(pool.map(block, self.rng.integers(2**32, size=(blocks, 2), dtype=np.uint32)))
        with np.errstate(all="ignore"):  # `tune` reports what is not finite
            return {name: functools.reduce(Moments.merge, (part[name] for part in parts)) for name in parts[0]}


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))


@functools.cache
def _program(backend: str) -> Callable[..., Any]:
    return jax.jit(average, compiler_options=runner.CPU_OPTIONS if backend == "cpu" else None)
