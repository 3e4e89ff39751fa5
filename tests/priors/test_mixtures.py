import jax
import numpy as np
import pytest
from reference import assert_mean, random_model
from scipy import stats

import jaxpsrl as jp

MODELS = [random_model(seed, 2, 2) for seed in range(3)]
INITIAL, WEIGHTS = np.array([[0.5, 0.5], [0.9, 0.1], [0.2, 0.8]]), np.array([0.2, 0.3, 0.5])
STEPS = jp.Trajectory([1, 0, 0], [0, 1, 1], [1.0, 0.0, 1.0], [0, 0, 1])


def family(**options):
    return jp.priors.mixture(
        [jp.make_mdp(p, r, 3, rho, **options) for (p, r), rho in zip(MODELS, INITIAL, strict=True)], WEIGHTS
    )


def one_pull(arms, reward):
    prior = jp.priors.mixture([jp.envs.gaussian_bandit([mean], std) for mean, std in arms])
    return prior.update(jp.Trajectory([0], [0], [reward], [0])).weights.tolist()


@pytest.mark.parametrize("bernoulli", [False, True])
def test_the_update_is_bayes_rule(bernoulli):
    pairs = STEPS.states, STEPS.actions
    paid = [
        stats.bernoulli.pmf(STEPS.rewards, r[pairs]) if bernoulli else stats.norm.pdf(STEPS.rewards, r[pairs], 0.5)
        for _, r in MODELS
    ]
    expected = WEIGHTS * INITIAL[:, 1] * np.prod(paid, 1) * [p[*pairs, STEPS.next_states].prod() for p, _ in MODELS]
    posterior = family(bernoulli=bernoulli, reward_std=0.5 * (not bernoulli)).update(STEPS)
    np.testing.assert_allclose(posterior.weights, expected / expected.sum(), rtol=1e-5)


def test_a_point_mass_that_matches_beats_any_density_and_one_that_misses_loses():
    assert one_pull([(0.1, 0), (0.1, 1e-6), (0.2, 0)], 0.1) == [1, 0, 0]
    assert one_pull([(0.1, 0), (50, 1), (0.2, 0)], 0.15) == [0, 1, 0]


def test_draws_are_whole_members_and_the_mean_is_weighted():
    prior = family()
    draws = jax.vmap(prior.sample)(jax.random.split(jax.random.key(0), 20_000))
    is_member = (draws.transitions[:, None] == prior.members.transitions).all((2, 3, 4))
    assert_mean(is_member, WEIGHTS)
    np.testing.assert_array_equal(draws.rewards, prior.members.rewards[is_member.argmax(1)])
    np.testing.assert_allclose(prior.mean().transitions, np.average([p for p, _ in MODELS], 0, WEIGHTS), rtol=1e-6)
    assert prior.log_density(jp.make_mdp(*MODELS[1], 3, INITIAL[1])) == pytest.approx(np.log(0.3))
    assert prior.log_density(jp.make_mdp(*MODELS[1], 3)) == -np.inf


def test_a_truth_that_the_prior_rules_out_is_an_error():
    agent, truth = jp.agents.PSRL(jp.envs.plus_minus_bandit(3)), jp.envs.gaussian_bandit([1, 5, 0.9], 0)
    surprise = jp.Trajectory([0], [1], [5], [0])
    for call in (
        lambda: jp.simulate(agent, truth, episodes=5),
        lambda: agent.prior.update(surprise),
        lambda: agent.update(agent.init(jp.agents.Task.of(truth, 1)), surprise),
    ):
        with pytest.raises(ValueError, match="prior rules out the true MDP"):
            call()


@pytest.mark.parametrize(
    ("weights", "message"), [([1, 1], "sum of weights is 2"), ([2, -1], "-1 at MDP 1"), ([1], "2 MDPs")]
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        jp.priors.mixture([jp.envs.chain(2)] * 2, weights)


def test_an_offset_does_not_blur_noise_free_rewards():
    prior = jp.priors.mixture([jp.envs.gaussian_bandit([5000, 5001 + gap], 0) for gap in (0, 0.002)])
    assert prior.update(jp.Trajectory([0], [1], [5001.002], [0])).weights.tolist() == [0, 1]
