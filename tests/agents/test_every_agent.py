"""What must hold for all agents."""

import dataclasses

import jax
import numpy as np
import pytest
from reference import assert_mean, assert_same_mean, random_model

import jaxpsrl as jp
from jaxpsrl import agents
from jaxpsrl.agents.bandits import BanditAgent
from jaxpsrl.agents.base import ChunkAgent

KINDS = [kind for kind in vars(agents).values() if isinstance(kind, type) and issubclass(kind, ChunkAgent)]
KINDS = [kind for kind in KINDS if kind.prepare is agents.Agent.prepare]  # the Bayes-adaptive ones have their own tests
KINDS.remove(agents.OFU)  # it has no default; UCRL2, UCFH and KLUCRL are three of them
EVERY = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)

P, R = random_model(0, 4, 3, successors=1)
# Smaller bonuses than the defaults let every term of a formula matter within a short run.
MODEST = {"scale": 0.1, "samples": 8}
OTHER = {"bonus": "bernstein", "samples": 5, "scale": 0.3, "delta": 1e-6, "epsilon": 1e-3, "temperature": 0.3}
OTHER |= {"pseudo_count": 3, "quantile": 0.4}


def options(kind):
    return [field.name for field in dataclasses.fields(kind)]


def make(kind, **changes):
    return kind(**{name: value for name, value in MODEST.items() if name in options(kind)} | changes)


def problem_for(kind, shift=0.0, scale=1.0):
    """Sparse and noise-free, so that every agent takes it."""
    p, r, horizon = (np.ones((1, 3, 1)), R[:1], 1) if issubclass(kind, BanditAgent) else (P, R, 3)
    return jp.make_mdp(p, shift + scale * r, horizon, reward_range=(shift, shift + scale))


def run(agent, problem, episodes=40, runs=500):
    return jp.simulate(agent, problem, episodes=episodes, runs=runs, keep=["imagined", "trajectories", "agent_state"])


@EVERY
def test_ties_are_uniform(kind):
    first = run(make(kind), problem_for(kind), episodes=1, runs=10_000).actions.values[:, 0, 0]
    assert_mean(first[..., None] == np.arange(3), 1 / 3)


@EVERY
def test_regret_is_finite_never_negative_and_agrees_with_the_rewards(kind):
    problem = problem_for(kind)
    result = run(make(kind), problem)
    assert np.isfinite(result.regret).all()
    assert not np.isnan(result.imagined).any()
    assert (np.diff(result.regret, prepend=0) >= 0).all()
    assert_mean((result.regret + result.reward)[:, -1], 40 * jp.solve(problem).value)


@EVERY
def test_shifting_and_scaling_the_rewards_only_scales_the_regret(kind):
    plain, moved = (run(make(kind), problem_for(kind, *by)).regret[:, -1] for by in [(0, 1), (-5000, 2000)])
    assert_same_mean(moved / 2000, plain)


@EVERY
def test_every_option_changes_the_result(kind):
    problem = problem_for(kind)
    other = OTHER | {"prior": jp.priors.dirichlet_normal(*problem.sizes[:3], mean=1, std=0.3)}
    if kind is agents.BOLT:  # with no noise, it tries each of these few pairs once at any scale
        problem = problem.replace(reward_std=problem.reward_std + 0.3)
    base = run(make(kind), problem)
    for name in options(kind):
        assert not run(make(kind, **{name: other[name]}), problem).regret.equals(base.regret), name


@EVERY
def test_the_smallest_problem_works(kind):
    assert jp.simulate(kind(), jp.envs.bernoulli_bandit([1]), episodes=2, runs=1).reward.values.tolist() == [[1, 2]]


@EVERY
def test_stepping_by_hand_reaches_the_state_that_simulate_does(kind):
    agent, problem = make(kind), problem_for(kind)
    result = run(agent, problem, episodes=5, runs=17)
    state = agent.init(agents.Task.of(problem, 5))
    for episode in range(5):
        steps = (result[name].values[1, episode] for name in ("states", "actions", "rewards", "next_states"))
        state = agent.update(state, jp.Trajectory(*steps))
    jax.tree.map(lambda ours, all: np.testing.assert_allclose(ours, all[1], atol=1e-5), state, result.agent_state)


@EVERY
def test_invalid_options_are_refused_by_name(kind):
    for name in options(kind):
        with pytest.raises((ValueError, TypeError), match=name):
            kind(**{name: -1})
