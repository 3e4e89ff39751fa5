"""Small gaps, long horizons, offsets and rounded rows, against backward induction in float64."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import assert_mean, induct, random_model

import jaxpsrl as jp
from jaxpsrl.agents import PSRL, UCRL2, Greedy, SoftQLearning

STATES, ACTIONS = 7, 3
KEY = jax.random.key(0)
SUPPORTS = {
    "dense": np.ones((STATES, STATES)),
    "periodic": np.add.outer(np.arange(STATES), np.arange(STATES)) % 2,
    "two classes": np.block(
        [[np.zeros((1, 1)), np.ones((1, 6))], [np.zeros((6, 1)), np.kron(np.eye(2), np.ones((3, 3)))]]
    ),
    "absorbing": np.eye(STATES),
}


def close_calls(seed, support, gap):
    """Rows written to six decimals, and rewards from 0 to 1. A state's actions differ only by one or two gaps."""
    rng = np.random.default_rng(seed)
    p = rng.dirichlet(np.ones(STATES), STATES) * support + 1e-3 * support
    p = np.repeat((p / p.sum(-1, keepdims=True))[:, None], ACTIONS, 1)
    base = rng.permutation(np.r_[0, 1 - 2 * gap, rng.uniform(0, 1 - 2 * gap, STATES - 2)])
    r = base[:, None] + gap * rng.permuted(np.tile(np.arange(ACTIONS), (STATES, 1)), axis=1)
    return (p * rng.uniform(1 - 4e-6, 1 + 4e-6, (STATES, ACTIONS, 1))).round(6), r


def regret_of(agent, mdp, runs=1, episodes=1):
    return jp.simulate(agent, mdp, episodes=episodes, runs=runs, record=[episodes]).regret.values[:, 0]


