"""`bayes_regret`, which JAX can differentiate, and `regret_gradient`, which adds standard errors."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxpsrl import _checks
from jaxpsrl._compiler import is_tracing
from jaxpsrl._record import Record, by_path
from jaxpsrl.agents import Agent
from jaxpsrl.models import MDP
from jaxpsrl.priors.base import Prior
from jaxpsrl.priors.offsets import require_visible_gaps
from jaxpsrl.simulation.job import NEEDS_VALUES, Job, members
from jaxpsrl.simulation.simulate import MOST_STEPS, require_types
from jaxpsrl.tuning import rules
from jaxpsrl.tuning.average import REGRET, Moments, Trial, average, average_alone, while_scoring
from jaxpsrl.tuning.estimator import REDUCTIONS
from jaxpsrl.tuning.parameters import choose, parameters, with_prior


@dataclass(frozen=True, eq=False)
class Gradient(Record):
    """BayesRegret and its derivative by each named parameter, with their standard errors."""

    value: Array
    value_stderr: Array
    gradient: dict[str, Array]
    stderr: dict[str, Array]


def bayes_regret(key: Array, agent: Agent, problem: MDP | Prior, *, episodes: int, runs: int = 1024) -> Array:
    """The mean total regret of many runs: a pure function for `jit` and `vmap`, whose `jax.grad` is unbiased.

    The gradient is the score-function estimate, not the derivative of this one sample, which is 0. A parameter that
    has none raises ValueError; docs/tuning.md lists those that do.

    Args:
        key: a JAX key. `jax.random.key(seed)` plays the runs of `simulate` with that seed.
        problem: a prior, an MDP, or a batch. Each member of a batch gets `runs` runs, and the result is their mean.
    """
    return _regret(checked_trial(key, agent, problem, episodes, runs))


def regret_gradient(
    key: Array,
    agent: Agent,
    problem: MDP | Prior,
    *,
    episodes: int,
    runs: int = 1024,
    by: Iterable[str] | str | None = None,
    reductions: Iterable[str] | str = REDUCTIONS,
) -> Gradient:
    """`bayes_regret` and its gradient by the agent's parameters, with standard errors.

    Args:
        by: names such as "std" or "epsilon". By default, all that have a gradient.
        reductions: the variance reductions to use, of "regret_to_go", "baseline" and "integration".
    """
    used = frozenset([reductions] if isinstance(reductions, str) else reductions)
    if unknown := used.difference(REDUCTIONS):
        raise ValueError(f"reductions takes {', '.join(map(repr, REDUCTIONS))}, not {min(unknown)!r}.")
    require_types(agent, problem)
    explicit = with_prior(agent, problem)
    known = parameters(explicit)
    chosen = choose("by", known if by is None else by, known)
    # A default prior is written out only if it is asked for: on a batch it differs from member to member.
    written = by_path(agent).keys() >= {parameter.path for parameter in chosen}
    trial = checked_trial(key, agent if written else explicit, problem, episodes, runs, used)
    paths = {parameter.name: parameter.source for parameter in chosen}
    if by is None:
        allowed = rules.Rules(trial.job, trial.depends)
        paths = {name: path for name, path in paths.items() if allowed.has_gradient(path)} or paths
    found = _estimate(trial, paths.values())
    if by is None:
        paths = {name: path for name, path in paths.items() if not _is_nan(found[path].mean)} or paths
    _require_numbers(found, paths.values())
    means, errors = ({name: getattr(found[path], kind) for name, path in paths.items()} for kind in ("mean", "stderr"))
    return Gradient(found[REGRET].mean, found[REGRET].stderr, means, errors)


def checked_trial(
    key: Array, agent: Agent, problem: MDP | Prior, episodes: int, runs: int, reductions: Iterable[str] = REDUCTIONS
) -> Trial:
    require_types(agent, problem)
    require_visible_gaps(problem)
    if _checks.is_traced((episodes, runs)):
        raise TypeError("episodes and runs must be Python integers. Under jax.jit, make them static.")
    episodes = _checks.integer("episodes", episodes, most=MOST_STEPS // problem.horizon)
    runs = _checks.integer("runs", runs, most=2**30 // members(problem))
    single = isinstance(problem, MDP) and not problem.batch_shape and not _checks.is_traced(problem.table)
    with jax.ensure_compile_time_eval():
        with contextlib.suppress(*NEEDS_VALUES):  # as with every other check, traced values pass
            agent.check(problem)
        try:
            agent = agent.prepare(problem, episodes)
        except NEEDS_VALUES as error:
            raise ValueError(
                f"{type(agent).__name__} prepares outside JAX, so neither it nor the problem can be traced, and it has "
                f"no gradient. {rules.REMEDY}"
            ) from error
    successors = problem.short_lists() if single else None  # type: ignore[union-attr]
    with while_scoring(frozenset(reductions)):
        job = Job.of(agent, problem, episodes, _threefry(key), successors)
    return Trial.of(job, runs, frozenset(reductions))


def _threefry(key: Any) -> Array:
    typed = isinstance(key, Array) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    if not typed and getattr(key, "dtype", None) == jnp.uint32 and key.ndim == 1:
        key, typed = jax.random.wrap_key_data(key), True
    if not typed or key.shape:
        raise TypeError(f"key must be one JAX key, such as jax.random.key(0), not {key!r:.60}. For many, use jax.vmap.")
    words = jax.random.key_data(key)
    return jax.random.wrap_key_data(
        words if len(words) == 2 else jax.random.bits(key, (2,), jnp.uint32), impl="threefry2x32"
    )


@jax.custom_jvp
def _regret(trial: Trial) -> Array:
    return _estimate(trial, ())[REGRET].mean


def _regret_jvp(primals: tuple[Trial], tangents: tuple[Trial]) -> tuple[Array, Array]:
    moving = {
        path: tangent
        for path, tangent in by_path(tangents[0].job).items()
        if not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
    }
    found = _estimate(*primals, moving)
    _require_numbers(found, moving)
    change = sum(((found[path].mean * tangent).sum() for path, tangent in moving.items()), jnp.float32(0))
    return found[REGRET].mean, change.astype(jnp.float32)


_regret.defjvp(_regret_jvp, symbolic_zeros=True)


def _estimate(trial: Trial, paths: Iterable[str]) -> dict[str, Moments]:
    """What cannot be estimated raises ValueError, or is NaN where that depends on traced values or shows in play."""
    allowed, paths = rules.Rules(trial.job, trial.depends), list(paths)
    for path in paths:
        allowed.require_gradient(path)
    trial = trial.replace(paths=tuple(sorted(path for path in paths if not allowed.is_inert(path))))
    found = _average(trial) if is_tracing() or _checks.is_traced(trial) else average_alone(trial)
    regret = found[REGRET]
    if _is_nan(regret.mean):
        raise ValueError(
            "Regret is NaN: the agent's prior rules out the true MDP, or its policy is invalid. jp.simulate says which."
        )
    for path in paths:
        zeros = jnp.zeros_like(allowed.arrays[path])
        moments, known = found.get(path, Moments(regret.count, zeros, zeros)), allowed.known(path)
        mean = jnp.where(allowed.singular(path)[0], jnp.nan, jnp.where(known, 0, moments.mean)) + 0 * regret.mean
        found[path] = moments.replace(mean=mean, squares=jnp.where(known, 0, moments.squares))
    return found


def _require_numbers(found: dict[str, Moments], paths: Iterable[str]) -> None:
    for path in paths:
        if _is_nan(found[path].mean):
            raise ValueError(rules.no_gradient(path, rules.CERTAIN))


def _is_nan(x: Array) -> bool:
    """As far as is known: a traced value may be."""
    return not _checks.is_traced(x) and bool(np.isnan(np.asarray(x)).any())


_average = jax.custom_jvp(jax.jit(lambda trial: average(trial, own_program=False)))


@_average.defjvp
def _refuse(primals: Any, tangents: Any) -> NoReturn:
    raise ValueError("The gradient of regret cannot be differentiated again. Apply jax.grad once, to bayes_regret.")
