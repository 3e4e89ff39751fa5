import jax
import numpy as np
import pytest
from scipy import optimize

import jaxpsrl as jp

TABLE = {
    0.9: [0.7029, 0.8001, 0.5001, 0.6346, 0.5676],
    0.95: [0.7614, 0.8381, 0.5601, 0.6810, 0.5957],
    0.99: [0.8699, 0.9102, 0.7005, 0.7844, 0.6697],
}


def calibrated(alpha, beta, discount, depth=200):
    def advantage(payment):
        retired = payment / (1 - discount)
        playing = (alpha + np.arange(depth + 1)) / (alpha + beta + depth) / (1 - discount)
        for pulls in reversed(range(depth)):
            later, p = np.maximum(retired, playing), (alpha + np.arange(pulls + 1)) / (alpha + beta + pulls)
            playing = p + discount * (p * later[1:] + (1 - p) * later[:-1])
        return playing[0] - retired

    return optimize.brentq(advantage, 0, 1, xtol=1e-13)


@pytest.mark.parametrize("discount", TABLE)
def test_indices_match_the_table(discount):
    np.testing.assert_allclose(jp.gittins_index([1, 2, 1, 2, 5], [1, 1, 2, 2, 5], discount), TABLE[discount], atol=6e-5)


def test_indices_match_a_float64_calibration_far_from_the_table():
    alpha, beta = np.meshgrid(*[[0.01, 0.5, 30, 1e4]] * 2)
    np.testing.assert_allclose(
        jp.gittins_index(alpha, beta, 0.9), np.vectorize(calibrated)(alpha, beta, 0.9), atol=1e-5
    )


def test_with_no_future_the_index_is_the_mean():
    assert jp.gittins_index(1, 3, 0) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("arguments", "name"), [((0, 1, 0.9), "alpha"), ((1, np.nan, 0.9), "beta"), ((1, 1, 1), "discount")]
)
def test_invalid_arguments_are_refused(arguments, name):
    with pytest.raises(ValueError, match=name):
        jp.gittins_index(*arguments)


@pytest.mark.parametrize(("prior_alpha", "error"), [([1, 1], 1e-4), ([0.3, 1.7], 1e-3)])
def test_the_agent_pulls_the_arm_with_the_greatest_index(prior_alpha, error):
    prior = jp.priors.beta_bernoulli(2, prior_alpha, [1, 1])
    agent = jp.agents.Gittins(discount=0.9).prepare(prior, 5)
    start = agent.init(jp.agents.Task.of(prior, 5000))
    wins, losses = np.int32(np.exp(np.random.default_rng(0).uniform(0, 12, (2, 200, 1, 2))) - 1)

    def plan(wins, losses):
        rewards = start.posterior.rewards.replace(wins=wins, losses=losses)
        return agent.plan(start.replace(posterior=start.posterior.replace(rewards=rewards)), jax.random.key(0))

    plans, indices = jax.vmap(plan)(wins, losses), jp.gittins_index(prior_alpha + wins[:, 0], 1 + losses[:, 0], 0.9)
    np.testing.assert_allclose(plans.value, indices.max(1), atol=error)
    np.testing.assert_allclose(indices[np.arange(200), plans.policy[:, 0, 0]], indices.max(1), atol=error)


def test_the_agent_needs_a_beta_prior():
    with pytest.raises(ValueError, match="Beta prior"):
        jp.simulate(jp.agents.Gittins(), jp.envs.gaussian_bandit([0, 1]), episodes=5)
