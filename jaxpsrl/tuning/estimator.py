"""The score-function estimator, for one run.

The gradient of a run is Σ_k (Δ_k - b_k) e_k, plus the derivative of each Δ_k through a smooth policy. The trace e_k
sums the scores of all that was drawn before episode k was played, and b_k is the mean regret of other runs. That is
each score times its regret-to-go, summed forwards, so no episode is stored or played twice.

Parameters also act through the agent's state. Mostly it only holds them, or adds counts to them. Then each episode is
differentiated in reverse by those parts of the state, and `init` once at the end. Otherwise the state's derivative by
every parameter is carried forwards, at a cost that grows with their number.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxpsrl._compiler import mean_of_other_runs
from jaxpsrl._compiler.graph import graph_of
from jaxpsrl._precision import Sum
from jaxpsrl._record import by_path, with_leaves
from jaxpsrl.simulation import loop
from jaxpsrl.simulation.episode import play_episode
from jaxpsrl.simulation.job import Arrays, Job, State
from jaxpsrl.simulation.world import World
from jaxpsrl.tuning.dependence import Dependence
from jaxpsrl.tuning.scores import Scores, with_scores

REDUCTIONS: tuple[str, ...] = ("regret_to_go", "baseline", "integration")


class Sources(NamedTuple):
    """What an episode is differentiated by: the job's parameters, parts of the state, and the true MDP's noise."""

    job: Arrays
    state: dict[int, Array]
    reward_std: Array | None


class Slopes(NamedTuple):
    """The derivatives of an episode's regret and scores, each a pytree of one kind."""

    regret: Any
    early: Any
    late: Any
    atoms: Any


class Totals(NamedTuple):
    regret: Sum
    trace: Any
    gradient: Any
    atoms: Any


def estimate(
    job: Job, number: Array, member: Array, paths: tuple[str, ...], depends: Dependence, reductions: frozenset[str]
) -> tuple[Array, Arrays]:
    """A run's regret and its estimate of the gradient.

    The regret is NaN if the agent's prior was contradicted, and so is the gradient where it moves something certain.
    """
    parameters = {path: by_path(job)[path] for path in paths}
    moving = [i for i, found in enumerate(depends.state) if found.intersection(paths)]
    of_problem = any(path.startswith(("problem.", "begin.")) for path in paths)

    def begin(parameters: Arrays) -> tuple[tuple[Sources, Scores], tuple[World, loop.Run]]:
        (world, run), scores = with_scores(loop.start, with_leaves(job, parameters), number, member)
        own = {path: x for path, x in parameters.items() if not path.startswith(("problem.", "begin."))}
        sources = Sources(own, {i: run.state[i] for i in moving}, world.reward_std if of_problem else None)
        return (sources, scores), (world, run)

    (first, _), pull, (world, run) = jax.vjp(begin, parameters, has_aux=True)

    def play(sources: Sources, state: State, episode: Array) -> tuple[tuple[Slopes, Sources], tuple[Array, State]]:
        """It is differentiated, so its `Slopes` are the regret and the scores themselves."""
        own_world = world if sources.reward_std is None else world.replace(reward_std=sources.reward_std)
        state = [sources.state.get(i, x) for i, x in enumerate(state)]
        key = jax.random.fold_in(run.key, episode)
        (after, regret), scores = with_scores(_episode, with_leaves(job, sources.job), own_world, state, key)
        return (Slopes(regret, *scores), sources._replace(state={i: after[i] for i in moving})), (regret, after)

    def now(state: State) -> Sources:
        return first._replace(state={i: state[i] for i in moving})

    def pulled(sources: Sources | None = None, **scores: Array) -> Arrays:
        """By the parameters, from the derivatives by the first sources and by the scores of what `begin` drew."""
        sources = jax.tree.map(jnp.zeros_like, first) if sources is None else sources
        return pull((sources, Scores.zeros()._replace(**scores)))[0]

    flat, unflatten = ravel_pytree(parameters)
    smooth = bool(depends.direct.intersection(paths))
    differentiate: Callable[..., Any]
    by_parameters: Callable[[Any], Arrays]
    if paths and (
        (smooth and flat.size == 1) or not _holds_sources(lambda x: play(x, run.state, job.episodes)[0][1], first)
    ):
        tangents = jax.jacfwd(lambda flat: begin(unflatten(flat))[0][0])(flat)
        differentiate, zeros, by_parameters = _forwards, jnp.zeros_like(flat), unflatten
    else:
        tangents, differentiate, zeros, by_parameters = None, _backwards, jax.tree.map(jnp.zeros_like, first), pulled

    def centred(regret: Array) -> Array:
        return regret - mean_of_other_runs(regret) if "baseline" in reductions else regret

    def step(episode: Array, carry: tuple[State, Any, Totals]) -> tuple[State, Any, Totals]:
        state, tangents, totals = carry
        slopes, tangents, (regret, state) = differentiate(lambda x: play(x, state, episode), now(state), tangents)
        trace, gradient = _add(totals.trace, slopes.early), _add(totals.gradient, slopes.regret)
        if "regret_to_go" in reductions:
            gradient = _add(gradient, trace, centred(regret))
        # Actions and rewards change only later regret: the episode's own is exact.
        totals = Totals(totals.regret.add(regret), _add(trace, slopes.late), gradient, _add(totals.atoms, slopes.atoms))
        return state, tangents, totals

    start = run.state, tangents, Totals(Sum.zeros(), zeros, zeros, zeros)
    state, _, totals = lax.fori_loop(jnp.int32(0), job.episodes, step, start)
    total = centred(totals.regret.value)
    gradient = totals.gradient if "regret_to_go" in reductions else _add(totals.gradient, totals.trace, total)
    gradient = _add(by_parameters(gradient), pulled(early=total))
    atoms = _add(by_parameters(totals.atoms), pulled(atoms=jnp.float32(1)))
    regret = jnp.where(job.contradicted(state), jnp.nan, totals.regret.value)
    return regret, {path: jnp.where(atoms[path] == 0, gradient[path], jnp.nan) for path in paths}


