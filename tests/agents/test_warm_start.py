import jax
import numpy as np
import pytest
from reference import draw, random_model

import jaxpsrl as jp
from jaxpsrl import agents

RIVER = jp.envs.river_swim()


def random_steps(count):
    rng = np.random.default_rng(0)
    s, a = rng.integers(6, size=count), rng.integers(2, size=count)
    return jp.Trajectory(s, a, np.asarray(RIVER.rewards)[s, a], draw(rng, np.asarray(RIVER.transitions)[s, a]))


@pytest.mark.parametrize("agent", [agents.PSRL(), agents.UCBVI(scale=0.1)], ids=["psrl", "ucbvi"])
def test_an_agent_that_starts_from_a_long_log_has_little_left_to_learn(agent):
    cold, warm = (
        jp.simulate(a, RIVER, episodes=10, runs=64).regret[:, -1].mean()
        for a in (agent, agents.WarmStart(agent, random_steps(50_001)))
    )
    assert warm < 0.02 * cold


def test_a_log_of_episodes_and_a_flat_log_teach_the_same():
    flat, task = random_steps(60), agents.Task.of(RIVER, 1)
    states = [
        agents.WarmStart(agents.UCRL2(), log).init(task)
        for log in (flat, jax.tree.map(lambda x: x.reshape(3, 20), flat))
    ]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), *states)


def test_a_log_may_hold_moves_that_the_problem_cannot_make():
    agent = agents.WarmStart(agents.UCRL2(), jp.Trajectory([0], [0], [0], [9]))
    moves = jp.simulate(agent, jp.envs.chain(10), episodes=2, runs=1, keep="agent_state").agent_state.moves
    assert (moves[0, 0, 0, 9], moves.sum()) == (1, 21)


@pytest.mark.parametrize(
    ("agent", "log", "message"),
    [
        (agents.PSRL(), jp.Trajectory([0, 6], [0, 0], [0, 0], [0, 0]), "states is 6 at step 1"),
        (agents.PSRL(), jp.Trajectory([0], [0], [np.nan], [0]), "rewards is nan at step 0"),
        (agents.PSRL(), jp.Trajectory(*np.zeros((4, 2, 5))), r"\(episodes, 20\) or \(steps,\)"),
        (agents.OptimisticQLearning(), random_steps(7), "whole episodes of 20 steps"),
        (agents.PSRL(jp.priors.dirichlet_beta(6, 2, 20)), jp.Trajectory([0], [0], [5], [0]), "rewards is 5"),
    ],
)
def test_a_bad_log_is_refused(agent, log, message):
    with pytest.raises(ValueError, match=message):
        jp.simulate(agents.WarmStart(agent, log), RIVER, episodes=1)


def noisy_family():
    """The members start in different states, so a log's first step must not be taken for a start."""
    models = [random_model(seed, 6, 2) for seed in range(2)]
    return jp.priors.mixture([jp.make_mdp(p, r, 20, i, reward_std=1) for i, (p, r) in enumerate(models)])


@pytest.mark.parametrize(
    "agent",
    [
        agents.PSRL(noisy_family()),
        agents.PSRL(jp.priors.dirichlet_beta(6, 2, 20)),
        agents.BAMCP().prepare(RIVER, 1),
    ],
    ids=["mixture", "coins", "rollout values"],
)
def test_the_order_of_a_flat_log_changes_nothing(agent):
    log = random_steps(15).replace(rewards=np.linspace(0, 1, 15))
    shuffled = jax.tree.map(lambda x: x[np.random.default_rng(1).permutation(15)], log)
    states = [agents.WarmStart(agent, steps).init(agents.Task.of(RIVER, 1)) for steps in (log, shuffled)]
    jax.tree.map(np.testing.assert_array_equal, *states)


def test_steps_that_are_no_episode_say_nothing_of_the_start():
    prior, log = noisy_family(), random_steps(15)
    same_start = prior.replace(members=prior.members.replace(initial=jax.numpy.full((2, 6), 1 / 6)))
    warm = agents.WarmStart(agents.PSRL(prior), log).init(agents.Task.of(RIVER, 1)).posterior
    for posterior in warm, prior.update(log):
        np.testing.assert_allclose(posterior.weights, same_start.update(log).weights, rtol=1e-4)


def test_a_flat_log_is_refused_where_its_order_would_give_the_stages():
    with pytest.raises(ValueError, match=r"shape \(episodes, 6\), not a flat one"):
        jp.simulate(agents.WarmStart(agents.PSRL(), random_steps(6)), jp.envs.deep_sea(6), episodes=1)
    with pytest.raises(ValueError, match="whole episodes of 20 steps"):
        jp.simulate(agents.WarmStart(agents.OptimisticQLearning(), random_steps(20)), RIVER, episodes=1)


@pytest.mark.parametrize("shape", [(40,), (2, 20)])
def test_a_replaced_log_is_learned_whole(shape):
    log = jax.tree.map(lambda x: x.reshape(shape), random_steps(40))
    agent = agents.WarmStart(agents.UCRL2(), random_steps(5)).replace(log=log)
    assert agent.init(agents.Task.of(RIVER, 1)).moves.sum() == 40


def test_a_forbidden_step_is_refused_in_any_member_of_a_batch():
    rivers = jp.stack([RIVER, RIVER.replace(allowed=np.arange(12).reshape(6, 2) != 3)])
    agent = agents.WarmStart(agents.PSRL(), jp.Trajectory([0, 1], [1, 1], [0, 0], [1, 2]))
    with pytest.raises(ValueError, match="at step 1 takes action 1 at state 1"):
        jp.simulate(agent, rivers, episodes=1)
