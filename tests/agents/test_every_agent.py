"""What must hold for all agents."""

import ast
import dataclasses
import importlib
import importlib.util
import inspect
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import in_runs
from reference import assert_mean, assert_same_mean, random_model

import jaxpsrl as jp
from jaxpsrl import agents
from jaxpsrl.simulation import loop
from jaxpsrl.simulation.identity import identity
from jaxpsrl.simulation.simulate import Request

ALL = [kind for kind in vars(agents).values() if isinstance(kind, type) and issubclass(kind, agents.Agent)]
ALL = [kind for kind in ALL if not inspect.isabstract(kind)]
# The Bayes-adaptive ones have their own tests. OFU has no default; UCRL2, UCFH and KLUCRL are three of them.
KINDS = [kind for kind in ALL if kind.prepare is agents.Agent.prepare and kind is not agents.OFU]
ON_BANDITS = agents.UCB1, agents.KLUCB, agents.BayesUCB, agents.IDS, agents.Gittins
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
    p, r, horizon = (np.ones((1, 3, 1)), R[:1], 1) if kind in ON_BANDITS else (P, R, 3)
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


def example(kind):
    """An agent that is ready to play, and its problem."""
    problem = jp.priors.beta_bernoulli(3) if kind in (*ON_BANDITS, agents.BayesOptimal) else jp.envs.garnet(9, 3, 2, 4)
    if kind is agents.OFU:
        agent = kind(agents.UCRL2(scale=0.05).confidence_sets)
    elif kind is agents.WarmStart:
        agent = kind(agents.UCBVI(), jp.Trajectory([0, 1], [1, 0], [0.5, 0.25], [1, 2]))
    else:
        agent = make(kind, **{agents.BAMCP: {"simulations": 20}, agents.Gittins: {"discount": 0.8}}.get(kind, {}))
    return agent.prepare(problem, 6), problem


@pytest.mark.parametrize("kind", ALL, ids=lambda kind: kind.__name__)
def test_the_compiled_form_agrees_with_plain_vmap(kind):
    agent, problem = example(kind)
    job = Request(agent, problem, 6, 32, 0, None, ["imagined", "trajectories"], None, False).job()

    def play(number):
        world, run = loop.start(job, number, jnp.int32(0))
        return loop.advance(job, world, run, 0, 6, 6)[1]

    numbers = jnp.arange(32, dtype=jnp.uint32)
    ours, plain = in_runs(play, numbers), jax.jit(jax.vmap(play))(numbers)
    alike = [np.isclose(ours[name], plain[name], atol=2e-4, equal_nan=True).reshape(32, -1).all(1) for name in plain]
    assert np.all(alike, 0).mean() > 0.9  # rounding may flip a choice
    assert np.ptp(ours["reward"][:, -1]) > 0


@pytest.mark.parametrize("kind", ALL, ids=lambda kind: kind.__name__)
def test_its_file_is_a_template_that_compiles_to_the_same_program(kind, tmp_path, monkeypatch):
    source = inspect.getsource(inspect.getmodule(kind))
    for node in ast.walk(ast.parse(source)):
        assert not isinstance(node, ast.Import) or not any("jaxpsrl" in name.name for name in node.names)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxpsrl"):
            assert node.module.removeprefix("jaxpsrl").lstrip(".") in ("", *jp.__all__)
            assert {name.name for name in node.names} <= set(importlib.import_module(node.module).__all__)

    (tmp_path / "mine.py").write_text(source, encoding="utf-8")
    spec = importlib.util.spec_from_file_location("mine", tmp_path / "mine.py")
    monkeypatch.setitem(sys.modules, "mine", mine := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(mine)
    agent, problem = example(kind)
    own = getattr(mine, kind.__name__)(**{f.name: getattr(agent, f.name) for f in dataclasses.fields(kind) if f.init})
    jobs = [Request(x, problem, 6, 32, 0, None, (), None, False).job() for x in (agent, own)]
    assert jax.tree.structure(jobs[0]) == jax.tree.structure(jobs[1])  # which is what a program is known by
    assert identity(jobs[0]) == identity(jobs[1])
