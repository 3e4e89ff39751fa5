"""`simulate`: check a request, run it, and label the result."""

import functools
from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np
import xarray as xr

from jaxpsrl import _checks
from jaxpsrl._compiler import widths
from jaxpsrl._compiler.keys import seed_key
from jaxpsrl.agents import Agent
from jaxpsrl.models import MDP
from jaxpsrl.priors import Prior
from jaxpsrl.priors.offsets import require_visible_gaps
from jaxpsrl.simulation import chunks, runner
from jaxpsrl.simulation.job import Job, explained, members
from jaxpsrl.simulation.results import Results, attributes

EVERY_EPISODE_UNTIL = 1000
POINTS_PER_DECADE = 100
KEEPABLE = ("realised_regret", "imagined", "trajectories", "policy", "agent_state")
MOST_STEPS = 2**31 - 1  # counts are 32-bit integers


def simulate(
    agent: Agent,
    problem: MDP | Prior,
    *,
    episodes: int,
    runs: int = 1024,
    seed: int = 0,
    record: Iterable[int] | None = None,
    keep: Iterable[str] | str = (),
    threshold: float | None = None,
    stop: bool = False,
    progress: bool | None = None,
) -> xr.Dataset:
    """Let an agent learn from scratch in many independent runs, on all cores.

    Args:
        agent: for example `jp.agents.PSRL()`.
        problem: an MDP, which every run faces; a batch from `stack`, which adds a leading dimension `mdp`; or a prior,
            from which every run draws its own MDP, so that the mean regret is BayesRegret.
        episodes: the length of each run.
        runs: how many there are.
        seed: run i depends on (seed, i) alone. Two agents with one seed face the same MDPs.
        record: the episodes to keep, counting from 1. By default: all up to 1,000, then 100 a decade, and the last.
        keep: more to return. "realised_regret": the optimal value of each first state, less the rewards, cumulative.
            "imagined": the value that the agent planned for in each episode. "trajectories": `states`, `actions`,
            `rewards` and `next_states`, with a dimension `step`. "policy": the last one played, as probabilities.
            "agent_state": the final state of every run, as a pytree with a leading run axis, in the attributes.
        threshold: find each run's `learning_time`: the first K at which its mean regret over episodes 1 to K is at
            most this, or infinity if there is none. The last episode is then always recorded.
        stop: end each run at its learning time. What it would have recorded later is NaN, or -1 for an integer.
        progress: whether to show a bar. By default, on a terminal or in a notebook after two seconds.

    Returns:
        `regret` and `reward`, both cumulative, with dimensions (run, episode). Regret is exact: each episode's policy
        is evaluated in the true MDP. Reward is what was really collected.
    """
    return Request(agent, problem, episodes, runs, seed, record, keep, threshold, stop).run(progress)


