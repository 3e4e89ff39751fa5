"""BayesRegret as a function of free coordinates: its noisy values and slopes, on all cores."""

import functools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxpsrl._record import with_leaves
from jaxpsrl.agents import Agent
from jaxpsrl.models import MDP
from jaxpsrl.priors import Prior
from jaxpsrl.simulation import runner
from jaxpsrl.simulation.job import members
from jaxpsrl.simulation.simulate import simulate
from jaxpsrl.tuning.average import REGRET, Moments, average_alone
from jaxpsrl.tuning.gradient import checked_trial
from jaxpsrl.tuning.parameters import Coordinate
from jaxpsrl.tuning.rules import Rules

Point = dict[str, np.ndarray]
"""Free numbers, by the name of their parameter."""

STRIDE = 0.25  # of a central difference: shorter ones are noisier, and longer ones miss the curvature
DIRECTIONS = 4
BLOCK_CHUNKS = 4
LEAST_RUNS = 32  # on each member of a batch, for a standard error


class Slopes(NamedTuple):
    """Regret at a point, its standard error, its slopes, and about how noisy an entry of each is."""

    regret: float
    stderr: float
    slopes: Point
    variances: dict[str, Any]


class Objective:
    """Every call that takes no seed plays runs that no other call has seen."""

    def __init__(
        self, agent: Agent, problem: MDP | Prior, episodes: int, runs: int, coordinates: Sequence[Coordinate], seed: int
    ) -> None:
        self.agent, self.problem, self.episodes, self.runs = agent, problem, episodes, runs
        self.coordinates = {coordinate.parameter.name: coordinate for coordinate in coordinates}
        self.start = {name: coordinate.start for name, coordinate in self.coordinates.items()}
        self.rng = np.random.default_rng(seed)
        trial = checked_trial(jax.random.key(0), self.agent_at(self.start), problem, episodes, 1)
        rules = Rules(trial.job, trial.depends)
        paths = {name: coordinate.parameter.source for name, coordinate in self.coordinates.items()}
        self.names = [name for name, path in paths.items() if not rules.is_inert(path)]
        self._candidates = {name: paths[name] for name in self.names if rules.has_gradient(paths[name])}
        if not self.names:
            raise ValueError(f"There is nothing to tune: {rules.agent} never uses {', '.join(paths)}.")

    @functools.cached_property
    def scored(self) -> dict[str, str]:
        """The paths of the parameters that have a gradient at the start. Only play shows that some have none."""
        found = self._score(self.agent_at(self.start), self._candidates) if self._candidates else {}
        usable = {
            name: self.coordinates[name].parameter.held | ~np.isnan(found[path].mean)
            for name, path in self._candidates.items()
        }
        return {name: path for name, path in self._candidates.items() if usable[name].all()}

    def new_seed(self) -> int:
        return int(self.rng.integers(2**63))

    def values(self, point: Point) -> dict[str, np.ndarray]:
        return {name: coordinate.value(point[name]) for name, coordinate in self.coordinates.items()}

    def agent_at(self, point: Point) -> Agent:
        values = self.values(point)
        new = {coordinate.parameter.path: values[name] for name, coordinate in self.coordinates.items()}
        return with_leaves(self.agent, jax.device_put(new))

    def regrets(self, agent: Agent, seed: int, share: float = 1) -> np.ndarray:
        """The total regret of each of `share` x `runs` runs. On a batch, a run is the mean of one on each member."""
        runs = max(math.ceil(share * self.runs / members(self.problem)), LEAST_RUNS)
        result = simulate(
            agent, self.problem, episodes=self.episodes, runs=runs, seed=seed, record=[self.episodes], progress=False
        )
        return result["regret"].values.reshape(-1, runs).mean(0, dtype=np.float64)

    def by_differences(self, point: Point, names: Sequence[str]) -> Slopes:
        """Central differences on common random numbers, with every entry moved at once (Spall's SPSA)."""
        signs = {name: self.rng.choice([-1.0, 1.0], (DIRECTIONS, *point[name].shape)) for name in names}
        ends = np.empty((DIRECTIONS, 2))
        for i in range(DIRECTIONS):
            seed = self.new_seed()
            moved = [{name: point[name] + side * STRIDE * signs[name][i] for name in names} for side in (1, -1)]
            ends[i] = [self.regrets(self.agent_at(point | end), seed, 1 / DIRECTIONS).mean() for end in moved]
        rises = (ends[:, 0] - ends[:, 1]) / (2 * STRIDE)
        slopes = {name: np.tensordot(rises, signs[name], 1) / DIRECTIONS for name in names}
        regret = mean_and_error(self.regrets(self.agent_at(point), self.new_seed(), 1 / 2))
        return Slopes(*regret, slopes, dict.fromkeys(names, np.mean(rises**2) / DIRECTIONS))

    def by_score(self, point: Point) -> Slopes:
        found, slopes, variances = self._score(self.agent_at(point), self.scored), {}, {}
        for name, path in self.scored.items():
            chain = self.coordinates[name].slope(point[name])
            mean, stderr = (np.where(chain == 0, 0, x) for x in (found[path].mean, found[path].stderr))
            slopes[name], variances[name] = chain * mean, np.mean((chain * stderr) ** 2)
        return Slopes(float(found[REGRET].mean), float(found[REGRET].stderr), slopes, variances)

    def _score(self, agent: Agent, paths: dict[str, str]) -> dict[str, Moments]:
        """In blocks of a fixed size, so that the result does not depend on the number of cores."""
        count = members(self.problem)
        trial = checked_trial(jax.random.key(0), agent, self.problem, self.episodes, -(-self.runs // count))
        blocks = min(-(-self.runs // (BLOCK_CHUNKS * trial.width)), int(trial.runs))
        trial = trial.replace(paths=tuple(sorted(paths.values())), runs=-(-trial.runs // blocks))

        def block(words: Any) -> dict[str, Moments]:
            job = trial.job.replace(key=jax.random.wrap_key_data(words, impl="threefry2x32"))
            return jax.device_get(average_alone(trial.replace(job=job)))

        average_alone(trial.replace(runs=trial.runs * 0))  # compiles once, and not in every worker
        with ThreadPoolExecutor(runner.worker_count()) as pool:
            parts = list(pool.map(block, self.rng.integers(2**32, size=(blocks, 2), dtype=np.uint32)))
        with np.errstate(all="ignore"):  # `tune` reports what is not finite
            return {name: functools.reduce(Moments.merge, (part[name] for part in parts)) for name in parts[0]}


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))
