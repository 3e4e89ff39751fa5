"""The score-function estimator, for one chunk of runs. Pure JAX; every array ends in the chunk's run axis.

The gradient of a run is Σ_k (Δ_k - b_k) e_k, plus the derivative of each Δ_k through a smooth policy. The trace e_k
sums the scores of all that was drawn before episode k was played, and b_k is the mean regret of the chunk's other runs.
That is each score times its regret-to-go, summed forwards, so no episode is stored or played twice.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import Sum, fold, for_runs, map_runs, settle, take
from jaxpsrl.agents import Agent
from jaxpsrl.mdp import MDP
from jaxpsrl.priors import Conjugate
from jaxpsrl.priors.base import Prior, beliefs_in, sample_runs
from jaxpsrl.priors.mixtures import share_members
from jaxpsrl.priors.transitions import Dirichlet
from jaxpsrl.random._stream import Stream
from jaxpsrl.simulation import loop
from jaxpsrl.simulation.episode import Episode, play_episode
from jaxpsrl.simulation.world import World
from jaxpsrl.tuning import rules, scores
from jaxpsrl.tuning.leaves import by_path, sum_to, with_leaves

REDUCTIONS = ("regret_to_go", "baseline", "integration")

Terms = dict[str, Array]
"""An array for each path of `rules.sources`."""


class _Carry(NamedTuple):
    state: Any
    total: Sum
    trace: Terms
    gradient: Terms


def play_chunk(
    job: loop.Job, run: Array, member: Array, paths: tuple[str, ...], reductions: frozenset[str]
) -> tuple[Array, Terms]:
    """Each run's regret and its estimate of the gradient. The regret is NaN if the agent's prior was contradicted."""
    (world, runs), width, integrate = loop.start(job, run, member), len(run), "integration" in reductions
    agent, rule = rules.learner(job.agent), rules.rule_for(rules.learner(job.agent))
    of_agent = [path for path in paths if not path.startswith("problem.")]
    of_noise = [path for path in paths if path in rules.NOISE]
    problem = {"problem": share_members(for_runs(job.problem, width))}
    truth, of_truth = _truth(job, problem, runs.stream, [path for path in paths if path not in of_agent], integrate)

    def sources(state: Any) -> rules.Sources:
        return {"agent": for_runs(agent, width), "state": state}

    def centred(regret: Array) -> Array:
        # Leaving a run out of its own baseline is the same as this factor.
        return settle((regret - regret.mean()) * (width / (width - 1))) if "baseline" in reductions else regret

    def step(number: Array, carry: _Carry) -> _Carry:
        stream, of = runs.stream.child(number), sources(carry.state)
        drawn: Terms = {}
        if of_agent and rule.draw_score is None:
            played, direct, acted = _play_smooth(agent, world, carry.state, stream, of_agent)
        else:
            played, direct, acted = play_episode(agent, world, carry.state, stream), {}, {}
        if of_agent and (score := rule.draw_score):
            draw = played.plan.draw
            drawn = _derive(lambda of: score(of["agent"], of["state"], draw, integrate), of, of_agent)
        acted |= {path: scores.noise_score(truth, played.steps) for path in of_noise}

        trace, gradient = _add(carry.trace, drawn), _add(carry.gradient, direct)
        if "regret_to_go" in reductions:
            gradient = _add(gradient, trace, centred(played.regret))
        # Actions and rewards change only later regret: the episode's own is exact.
        return _Carry(played.state, carry.total.add(played.regret), _add(trace, acted), gradient)

    everything = sources(runs.state) | problem
    zeros = jax.tree.map(jnp.zeros_like, _expanded(everything, list(paths)))
    changing, total = {path: zeros[path] for path in of_agent + of_noise}, Sum.zeros((width,))
    state, total, trace, gradient = lax.fori_loop(
        jnp.int32(0), job.episodes, step, _Carry(runs.state, total, changing, changing)
    )
    gradient, leaves = _add(zeros | gradient, of_truth, centred(total.value)), by_path(everything)
    if "regret_to_go" not in reductions:
        gradient = _add(gradient, trace, centred(total.value))
    regret = jnp.where(_contradicted(state), jnp.nan, total.value)
    return regret, {path: sum_to(gradient[path], leaves[path].shape) for path in paths}


def _play_smooth(
    agent: Agent, world: World, state: Any, stream: Stream, paths: list[str]
) -> tuple[Episode, Terms, Terms]:
    """An episode, the derivative of its regret, and the score of its actions."""
    of = {"agent": agent, "state": state}

    def play(values: Terms) -> Any:
        new = _substitute(of, values)
        played = play_episode(new["agent"], world, new["state"], stream)
        taken = played.steps.pair_index(world.sizes._replace(stage_dependent=True))
        return (played.regret, fold(jnp.add, jnp.log(take(played.plan.policy, taken)), 0)), played

    # All runs share the agent's own numbers, so only forward mode keeps their terms apart. Each has its own state.
    direct, acted, numbers = {}, {}, [path for path in paths if path.startswith("agent.")]
    if tables := [path for path in paths if path not in numbers]:
        (regret, _), pull, played = jax.vjp(play, _expanded(of, tables), has_aux=True)
        one, zero = jnp.ones_like(regret), jnp.zeros_like(regret)
        (direct,), (acted,) = pull((one, zero)), pull((zero, one))
    for path in numbers:
        number = _expanded(of, [path])
        _, (direct[path], acted[path]), played = jax.jvp(play, (number,), ({path: jnp.float32(1)},), has_aux=True)
    # Hyperparameters never change, but may come back expanded.
    kept = jax.tree.map(lambda old, new: new if old.shape == new.shape else old, state, played.state)
    return played.replace(state=kept), direct, acted


def _truth(job: loop.Job, of: rules.Sources, stream: Stream, paths: list[str], integrate: bool) -> tuple[Any, Terms]:
    """The MDPs that `loop.start` made the world from, and their score."""
    if not paths or not isinstance(job.problem, Prior):
        return of["problem"], {}
    truth: MDP = sample_runs(of["problem"], loop.truth_stream(stream))
    return truth, _derive(lambda of: scores.mdp_score(of["problem"], truth, integrate), of, paths)


def _derive(score: Callable[[rules.Sources], Array], of: rules.Sources, paths: list[str]) -> Terms:
    return jax.grad(lambda values: score(_substitute(of, values)))(_expanded(of, paths))


def _expanded(of: rules.Sources, paths: list[str]) -> Terms:
    """Hyperparameters get an entry for each pair or move, so that the slow sum over them waits until the end."""
    shapes: dict[str, tuple[int, ...]] = {}
    for owner, prior in by_path(of, lambda x: isinstance(x, Prior)).items():
        if isinstance(prior, Conjugate):
            shapes |= dict.fromkeys(by_path({owner: {"rewards": prior.rewards}}), prior.rewards.visits.shape)
            if isinstance(prior.transitions, Dirichlet):
                shapes[f"{owner}.transitions.concentration"] = prior.transitions.counts.shape
    leaves = by_path(of)
    return {path: jnp.broadcast_to(leaves[path], shapes.get(path, leaves[path].shape)) for path in paths}


def _substitute(of: rules.Sources, values: Terms) -> rules.Sources:
    """A mixture's first log weights shift its present ones, which are then normalised. Other parameters are fixed."""
    normalised = {path: x - _log_total(x) for path, x in values.items() if path.endswith(".log_weights")}
    return with_leaves(of, values | normalised)


def _log_total(log_weights: Array) -> Array:
    """0, with the derivative of the logarithm of their total."""
    log_total = jax.nn.logsumexp(log_weights, 0)
    return log_total - lax.stop_gradient(log_total)


def _add(totals: Terms, terms: Terms, factor: Array | float = 1.0) -> Terms:
    return totals | {path: totals[path] + factor * term for path, term in terms.items()}


def _contradicted(state: Any) -> Array | bool:
    found: Array | bool = False
    for belief in beliefs_in(state):
        found |= map_runs(type(belief).contradicted, belief)
    return found
