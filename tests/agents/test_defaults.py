"""An agent with its default settings must be a fair picture of its algorithm."""

import jax
import numpy as np
import pytest
from reference import assert_mean, assert_same_mean
from scipy import stats

import jaxpsrl as jp
from jaxpsrl import agents
from jaxpsrl.agents import PSRL, Task


def regrets(agent, problem, *episodes, runs=256):
    return jp.simulate(agent, problem, episodes=episodes[-1], runs=runs, record=episodes).regret.values.T.squeeze()


def gamble(chance, sure, shift=0.0, scale=1.0):
    """Action 0 pays a sure reward. Action 1 pays 1 if it happens to lead to state 1, and otherwise 0."""
    p, r = np.zeros((2, 2, 2, 2))
    p[:, 0, 0], p[:, 1], r[:, 0], r[:, 1, 1] = 1, (1 - chance, chance), sure, 1
    return jp.make_mdp(p, shift + scale * r, horizon=1)


def test_the_default_belief_is_told_the_largest_noise_and_not_where_it_is():
    noise = [
        Task.of(mdp, 1).belief().rewards.noise_std for mdp in (jp.envs.river_swim(), jp.envs.chain(4), gamble(0.2, 0))
    ]
    assert noise == pytest.approx([0, 1, 0.4])
    assert all(x.ndim == 0 for x in noise)


def test_one_pull_reveals_an_arm_without_noise():
    early, late = regrets(PSRL(), jp.envs.gaussian_bandit([0, 0.5, 0.9, 1], std=0), 100, 500)
    np.testing.assert_allclose(late, early, rtol=1e-6)


@pytest.mark.parametrize(("chance", "sure"), [(0.5, 0.4), (0.1, 0.05)])
def test_a_run_of_bad_luck_does_not_end_the_search_for_a_chance_reward(chance, sure):
    half, whole = regrets(PSRL(), gamble(chance, sure), 25_000, 50_000, runs=512)
    assert (whole - half).max() < 0.2 * 25_000 * (chance - sure)


def test_chance_rewards_are_learned_alike_at_any_shift_and_scale():
    assert_same_mean(*(regrets(PSRL(), gamble(0.5, 0.4, *by), 200, runs=4096) / by[1] for by in [(0, 1), (-700, 30)]))


def test_pairs_that_always_pay_the_same_are_soon_taken_as_exact():
    belief = Task.of(gamble(0.5, 0.4), 1).belief()
    zeros, rewards = np.zeros(14), np.r_[[0.4] * 7, [0] * 6, 1]
    steps = jp.Trajectory(zeros, np.arange(14) // 7, rewards, rewards == 1)
    one_by_one = belief
    for i in range(14):
        one_by_one = one_by_one.update(jax.tree.map(lambda x, i=i: x[i : i + 1], steps))
    posterior = belief.update(steps)
    for found in posterior, one_by_one:
        np.testing.assert_allclose(found.rewards.chance_of_noise, [[0.2, 1], [0.5, 0.5]])

    draws = jax.vmap(posterior.sample)(jax.random.split(jax.random.key(0), 40_000))
    assert_mean(draws.reward_std > 0, posterior.rewards.chance_of_noise)
    assert_mean(draws.rewards, posterior.mean().rewards)
    precision = 1 + 7 / 0.25  # of a noisy pair
    assert_mean(draws.rewards[:, 0, 0], 0.8 * 0.4 + 0.2 * 0.4 * (1 - 1 / precision))
    assert_mean((draws.rewards[:, 0, 1] - 4 / precision) ** 2, 1 / precision)

    mdp = jp.make_mdp(np.full((2, 2, 2), 0.5), [[0.4, 0.3], [0, 0]], 1, reward_std=[[0, 0.5], [0, 0.5]])
    expected = np.log(0.8 * 0.25) + stats.norm.logpdf([0.3, 0, 0], [4 / precision, 0, 0], [precision**-0.5, 1, 1]).sum()
    assert posterior.rewards.log_density(mdp).sum() == pytest.approx(expected, rel=1e-5)


def test_the_gradient_by_the_default_belief_about_chance_rewards_matches_differences():
    mdp, belief = gamble(0.5, 0.3), Task.of(gamble(0.5, 0.3), 1).belief()
    found = jp.regret_gradient(jax.random.key(0), PSRL(), mdp, episodes=10, runs=200_000, by="noise_std")
    low, high = (
        regrets(PSRL(belief.replace(rewards=belief.rewards.replace(noise_std=noise))), mdp, 10, runs=200_000)
        for noise in np.float32([0.45, 0.55])
    )
    assert found.gradient["noise_std"] > 8 * found.stderr["noise_std"]
    assert_mean((high - low) / 0.1, found.gradient["noise_std"], found.stderr["noise_std"])


def test_bolt_tries_arms_whose_rewards_it_does_not_know():
    arms = jp.envs.gaussian_bandit([0.2, 0.5, 1], std=0)
    assert regrets(agents.BOLT(), arms, 100).max() <= 1.3 + 1e-6
    known = jp.priors.dirichlet_normal(1, 3, 1, mean=arms.rewards, std=0)
    assert not regrets(agents.BOLT(known), arms, 100).any()


def test_k_learning_plays_the_best_action_once_it_knows_the_mdp():
    early, late = regrets(agents.KLearning(), jp.envs.plus_minus_bandit(10), 20, 200)
    assert early.mean() < 3
    assert (late - early).mean() < 0.01


SPIKY = jp.priors.beta_bernoulli(2, alpha=1, beta=[0.002, 0.008]), jp.priors.beta_bernoulli(2, [0.008, 0.002], 1)


@pytest.mark.parametrize("agent", [PSRL, lambda prior: agents.OptimisticPSRL(prior, samples=1)], ids=["psrl", "opsrl"])
@pytest.mark.parametrize("prior", SPIKY, ids=["near 1", "near 0"])
def test_beta_draws_that_round_to_the_same_float_do_not_tie(agent, prior):
    """-log of the distance from the edge is exponential, so the second arm is the better with probability 1/5."""
    assert_mean(regrets(agent(prior), jp.envs.bernoulli_bandit([1, 0]), 1, runs=20_000), 0.2)


def test_beta_draws_do_not_tie_at_any_stage():
    prior = jp.priors.dirichlet_beta(1, 2, 3, beta=[0.002, 0.008])
    assert_mean(regrets(PSRL(prior), jp.make_mdp(np.ones((1, 2, 1)), [[1, 0]], 3, bernoulli=True), 1, runs=20_000), 0.6)


def test_bayes_ucb_tells_apart_quantiles_that_round_to_one():
    agent = agents.WarmStart(agents.BayesUCB(SPIKY[0]), jp.Trajectory([0, 0], [0, 1], [1, 1], [0, 0]))
    assert not regrets(agent, jp.envs.bernoulli_bandit([1, 0]), 1).any()
