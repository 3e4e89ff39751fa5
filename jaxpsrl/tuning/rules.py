"""Which parameters have a gradient, and where it comes from.

A parameter is a path into the `sources` of a run: the agent's own numbers, its first state, and the problem. JAX's
chain rule leads from a user's parameters to these, so it also covers what the `Task` tells an agent of the problem.
"""

import functools
import operator
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxpsrl import _checks, agents
from jaxpsrl.agents import Agent, Task
from jaxpsrl.agents.bayesian import BayesianAgent, Belief
from jaxpsrl.agents.optimistic_sampling import PseudoStateAgent
from jaxpsrl.agents.task import first_member
from jaxpsrl.mdp import MDP
from jaxpsrl.priors import Conjugate, Mixture, Prior
from jaxpsrl.simulation.batching import unwrapped
from jaxpsrl.tuning import scores
from jaxpsrl.tuning.leaves import by_path

Sources = dict[str, Any]

TRANSITIONS, REWARDS = "state.posterior.transitions.*", "state.posterior.rewards.*"
BELIEF = TRANSITIONS, REWARDS, "state.posterior.log_weights"
TASK = "state.task.*"
NOISE = "problem.rewards.noise_std", "problem.reward_std"
PROBLEM = "problem.transitions.*", "problem.rewards.*", "problem.log_weights", *NOISE
SPREADS = "*.rewards.std", "*.rewards.noise_std", "problem.reward_std", "agent.epsilon"
DATA = "*.rewards.seen.*", "*.rewards.squares.*"
IMAGINED = "state.posterior.initial", "state.task.initial"  # these change only the value that an agent imagines

REMEDY = "Hold it fixed, or let jp.tune search for it."


class Rule(NamedTuple):
    """How an agent's policy depends on its parameters.

    Attributes:
        covers: the paths that have a gradient.
        ignores: the paths that it never acts on, whose gradient is exactly 0.
        draw_score: `(agent, state, plan.draw, integrate)`, if they act through a random draw, as in `scores`. If not,
            the probabilities of its actions are smooth in them.
    """

    covers: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    draw_score: Callable[..., Array] | None = None


def _sampled_mdp(agent: Agent, state: Belief, mdp: MDP, integrate: bool) -> Array:
    return scores.mdp_score(state.posterior, mdp, integrate, planned=True)


def _gaussian_noise(agent: agents.GaussianPSRL, state: Belief, z: Array, integrate: bool) -> Array:
    # On the problem's scale, where a known reward does not move with the task's range.
    of_rewards, of_slope = (spread * state.task.reward_scale for spread in agent.spreads(state))
    score = scores.normal_score(state.posterior.rewards.expected().means, of_rewards, z[0], shift_free=integrate)
    return score if integrate and state.task.horizon == 1 else score + scores.normal_score(0, of_slope, z[1])


def _value_noise(agent: agents.RLSVI, state: agents.Experience, z: Array, integrate: bool) -> Array:
    return scores.normal_score(0, agent.spread(state), z)


def _several_draws(agent: PseudoStateAgent, state: Belief, draw: Any, integrate: bool) -> Array:
    log_p, rewards = draw
    of_rows = scores.dirichlet_score(agent.rows(state), log_p, integrate)
    return of_rows + scores.rewards_score(state.posterior.rewards, rewards, integrate)


_SEVERAL_DRAWS = Rule(("agent.pseudo_count", REWARDS), (TRANSITIONS, *IMAGINED), _several_draws)
RULES = {
    agents.PSRL: Rule(BELIEF, (TASK, *IMAGINED), _sampled_mdp),
    agents.GaussianPSRL: Rule(("agent.scale", REWARDS, TASK), IMAGINED, _gaussian_noise),
    agents.RLSVI: Rule(("agent.scale",), IMAGINED, _value_noise),
    agents.OptimisticPSRL: _SEVERAL_DRAWS,
    agents.BayesUCBVI: _SEVERAL_DRAWS,
    agents.Greedy: Rule(("agent.epsilon",), (TASK, *IMAGINED)),
    agents.SoftQLearning: Rule(("agent.temperature", *BELIEF, TASK), IMAGINED),
    agents.KLearning: Rule(("agent.temperature", "agent.scale", *BELIEF, TASK), IMAGINED),
}


