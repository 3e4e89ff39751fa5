"""The two stages of tuning. Each yields the points that it visits."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
lazy import optax

from jaxpsrl.tuning.objective import Objective, Point, mean_and_error

JUMPS = 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 8.0, -8.0, 16.0, -16.0
SCAN_SHARE = 1 / 4  # of the runs of a step
REVIEW_STEPS = 10
METHODS = ("auto", "score", "differences")
CLEAR = 2.0  # standard errors


class Visit(NamedTuple):
    stage: str
    point: Point
    regret: float
    stderr: float


class NotFinite(ArithmeticError):
    """Descent cannot go on."""


def scan(objective: Objective, point: Point, rounds: int) -> Iterator[Visit]:
    """Take the best of some long jumps while it is clearly better, on common random numbers.

    A poor start often lies on a plateau, where the agent ignores its data or always explores, and a slope is all noise.
    """
    names = [name for name in objective.names if objective.coordinates[name].kind != "weights"]
    deviations = [name for name in names if name in ("std", "noise_std")]
    # Only the ratio of these two decides how fast the mean learns, so good values lie along a narrow valley.
    groups = [[name] for name in names] + [deviations] * (len(deviations) == 2)
    for left in range(rounds, -1, -1) if rounds else ():
        seed, began = objective.new_seed(), point
        here = objective.regrets(objective.agent_at(point), seed, SCAN_SHARE)
        yield Visit("scan", point, *mean_and_error(here))
        if not left:
            return
        trials = [
            point | {name: point[name] + jump for name in group} for jump, group in itertools.product(JUMPS, groups)
        ]
        regrets = [objective.regrets(objective.agent_at(trial), seed, SCAN_SHARE) for trial in trials]
        best = min(regrets, key=np.mean, default=here)
        # The shortest jump that is about as good as the best stays off the next plateau.
        point = next(trial for trial, x in zip([point, *trials], [here, *regrets], strict=True) if not _worse(x, best))
        if point is began:
            return


def descend(
    objective: Objective, point: Point, optimizer: optax.GradientTransformation, steps: int, method: str
) -> Iterator[Visit]:
    """Follow the slopes, on new runs at every step."""
    update = jax.jit(optax.with_extra_args_support(optimizer).update)
    state, scored = optimizer.init(_single(point)), [] if method == "differences" else list(objective.scored)
    for step in range(steps):
        if method == "auto" and objective.scored and step % REVIEW_STEPS == 0:
            scored = _better_by_score(objective, point)
        found = [objective.by_score(point)] if scored else []
        if rest := [name for name in objective.names if name not in scored]:
            found.append(objective.by_differences(point, rest))
        regret, slopes = found[0].regret, {name: np.zeros_like(free) for name, free in point.items()}
        for estimate in found:
            slopes |= estimate.slopes
        yield Visit("descent", point, regret, found[0].stderr)
        _require_finite("gradient by", slopes)
        changes, state = update(_single(slopes), state, _single(point), value=np.float32(regret))
        point = {name: free + np.asarray(changes[name]) for name, free in point.items()}
        _require_finite("optimiser's step in", point)


def _better_by_score(objective: Objective, point: Point) -> list[str]:
    """The score's noise grows as a prior narrows, and that of differences with the number of entries."""
    score, differences = objective.by_score(point), objective.by_differences(point, objective.names)
    # A score that is not finite stays, so that the next step reports it.
    return [name for name, variance in score.variances.items() if not differences.variances[name] < variance < np.inf]


def _worse(regrets: np.ndarray, others: np.ndarray) -> bool:
    gap, error = mean_and_error(regrets - others)
    return gap > CLEAR * error


def _single(point: Point) -> Point:
    return {name: np.asarray(free, np.float32) for name, free in point.items()}


def _require_finite(what: str, point: Point) -> None:
    if names := [name for name, x in point.items() if not np.isfinite(x).all()]:
        raise NotFinite(f"The {what} {' and '.join(names)} is not finite")
