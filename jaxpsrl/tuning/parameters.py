"""An agent's tunable parameters: their names, and the free coordinates in which every value is valid."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from jaxpsrl import _checks
from jaxpsrl._checks import LARGEST
from jaxpsrl._precision import Sum
from jaxpsrl._record import Record, by_path
from jaxpsrl.agents import Agent, Task
from jaxpsrl.models import MDP, Setting, Trajectory
from jaxpsrl.priors import Conjugate, Prior, mixture
from jaxpsrl.priors.listed import OpenSupport
from jaxpsrl.priors.unsized import Unsized

Bounds = tuple[float, float]

REAL, POSITIVE = (-LARGEST, LARGEST), (0.0, LARGEST)
REACH = 30.0  # a free number beyond this would give a value that the priors refuse
OFF_THE_EDGE = 0.01
RANGE_DEVIATIONS = 6  # a Normal prior's reward range spans so many
MEAN, WEIGHTS = "prior.rewards.mean", "prior.log_weights"
SIGNED = MEAN, "prior.transitions.decay"


@dataclass(frozen=True)
class Parameter:
    """One array of an agent. `bounds` is None unless its class declares them."""

    name: str
    path: str
    value: Any
    bounds: Bounds | None

    @property
    def held(self) -> np.ndarray:
        """Entries that keep their value. A 0 in a prior is knowledge: a move ruled out, or a reward known."""
        if self.path.endswith(WEIGHTS):
            return np.isneginf(self.value)
        return (np.asarray(self.value) == 0) & ("prior." in self.path and not self.path.endswith(SIGNED))

    @property
    def source(self) -> str:
        """Its path in a job."""
        return f"agent.{self.path}"


def with_prior(agent: Agent, problem: MDP | Prior) -> Agent:
    """The agent with its default prior written out. On a batch, that is one prior for the whole batch's rewards."""
    changes: dict[str, Agent | Prior] = {}
    fields: tuple[dataclasses.Field, ...] = dataclasses.fields(agent) if dataclasses.is_dataclass(agent) else ()
    for field in fields:
        if isinstance(value := getattr(agent, field.name), Agent):
            changes[field.name] = with_prior(value, problem)
        elif isinstance(value, Unsized | Conjugate) or (value is None and field.metadata.get("default_prior")):
            changes[field.name] = _written_out(value, problem)
    return agent.replace(**changes)


def _written_out(prior: Prior | None, problem: MDP | Prior) -> Prior:
    """With its sizes, and with every hyperparameter as an array."""
    if prior is None or isinstance(prior, Unsized):
        prior = task_of(problem).belief(prior)
    is_open = isinstance(prior, Conjugate) and isinstance(prior.transitions, OpenSupport)
    return prior.replace(transitions=prior.transitions.whole()) if is_open else prior  # type: ignore[attr-defined]


def task_of(problem: MDP | Prior) -> Task:
    if not isinstance(problem, MDP) or not problem.batch_shape:
        return Task.of(problem, 1)
    names = problem.setting.replace(mask=None, terminal_rewards=None)  # the members' may differ
    task = Task.of(mixture(problem.replace(setting=names)).mean(), 1)
    return task.replace(by_move=problem.move_rewards is not None, noise_std=jax.vmap(MDP.noise_level)(problem).max())


def parameters(agent: Agent) -> dict[str, Parameter]:
    """Its arrays of floats, other than models and data. Each goes by its field's name, or its path if two share one."""
    found = {
        path: leaf
        for path, leaf in by_path(agent, lambda x: isinstance(x, MDP | Setting | Trajectory | Sum)).items()
        if not isinstance(leaf, Record)
        and jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
        and not path.endswith("prior.initial")
    }
    declared, fields = _declared_bounds(agent), {path: path.rpartition(".")[2] for path in found}
    uses = Counter(fields.values())
    names = {path: field if uses[field] == 1 and field.isidentifier() else path for path, field in fields.items()}
    return {name: Parameter(name, path, found[path], declared.get(path)) for path, name in names.items()}


def choose(argument: str, names: Iterable[str] | str, known: Mapping[str, Parameter]) -> list[Parameter]:
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    if unknown := [name for name in names if name not in known]:
        listed = ", ".join(map(repr, known)) or "none"
        raise ValueError(f"{argument} names {unknown[0]!r}, but the agent's parameters are: {listed}.")
    return [known[name] for name in names]