class Request:
    """The arguments of `simulate`, checked. Making one is quick; `job` does what may be slow."""

    def __init__(
        self,
        agent: Agent,
        problem: MDP | Prior,
        episodes: int,
        runs: int,
        seed: int,
        record: Iterable[int] | None,
        keep: Iterable[str] | str,
        threshold: float | None,
        stop: bool,
    ) -> None:
        require_types(agent, problem)
        self.agent, self.problem, self.keep = agent, problem, _checked_keep(keep)
        self.episodes = episodes = _checks.integer("episodes", episodes)
        self.runs, self.seed = _checks.integer("runs", runs), _checks.integer("seed", seed, 0, 2**64 - 1)
        if episodes * problem.horizon > MOST_STEPS:
            raise ValueError(f"A run has at most {MOST_STEPS:,} steps, not {episodes:,} episodes of {problem.horizon}.")
        self.threshold, self.stop = _checked_threshold(threshold, stop), bool(stop)
        self.record = default_record(episodes) if record is None else _checked_record(record, episodes)
        if threshold is not None:
            self.record = np.union1d(self.record, episodes)
        self.batch = problem.batch_shape if isinstance(problem, MDP) else ()
        self.members = members(problem)

        self.successors = problem.short_lists() if isinstance(problem, MDP) and not self.batch else None
        self._require_room(widths.Load.least(problem.sizes), 1)
        with explained(problem, "mean"):
            require_visible_gaps(problem)
        agent.check(problem)

    def run(self, progress: bool | None) -> xr.Dataset:
        job, total = self.job(), self.members * self.runs
        load = chunks.load(job)
        player = self.player(widths.widest(load, widths.chunk_width(load, total)), job, self.runs)
        results = Results(job, player.shapes, range(total), self.runs, self.record)
        with runner.progress_bar(total * int(self.record[-1]), progress) as bar:
            runner.run_all((functools.partial(player.play, span, results) for span in player.even_spans(total)), bar)
        return results.dataset(bool(self.batch), attributes(self.seed, self.threshold, self.stop))

    def job(self, episodes: int | None = None) -> Job:
        """Prepare the agent, for this request's episodes or so many, and trace it."""
        episodes = episodes or self.episodes
        key = seed_key(self.seed)
        job = Job.of(
            self.agent.prepare(self.problem, episodes), self.problem, episodes, key, self.successors, self.keep
        )
        return job.replace(threshold=None if self.threshold is None else jnp.float32(self.threshold), stop=self.stop)

    def player(self, width: int, job: Job | None = None, member_runs: int | None = None) -> runner.Player:
        job = job or self.job()
        self._require_room(chunks.load(job), width)
        return runner.Player(job, width, member_runs)

    def _require_room(self, load: widths.Load, width: int) -> None:
        at_once = min(runner.worker_count(), -(-self.members * self.runs // width))
        working = widths.working_bytes(load, width) * at_once
        _checks.fits_in_memory(f"Simulating {self.problem.sizes}", working, "Use a smaller model or agent.")


def default_record(episodes: int) -> np.ndarray:
    """Every early episode, then a geometric grid that is the same for every length of run, and the last episode."""
    decades = np.arange(POINTS_PER_DECADE * np.log10(MOST_STEPS / EVERY_EPISODE_UNTIL)) / POINTS_PER_DECADE
    grid = np.concatenate([np.arange(1, EVERY_EPISODE_UNTIL), np.rint(EVERY_EPISODE_UNTIL * 10**decades).astype(int)])
    return np.append(grid[grid < episodes], episodes)


def _checked_record(record: Iterable[int], episodes: int) -> np.ndarray:
    listed = list(record) if isinstance(record, Iterable) and not hasattr(record, "shape") else record
    array = _checks.real_array("record", np.asarray(listed))
    if array.ndim != 1 or not array.size:
        raise ValueError(f"record must list at least one episode, as in record=[{episodes}].")
    rule = f"an episode from 1 to {episodes:,}"
    _checks.require("record", array, lambda x: (x >= 1) & (x <= episodes) & (x == np.rint(x)), rule)
    return np.unique(array.astype(int))


def _checked_keep(keep: Iterable[str] | str) -> frozenset[str]:
    names = frozenset([keep] if isinstance(keep, str) else keep)
    if unknown := names.difference(KEEPABLE):
        raise ValueError(f"keep takes {', '.join(map(repr, KEEPABLE))}, not {', '.join(map(repr, unknown))}.")
    return names


def _checked_threshold(threshold: float | None, stop: bool) -> float | None:
    if not isinstance(stop, bool | np.bool_):
        raise ValueError(f"stop must be True or False, not {stop!r}.")
    if threshold is None:
        if stop:
            raise ValueError("stop needs a threshold: the mean regret at which a run has learned, such as 0.1.")
        return None
    if (array := _checks.bounded("threshold", threshold, least=0)).ndim:
        raise ValueError(f"threshold must be one number, but has shape {array.shape}.")
    return float(array)


def require_types(agent: Agent, problem: MDP | Prior) -> None:
    if not isinstance(agent, Agent):
        raise TypeError(f"agent must be an instance of jp.agents.Agent, such as jp.agents.PSRL(), not {agent!r:.60}.")
    if not isinstance(problem, MDP | Prior):
        raise TypeError(f"problem must be an MDP, a batch from jp.stack, or a prior, not {type(problem).__name__}.")
    if isinstance(problem, MDP) and len(problem.batch_shape) > 1:
        raise ValueError(f"A batch of MDPs has one leading axis, but this one has shape {problem.batch_shape}.")