@pytest.mark.parametrize("horizon", [9, 256, 10_000])
@settings(max_examples=16)
@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(list(SUPPORTS)),
    gap=st.sampled_from([1e-4, 1e-3, 0.1]),
    offset=st.sampled_from([0, -0.5, 3, -400, 500]),
    scale=st.sampled_from([1e-6, 1, 3000]),
    alike=st.booleans(),
)
def test_values_and_regret_match_float64(horizon, seed, kind, gap, offset, scale, alike):
    rounded, r = close_calls(seed, SUPPORTS[kind], gap)
    if not alike:  # the last action goes its own way
        rounded[:, -1] = close_calls(seed + 1, SUPPORTS[kind], gap)[0][:, 0]
    p, start = rounded / rounded.sum(-1, keepdims=True), seed % STATES
    mdp = jp.make_mdp(rounded, scale * (offset + r), horizon, start)
    uniform = np.full((horizon, STATES, ACTIONS), 0.333333)
    (q, best), average = induct(p, r, horizon), induct(p, r, horizon, uniform / 0.999999)[1]

    def total(value):
        return pytest.approx(scale * (value + horizon * offset), rel=5e-7, abs=1e-6 * scale * horizon)

    solution = jp.solve(mdp, KEY)
    assert solution.value == total(best[start])
    assert np.asarray(solution.q[:: horizon // 4]) == pytest.approx(
        scale * (q + offset * np.arange(horizon, 0, -1)[:, None, None])[:: horizon // 4],
        rel=5e-7,
        abs=1e-6 * scale * horizon,
    )
    chosen = np.take_along_axis(q, np.asarray(solution.policy)[..., None], -1)[..., 0]
    assert (q.max(-1) - chosen).max() < 2e-5
    assert jp.evaluate(mdp, uniform) == total(average[start])
    assert regret_of(Greedy(epsilon=1), mdp) / scale == pytest.approx(best[start] - average[start], rel=2e-3)


@pytest.mark.parametrize("runs", [16, 17])
@pytest.mark.parametrize("horizon", [250, 5000])
def test_an_agent_that_knows_the_model_finds_a_small_gap_in_any_state(horizon, runs):
    """Every state absorbs and earns at its own rate, so their values drift apart."""
    p = np.repeat(np.eye(14)[:, None], 2, 1)
    r = np.linspace(0, 1, 14)[:, None] + [0, 1e-4]
    known = jp.priors.dirichlet_normal(14, 2, horizon, mean=r, std=0, concentration=p)
    assert not regret_of(PSRL(known), jp.make_mdp(p, r, horizon, np.full(14, 1 / 14)), runs).any()


@pytest.mark.parametrize("agent", [UCRL2(scale=0), SoftQLearning(temperature=1e-6)], ids=["ucrl2", "soft"])
def test_other_planners_keep_a_small_gap_over_a_long_horizon(agent):
    mdp = jp.make_mdp(np.ones((1, 2, 1)), [[0.8999, 0.9]], 10_000, reward_range=(0, 1))
    warm = jp.agents.WarmStart(agent, jp.Trajectory([0, 0], [0, 1], [0.8999, 0.9], [0, 0]))
    assert regret_of(warm, mdp) < 1e-6


def test_a_long_stage_dependent_solve_matches_float64():
    p, r = random_model(0, 4, 2, (600,))
    q, best = induct(p, r, 600)
    mdp = jp.make_mdp(p, r)
    np.testing.assert_allclose(jp.solve(mdp).q, q, rtol=1e-6)
    average = induct(p, r, 600, np.full_like(r, 0.5))[1]
    assert regret_of(Greedy(epsilon=1), mdp) == pytest.approx(best[0] - average[0], rel=1e-5)


def test_a_large_sparse_model_is_scored_by_rows_over_a_long_horizon():
    p, r = random_model(0, 70, 2, successors=8)
    known = jp.priors.dirichlet_normal(70, 2, 600, mean=[1, 0], std=0, concentration=np.eye(70)[:, None])
    first = induct(p, r, 600, np.tile([1, 0], (600, 70, 1)))[1]
    assert regret_of(Greedy(known), jp.make_mdp(p, r, 600)) == pytest.approx(
        induct(p, r, 600)[1][0] - first[0], rel=5e-5
    )
    assert jp.evaluate(jp.make_mdp(p, r, 600), np.zeros((600, 70))) == pytest.approx(first[0], rel=1e-6)


def test_a_move_of_probability_1e_9_is_planned_on_and_scored():
    p = np.array([[[1, 0], [1 - 1e-9, 1e-9]], [[0, 1], [0, 1]]])
    r = np.array([[0, 0], [1, 1]])
    mdp, best = jp.make_mdp(p, r, 1000), induct(p, r, 1000)[1][0]
    assert jp.solve(mdp, KEY).policy[:-1, 0].all()
    assert jp.solve(mdp).value == pytest.approx(best, rel=1e-4)
    assert regret_of(Greedy(epsilon=1), mdp) == pytest.approx(best / 2, rel=1e-4)


def test_a_huge_offset_is_solved_rightly_and_refused_for_learning():
    bandit = jp.envs.gaussian_bandit([-3e8, -3e8 + 0.5])
    assert jp.solve(bandit).policy == 1
    family = jp.priors.mixture([jp.envs.gaussian_bandit([1e6, 1e6 + gap], 0) for gap in (-1, 1)])
    for call in (
        lambda: regret_of(Greedy(), bandit),
        lambda: regret_of(Greedy(), jp.priors.dirichlet_normal(2, 2, 2, mean=1e7)),
        lambda: regret_of(Greedy(), jp.envs.gaussian_bandit([8000.5, 8000.5002, 8001], 0)),
        lambda: jp.bayes_regret(KEY, PSRL(), jp.stack([jp.envs.gaussian_bandit([0, 1]), bandit]), episodes=2),
        lambda: jp.bayes_optimal(family, episodes=2),
        lambda: jp.priors.dirichlet_normal(1, 2, 1, mean=[1e7, 1e7 + 0.3], std=0),
    ):
        with pytest.raises(ValueError, match="Subtract a constant"):
            call()


def test_new_rewards_leave_nothing_of_the_old():
    bandit = jp.envs.gaussian_bandit([1e7, 1e7 + 0.3], 0)
    assert jp.solve(bandit.replace(rewards=jax.numpy.array([[0.1, 0]]))).value == pytest.approx(0.1)


def test_realised_regret_is_unbiased_at_an_offset():
    mdp = jp.make_mdp(np.ones((1, 2, 1)), [[4000.125, 4001]], 333, reward_std=0.01)
    result = jp.simulate(Greedy(), mdp, episodes=50, runs=2000, record=[50], keep="realised_regret")
    assert_mean((result.realised_regret - result.regret)[:, 0], 0)