@dataclass(frozen=True)
class Coordinate:
    """Maps free numbers to a parameter's values. A step of 1 is large but not absurd, whatever the rewards' scale.

    Its `kind` is "linear", in steps of `unit`; "log", above `low`; "logit", between `low` and `high`; or "weights".
    """

    parameter: Parameter
    kind: str
    low: float
    high: float
    unit: float

    @classmethod
    def of(cls, parameter: Parameter, bounds: Bounds | None, reward_scale: float) -> Coordinate:
        value, path = np.asarray(parameter.value), parameter.path
        # Where nothing is declared, a number that starts positive stays positive.
        positive = value.min() >= 0 and (value.max() > 0 or "prior." in path)
        guess = POSITIVE if positive and not path.endswith(SIGNED) else REAL
        low, high = parameter.bounds or guess
        weights = path.endswith(WEIGHTS)
        if bounds is not None:
            if weights:
                raise ValueError("A mixture's log_weights take no bounds.")
            valid = parameter.bounds or (guess if "prior." in path else REAL)
            low, high = _checked_bounds(parameter, bounds, valid)
        if weights:
            return cls(parameter, "weights", *REAL, 1.0)
        kind = "linear" if low <= -LARGEST else "log" if high >= LARGEST else "logit"
        return cls(parameter, kind, low, high, reward_scale / RANGE_DEVIATIONS if path.endswith(MEAN) else 1.0)

    @property
    def start(self) -> np.ndarray:
        value = np.asarray(self.parameter.value, np.float64)
        if self.kind in ("linear", "weights"):
            return np.where(self.parameter.held, 0, value / self.unit)
        # No free number maps to a bound, such as epsilon = 0.
        above = np.where(value > np.float32(self.low), value - self.low, OFF_THE_EDGE * min(1, self.high - self.low))
        if self.kind == "log":
            return np.log(above)
        return scipy.special.logit(
            np.where(value < np.float32(self.high), above / (self.high - self.low), 1 - OFF_THE_EDGE)
        )

    def value(self, free: Any) -> np.ndarray:
        free = np.asarray(free, np.float64)
        if self.kind == "weights":
            return scipy.special.log_softmax(np.where(self.parameter.held, -np.inf, free)).astype(np.float32)
        if self.kind == "linear":
            value = free * self.unit
        elif self.kind == "log":
            value = self.low + np.exp(free.clip(-REACH, REACH))
        else:
            value = self.low + (self.high - self.low) * scipy.special.expit(free.clip(-REACH, REACH))
        return np.where(self.parameter.held, 0, value.clip(self.low, self.high)).astype(np.float32)

    def slope(self, free: Any) -> np.ndarray:
        """The derivative of `value`. Regret ignores the total of mixture weights, so theirs can be 1."""
        above = self.value(free) - self.low
        slopes = {"log": above, "logit": above * (1 - above / (self.high - self.low))}
        return np.where(self.parameter.held, 0, slopes.get(self.kind, self.unit))


def _checked_bounds(parameter: Parameter, bounds: Any, valid: Bounds) -> Bounds:
    """What the user's bounds leave of the valid range."""
    name, limits = parameter.name, _checks.real_array(f"The bounds of {parameter.name}", bounds)
    if limits.shape != (2,) or not max(limits[0], valid[0]) < min(limits[1], valid[1]):
        rule = f"a pair (least, greatest) that overlaps {valid[0]:g} to {valid[1]:g}"
        raise ValueError(f"The bounds of {name} must be {rule}, not {bounds!r}.")
    low, high = limits.clip(*valid).tolist()
    least, most = np.float32(low), np.float32(high)
    rule = f"inside its bounds, from {low:g} to {high:g}"
    _checks.require(
        name, np.asarray(parameter.value, np.float32), lambda x: (least <= x) & (x <= most) | parameter.held, rule
    )
    return low, high


def _declared_bounds(agent: Any, prefix: str = "") -> dict[str, Bounds]:
    bounds = {}
    for field in dataclasses.fields(agent) if dataclasses.is_dataclass(agent) else ():
        if "bounds" in field.metadata:
            bounds[prefix + field.name] = field.metadata["bounds"]
        elif isinstance(inner := getattr(agent, field.name), Agent):
            bounds |= _declared_bounds(inner, f"{prefix}{field.name}.")
    return bounds
