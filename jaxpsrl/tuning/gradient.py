"""`bayes_regret`, which JAX can differentiate, and `regret_gradient`, which adds standard errors."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxpsrl import _checks
from jaxpsrl._record import Record
from jaxpsrl.agents import Agent
from jaxpsrl.mdp import MDP
from jaxpsrl.priors.base import Prior
from jaxpsrl.priors.offsets import require_visible_gaps
from jaxpsrl.simulation.loop import Job
from jaxpsrl.simulation.simulate import MOST_STEPS, members, require_types
from jaxpsrl.simulation.world import list_successors
from jaxpsrl.tuning import rules
from jaxpsrl.tuning.average import REGRET, Moments, Request, average
from jaxpsrl.tuning.estimator import REDUCTIONS
from jaxpsrl.tuning.leaves import by_path, sum_to
from jaxpsrl.tuning.parameters import choose, parameters, with_prior

NEEDS_VALUES = jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError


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
    request = checked_request(key, agent, problem, episodes, runs)
    return _regret(request, _sources(request.job.agent, request.job.problem, request.job.episodes))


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
    request = checked_request(key, agent, problem, episodes, runs)
    used = frozenset([reductions] if isinstance(reductions, str) else reductions)
    if unknown := used.difference(REDUCTIONS):
        raise ValueError(f"reductions takes {', '.join(map(repr, REDUCTIONS))}, not {min(unknown)!r}.")
    of = _sources(request.job.agent, request.job.problem, request.job.episodes)
    known = parameters(with_prior(agent, problem))
    if by is None:
        by = [name for name, parameter in known.items() if rules.is_scored(parameter.source, of)] or list(known)
    paths = {parameter.name: parameter.source for parameter in choose("by", by, known)}
    found = _estimate(request.replace(reductions=used), of, paths.values())
    means, errors = ({name: getattr(found[path], kind) for name, path in paths.items()} for kind in ("mean", "stderr"))
    return Gradient(found[REGRET].mean, found[REGRET].stderr, means, errors)


def checked_request(key: Array, agent: Agent, problem: MDP | Prior, episodes: int, runs: int) -> Request:
    require_types(agent, problem)
    require_visible_gaps(problem)
    if _checks.is_traced((episodes, runs)):
        raise TypeError("episodes and runs must be Python integers. Under jax.jit, make them static.")
    episodes = _checks.integer("episodes", episodes, most=MOST_STEPS // problem.horizon)
    runs = _checks.integer("runs", runs, most=2**30 // members(problem))
    single = isinstance(problem, MDP) and not problem.batch_shape and not _checks.is_traced(problem.transitions)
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
    successors = list_successors(problem) if single else None  # type: ignore[arg-type]
    job = Job(agent, problem, jnp.int32(episodes), _threefry(key), successors)
    return Request.of(jax.tree.map(jnp.asarray, job), runs)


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


_sources = jax.jit(rules.sources)


@jax.custom_jvp
def _regret(request: Request, of: rules.Sources) -> Array:
    """The request's own arrays reach regret only through the sources, so only those are differentiated."""
    return _estimate(request, of, ())[REGRET].mean


def _regret_jvp(primals: tuple[Request, rules.Sources], tangents: tuple[Request, rules.Sources]) -> tuple[Array, Array]:
    moving = {
        path: tangent
        for path, tangent in by_path(tangents[1]).items()
        if not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
    }
    found = _estimate(*primals, moving)
    change = sum(((found[path].mean * tangent).sum() for path, tangent in moving.items()), jnp.float32(0))
    return found[REGRET].mean, change.astype(jnp.float32)


_regret.defjvp(_regret_jvp, symbolic_zeros=True)


def _estimate(request: Request, of: rules.Sources, paths: Iterable[str]) -> dict[str, Moments]:
    """What cannot be estimated raises ValueError, or is NaN where that depends on traced values."""
    leaves, blanks = by_path(of), {}
    for path in paths:
        rules.require_gradient(path, of)
        blank = jnp.where(rules.singular(path, of)[0], jnp.nan, jnp.zeros_like(leaves[path]))
        blanks[path] = sum_to(blank, leaves[path].shape)
    try:
        found = _average(request.replace(paths=tuple(sorted(path for path in blanks if not rules.is_inert(path, of)))))
    except jax.errors.UnexpectedTracerError as error:
        raise ValueError(
            "Regret has no gradient by a value that one of the agent's functions closes over. Hold it fixed, or make "
            "it a field of the agent, so that jp.tune can search for it."
        ) from error
    regret = found[REGRET]
    if not _checks.is_traced(regret.mean) and jnp.isnan(regret.mean):
        raise ValueError(
            "Regret is NaN: the agent's prior rules out the true MDP, or its policy is invalid. jp.simulate says which."
        )
    for path, blank in blanks.items():
        moments = found.get(path, Moments(regret.count, blank, blank))
        found[path] = moments.replace(mean=moments.mean + blank + 0 * regret.mean)
    return found


_average = jax.custom_jvp(jax.jit(average))


@_average.defjvp
def _refuse(primals: Any, tangents: Any) -> NoReturn:
    raise ValueError("The gradient of regret cannot be differentiated again. Apply jax.grad once, to bayes_regret.")
