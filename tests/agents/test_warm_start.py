import jax
import numpy as np
import pytest
from reference import draw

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