def rule_for(agent: Agent) -> Rule:
    """Not inherited: a subclass may act in some other way."""
    return RULES.get(type(agent), Rule())


def learner(agent: Agent) -> Agent:
    """The agent that plays, less what only shapes its first state."""
    agent = unwrapped(agent)
    return agent.replace(prior=None) if isinstance(agent, BayesianAgent) and type(agent) in RULES else agent


def sources(agent: Agent, problem: MDP | Prior, episodes: Array | int) -> Sources:
    # The first member stands for a batch, whose own arrays have no gradient.
    return {"agent": learner(agent), "state": agent.init(Task.of(first_member(problem), episodes)), "problem": problem}


def matches(path: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)


def is_inert(path: str, of: Sources) -> bool:
    """Whether there is nothing to estimate."""
    return matches(path, rule_for(of["agent"]).ignores + DATA)


def has_gradient(path: str, of: Sources) -> bool:
    if path.startswith("problem."):
        problem = of["problem"]
        return matches(path, PROBLEM) and (_is_built_in(problem) or (type(problem) is MDP and not problem.batch_shape))
    rule = rule_for(of["agent"])
    if path.startswith("state.") and not _is_built_in(getattr(of["state"], "posterior", None)):
        return matches(path, rule.ignores)
    return matches(path, rule.covers + rule.ignores)


def require_gradient(path: str, of: Sources) -> None:
    if has_gradient(path, of):
        if is_singular(path, of):
            raise ValueError(f"Regret has no gradient by {describe(path)} where {singular(path, of)[1]}. {REMEDY}")
        return
    if path.startswith("problem."):
        raise ValueError(
            f"Regret has no gradient by {describe(path)}. A problem has one by the hyperparameters of a built-in prior "
            "and by the noise of a single MDP. Hold the rest fixed; jp.tune searches only for an agent's parameters."
        )
    raise ValueError(
        f"{type(of['agent']).__name__} has no gradient by {describe(path)}: no random draw or action probability is "
        f"known to depend smoothly on it. {REMEDY}"
    )


def singular(path: str, of: Sources) -> tuple[Array | bool, str]:
    """Where a parameter that has a gradient elsewhere has none, because nothing random depends on it there, and why.

    A 0 in only some entries of an array marks what is known, and those entries get a gradient of 0.
    """
    leaves, agent, owner = by_path(of), of["agent"], path.rpartition(".rewards.")[0]
    if matches(path, DATA):
        return leaves[f"{owner}.rewards.seen.visits"] > 0, "it holds observed rewards"
    cases = {}
    if matches(path, SPREADS) or (path == "agent.scale" and type(agent) is agents.GaussianPSRL):
        cases["it is 0"] = (leaves[path] == 0).all()
    if owner == "problem" or (owner and rule_for(agent).draw_score):
        if path.endswith(".mean") and f"{owner}.rewards.std" in leaves:
            cases["std is 0"] = leaves[f"{owner}.rewards.std"] == 0
        if owner != "problem" and type(agent) is agents.GaussianPSRL:
            cases["scale is 0"] = agent.scale == 0
    return functools.reduce(operator.or_, cases.values(), False), " or ".join(cases)


def is_singular(path: str, of: Sources) -> bool:
    """Whether it is known to be, in any entry. Traced values are not."""
    where = singular(path, of)[0]
    return not _checks.is_traced(where) and bool(np.any(np.asarray(where)))


def is_scored(path: str, of: Sources) -> bool:
    """Whether it has a gradient at its present value."""
    return has_gradient(path, of) and not is_singular(path, of)


def describe(path: str) -> str:
    if path.startswith("state.task."):
        return f"the {path.removeprefix('state.task.')} that the agent is told, which follows from the problem"
    for prefix, owner in ("agent.", "its"), ("state.posterior.", "its prior's"), ("problem.", "the problem's"):
        if path.startswith(prefix):
            return f"{owner} {path.removeprefix(prefix)}"
    return f"its first {path}"


def _is_built_in(prior: Any) -> bool:
    """A user's `log_density` may leave out parameters that its draws depend on."""
    return type(prior) in (Conjugate, Mixture)
