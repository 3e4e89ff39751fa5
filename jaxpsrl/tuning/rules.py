"""Which parameters have a gradient, and why the others have none. A parameter is a path into a job."""

from fnmatch import fnmatchcase

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._record import by_path
from jaxpsrl.simulation.job import Job
from jaxpsrl.tuning.dependence import Dependence

DEVIATIONS = "*.rewards.std", "*.rewards.noise_std", "problem.reward_std"
DATA = "*.rewards.seen.*", "*.rewards.squares.*"

REMEDY = "Hold it fixed, or let jp.tune search for it."
CERTAIN = "it is 0, or moves a mean whose std is 0 or a probability that is 0: nothing random then depends on it"


class Rules:
    def __init__(self, job: Job, depends: Dependence) -> None:
        self.arrays, self.depends, self.agent = by_path(job), depends, job.culprit.name.partition(".")[0]

    def is_inert(self, path: str) -> bool:
        """Whether there is nothing to estimate."""
        return path not in self.depends.used | self.depends.given or _matches(path, DATA)

    def has_gradient(self, path: str) -> bool:
        """Whether it has one at its present value, as far as can be told without playing."""
        return self._refusal(path) is None

    def require_gradient(self, path: str) -> None:
        if refusal := self._refusal(path):
            raise ValueError(refusal)

    def known(self, path: str) -> Array | bool:
        """A 0 in only some entries of a deviation marks what is known, and those entries get a gradient of 0."""
        return _matches(path, DEVIATIONS) and self.arrays[path] == 0

    def singular(self, path: str) -> tuple[Array | bool, str]:
        """Where a parameter that has a gradient elsewhere has none, because nothing random depends on it, and why."""
        if _matches(path, DATA):
            visits = self.arrays[f"{path.rpartition('.rewards.')[0]}.rewards.seen.visits"]
            return visits > 0, "it holds observed rewards"
        return path in self.depends.used and jnp.all(self.known(path)), "it is 0"

    def _refusal(self, path: str) -> str | None:
        if path in self.depends.given and not _matches(path, DATA):
            return (
                f"Regret has no gradient by {describe(path)}, which moves the true MDP directly. A problem has one by "
                "the parameters of its draws from jp.random, and by its noise. Hold the rest fixed; jp.tune searches "
                "only for an agent's parameters."
            )
        if path in self.depends.jumps and not _matches(path, DATA):
            told = ", through what the agent is told of the problem" if path.startswith("problem.") else ""
            return (
                f"{self.agent} has no gradient by {describe(path)}: it moves an argmax, a comparison or a rounding "
                f"directly{told}. A parameter must act only through action probabilities and draws from jp.random or "
                f"a prior. {REMEDY}"
            )
        where, why = self.singular(path)
        return no_gradient(path, why) if not _checks.is_traced(where) and np.any(np.asarray(where)) else None


def no_gradient(path: str, why: str) -> str:
    return f"Regret has no gradient by {describe(path)} where {why}. {REMEDY}"


def describe(path: str) -> str:
    if path.startswith("problem."):
        return f"the problem's {path.removeprefix('problem.')}"
    if not path.startswith("agent."):
        return "a value that one of the methods closes over"
    own = path.rpartition("agent.")[2]
    return f"its prior's {own.removeprefix('prior.')}" if own.startswith("prior.") else f"its {own}"


def _matches(path: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)