def _episode(job: Job, world: World, state: State, key: Array) -> tuple[State, Array]:
    played = play_episode(job, world, state, key)
    return played.state, played.regret


def _holds_sources(update: Callable[[Sources], Sources], sources: Sources) -> bool:
    """Whether the derivative of the sources after an episode by those before it is the identity."""
    graph = graph_of(jax.make_jaxpr(lambda tangents: jax.jvp(update, (sources,), (tangents,))[1])(sources))
    return all(after is before for after, before in zip(graph.outputs, graph.inputs, strict=True))


def _backwards(play: Callable[[Sources], Any], sources: Sources, _: None) -> tuple[Slopes, None, Any]:
    def outputs(sources: Sources) -> tuple[Slopes, Any]:
        (values, _), rest = play(sources)
        return values, rest

    _, linear, rest = jax.linearize(outputs, sources, has_aux=True)
    # One at a time, so that each goes back only through what it depends on.
    pulls = (jax.linear_transpose(lambda x, i=i: linear(x)[i], sources) for i in range(len(Slopes._fields)))
    return Slopes(*(pull(jnp.float32(1))[0] for pull in pulls)), None, rest


def _forwards(play: Callable[[Sources], Any], sources: Sources, tangents: Sources) -> tuple[Slopes, Sources, Any]:
    def along(tangent: Sources) -> tuple[tuple[Slopes, Sources], Any]:
        return jax.jvp(play, (sources,), (tangent,), has_aux=True)[1:]

    (slopes, tangents), rest = jax.vmap(along, -1, (-1, None))(tangents)
    return slopes, tangents, rest


def _add(totals: Any, terms: Any, factor: Array | None = None) -> Any:
    return jax.tree.map(lambda total, term: total + (term if factor is None else factor * term), totals, terms)
