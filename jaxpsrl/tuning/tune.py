"""`tune`: check a request, run the search, and measure its result on fresh runs."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import jax
import numpy as np
import xarray as xr
lazy import optax

from jaxpsrl import _checks
from jaxpsrl._record import by_path
from jaxpsrl.agents import Agent
from jaxpsrl.analysis import mean_interval
from jaxpsrl.models import MDP, Sizes
from jaxpsrl.priors import Prior
from jaxpsrl.simulation.runner import progress_bar
from jaxpsrl.tuning import search
from jaxpsrl.tuning.gradient import checked_trial
from jaxpsrl.tuning.objective import Objective
from jaxpsrl.tuning.parameters import Bounds, Coordinate, choose, parameters, task_of, with_prior

LEARNING_RATE = 0.15
STEP_WORK = 10**8  # products in the backups of one estimate
FINAL_RUNS = 4  # times those of a step


@dataclass(frozen=True, eq=False)
class Tuning:
    """The result of `tune`. Printing it gives a summary.

    Attributes:
        agent: the best agent found, which is the one given if none was better.
        parameters: its values of the parameters that were tuned, by name.
        regret: `mean_interval` on fresh runs, with a dimension `agent`: "start", "tuned" and their paired "gain".
        history: at each `step`, its `stage`, the `regret` seen there with its `stderr`, and every parameter.
        stopped: why tuning ended early, or None.
    """

    agent: Agent
    parameters: dict[str, np.ndarray]
    regret: xr.Dataset
    history: xr.Dataset
    stopped: str | None

    def __str__(self) -> str:
        lines = [f"BayesRegret on {self.regret.attrs['runs']:,} fresh runs, with 95% intervals:"]
        for name in self.regret["agent"].values:
            row = {str(part): float(x) for part, x in self.regret.sel(agent=name).items()}
            lines.append("  {:6}{estimate:10.4g}  ({low:.4g} to {high:.4g})".format(name, **row))
        lines += [f"{name} = {np.array2string(x, precision=4, threshold=12)}" for name, x in self.parameters.items()]
        return "\n".join(lines + ([self.stopped] if self.stopped else []))


def tune(
    agent: Agent,
    problem: MDP | Prior,
    *,
    episodes: int,
    seed: int = 0,
    learn: Iterable[str] | str | None = None,
    bounds: Mapping[str, Bounds] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    method: str = "auto",
    steps: int = 100,
    scans: int = 10,
    runs: int | None = None,
    progress: bool | None = None,
) -> Tuning:
    """Find the agent's parameters with the least BayesRegret, on all cores.

    Long jumps come first, and then steps of the optimiser. A parameter with no gradient gets its slope from central
    differences on common random numbers. If a slope is not finite, tuning warns and returns the best agent so far.

    Args:
        agent: where to start. An array is tuned entry by entry, and a scalar stays one number.
        problem: a prior, an MDP, or a batch, whose members count equally.
        learn: names such as "std" or "scale". By default, every parameter of the agent and of its prior.
        bounds: the (least, greatest) value of some parameters, by name.
        optimizer: any Optax optimiser. It moves logarithms of positive numbers, logits of bounded ones, and mean
            rewards in sixths of the reward scale. By default, Adam with a rate that falls from 0.15 to 0.
        method: where the slope of a parameter that has a gradient comes from: "score", which is that gradient;
            "differences"; or "auto", whichever is measured to be less noisy.
        steps: the optimiser's steps.
        scans: the most long jumps to take first. With 0, the optimiser starts from the agent as given.
        runs: the runs behind each estimate, shared among the members of a batch. By default 4,096, or as few as 512
            if runs are long.
        progress: whether to show a bar. By default, on a terminal or in a notebook after two seconds.
    """
    if _checks.is_traced((agent, problem)):
        raise TypeError("tune runs outside jit, vmap and grad. Under those, use jp.bayes_regret.")
    checked_trial(jax.random.key(0), agent, problem, episodes, 1)
    seed, episodes = _checks.integer("seed", seed, 0, 2**64 - 1), int(episodes)
    runs = _default_runs(problem.sizes, episodes) if runs is None else _checks.integer("runs", runs, least=2)
    steps, scans = _checks.integer("steps", steps, least=0), _checks.integer("scans", scans, least=0)
    if method not in search.METHODS:
        raise ValueError(f"method must be one of {search.METHODS}, not {method!r}.")
    optimizer = _checked_optimizer(optimizer, steps)
    explicit = with_prior(agent, problem)
    coordinates = _coordinates(explicit, problem, learn, bounds or {})
    # A default prior that is not tuned stays a default, which on a batch differs from member to member.
    written = by_path(agent).keys() >= {coordinate.parameter.path for coordinate in coordinates}
    objective = Objective(agent if written else explicit, problem, episodes, runs, coordinates, seed)

    visits, stopped = _search(objective, optimizer, method, steps, scans, progress)
    given = {coordinate.parameter.name: np.asarray(coordinate.parameter.value) for coordinate in coordinates}
    finalists = [(objective.agent_at(point), objective.values(point)) for point in _finalists(visits)]
    common = objective.new_seed()
    best, values = min(
        [(objective.agent, given), *finalists], key=lambda pair: objective.regrets(pair[0], common, FINAL_RUNS).mean()
    )
    # The runs that chose the winner flatter it, so new ones measure it.
    fresh = objective.new_seed()
    before, after = (objective.regrets(x, fresh, FINAL_RUNS) for x in (agent, best))
    regrets = xr.DataArray([before, after, before - after], {"agent": ["start", "tuned", "gain"]}, ("agent", "run"))
    if stopped:
        warnings.warn(stopped, RuntimeWarning, stacklevel=2)
    return Tuning(best, values, mean_interval(regrets), _history(objective, visits), stopped)


def _default_runs(sizes: Sizes, episodes: int) -> int:
    work = episodes * sizes.horizon * sizes.states**2 * sizes.actions
    return next((runs for runs in (4096, 2048, 1024) if runs * work <= STEP_WORK), 512)


def _search(
    objective: Objective,
    optimizer: optax.GradientTransformation,
    method: str,
    steps: int,
    scans: int,
    progress: bool | None,
) -> tuple[list[search.Visit], str | None]:
    visits: list[search.Visit] = []
    with progress_bar(scans + 1 + steps, progress) as bar:
        bar.unit, bar.unit_scale = " steps", False

        def follow(stage: Iterable[search.Visit]) -> None:
            for visit in stage:
                visits.append(visit)
                bar.set_postfix_str(f"{visit.stage}, regret {visit.regret:.4g}", refresh=False)
                bar.update()

        follow(search.scan(objective, objective.start, scans))
        bar.total = len(visits) + steps
        try:
            follow(search.descend(objective, visits[-1].point if visits else objective.start, optimizer, steps, method))
        except search.NotFinite as error:
            return visits, f"{error} at step {len(visits) - 1}, so tuning stopped and kept the best agent so far."
    return visits, None


def _finalists(visits: list[search.Visit]) -> list[dict[str, np.ndarray]]:
    """The last point of each stage, and the one that looked best."""
    last = {visit.stage: i for i, visit in enumerate(visits)}.values()
    best = sorted(range(len(visits)), key=lambda i: np.nan_to_num(visits[i].regret, nan=np.inf))[:1]
    return [visits[i].point for i in sorted({*last, *best}, reverse=True)]


def _history(objective: Objective, visits: list[search.Visit]) -> xr.Dataset:
    values = [objective.values(visit.point) for visit in visits]
    data = {name: (("step",), np.array([getattr(visit, name) for visit in visits])) for name in ("regret", "stderr")}
    for name, start in objective.start.items():
        dims = "step", *(f"{name}_axis_{i}" for i in range(start.ndim))
        data[name] = dims, np.reshape([value[name] for value in values], (len(visits), *start.shape))  # type: ignore[assignment]
    return xr.Dataset(data, {"step": np.arange(len(visits)), "stage": ("step", [visit.stage for visit in visits])})


def _coordinates(
    agent: Agent, problem: MDP | Prior, learn: Iterable[str] | str | None, bounds: Mapping[str, Bounds]
) -> list[Coordinate]:
    known, scale = parameters(agent), float(task_of(problem).reward_scale)
    chosen = {parameter.name: parameter for parameter in choose("learn", known if learn is None else learn, known)}
    if not chosen:
        raise ValueError(f"There is nothing to tune: learn is empty, or {type(agent).__name__} has no real parameters.")
    choose("bounds", bounds, chosen)
    return [Coordinate.of(parameter, bounds.get(name), scale) for name, parameter in chosen.items()]


def _checked_optimizer(optimizer: optax.GradientTransformation | None, steps: int) -> optax.GradientTransformation:
    if optimizer is None:
        return optax.adam(optax.cosine_decay_schedule(LEARNING_RATE, max(steps, 1)), b2=0.99)
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise TypeError(f"optimizer must be an Optax optimiser, such as optax.adam(0.1), not {optimizer!r:.60}.")
    return optimizer
