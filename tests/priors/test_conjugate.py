import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_mean
from scipy import stats

import jaxpsrl as jp
from jaxpsrl.priors._beta_quantile import beta_upper_logit

KEYS = jax.random.split(jax.random.key(0), 50_000)
REWARDS = np.array([0.5, 2.0, -1.0])
# Three visits to (0, 1), which lead to states 1, 1 and 0, and one to (1, 0).
STEPS = jp.Trajectory([0, 0, 1, 0], [1, 1, 0, 1], [0.5, 2.0, 7.0, -1.0], [1, 1, 0, 0])
COINS = STEPS.replace(rewards=[1, 1, 1, 0])
ALPHA = 0.5 + np.array([[[0, 0], [1, 2]], [[1, 0], [0, 0]]])


def normal(**changes):
    return jp.priors.dirichlet_normal(2, 2, 4, **{"concentration": 0.5, "mean": 1, "std": 2, "noise_std": 3} | changes)


def normal_gamma(**changes):
    return jp.priors.dirichlet_normal_gamma(2, 2, 4, **{"mean": 1, "strength": 2, "shape": 3, "rate": 4} | changes)


def beta(**changes):
    return jp.priors.dirichlet_beta(2, 2, 4, **{"alpha": 2, "beta": 3} | changes)


def at_pair(parameters):
    return [float(x[0, 1]) for x in parameters]


def test_dirichlet_update_mean_and_draws():
    posterior = normal().update(STEPS)
    np.testing.assert_array_equal(posterior.transitions.posterior, ALPHA)
    np.testing.assert_allclose(posterior.mean().transitions, ALPHA / ALPHA.sum(-1, keepdims=True), rtol=1e-6)
    draws = jax.vmap(posterior.sample)(KEYS)
    assert stats.kstest(draws.transitions[:, 0, 1, 0], stats.beta(1.5, 2.5).cdf).pvalue > 1e-3
    assert_mean((draws.transitions[:, 0, 0, 0] - 0.5) * (draws.rewards[:, 0, 0] - 1), 0)


def test_normal_update_and_draws():
    precision = 1 / 4 + 3 / 9
    expected = (1 / 4 + REWARDS.sum() / 9) / precision, precision**-0.5
    posterior = normal().update(STEPS)
    assert at_pair(posterior.rewards.posterior) == pytest.approx(expected, rel=1e-6)
    assert posterior.mean().rewards[0].tolist() == pytest.approx([1, expected[0]])
    draws = jax.vmap(posterior.sample)(KEYS)
    assert stats.kstest(draws.rewards[:, 0, 1], stats.norm(*expected).cdf).pvalue > 1e-3
    assert (draws.reward_std == 3).all()


@pytest.mark.parametrize("shift", [0, 10_000])
def test_normal_gamma_update_and_draws(shift):
    mean, strength, shape = (2 + REWARDS.sum()) / 5, 5, 4.5
    rate = 4 + 3 * REWARDS.var() / 2 + 2 * 3 * (REWARDS.mean() - 1) ** 2 / (2 * 5)
    posterior = normal_gamma(mean=1 + shift).update(STEPS.replace(rewards=np.add(STEPS.rewards, shift)))
    assert at_pair(posterior.rewards.posterior) == pytest.approx([mean + shift, strength, shape, rate], rel=1e-6)
    draws = jax.vmap(posterior.sample)(KEYS)
    student = stats.t(2 * shape, mean + shift, np.sqrt(rate / (shape * strength)))
    assert stats.kstest(draws.rewards[:, 0, 1], student.cdf).pvalue > 1e-3
    assert stats.kstest(draws.reward_std[:, 0, 1] ** -2, stats.gamma(shape, scale=1 / rate).cdf).pvalue > 1e-3


def test_beta_update_and_draws():
    posterior = beta().update(COINS)
    assert at_pair(posterior.rewards.posterior) == [4, 4]
    np.testing.assert_allclose(posterior.mean().rewards, [[0.4, 0.5], [0.5, 0.4]])
    assert stats.kstest(jax.vmap(posterior.sample)(KEYS).rewards[:, 1, 1], stats.beta(2, 3).cdf).pvalue > 1e-3


def test_known_rewards_stay_known():
    known = np.array([[0.1, 0.2], [0.3, 0.4]], np.float32)
    for noise_std in 0, 1:
        posterior = normal(mean=known, std=0, noise_std=noise_std).update(STEPS)
        np.testing.assert_array_equal(posterior.sample(KEYS[0]).rewards, known)


def test_one_visit_reveals_a_noise_free_reward():
    mean, std = normal(noise_std=0).update(STEPS).rewards.posterior
    assert (mean[1].tolist(), std[1].tolist()) == ([7, 1], [0, 2])


def test_a_stage_dependent_prior_counts_each_stage_apart():
    counts = normal(stage_dependent=True).update(STEPS).transitions.counts
    assert np.argwhere(counts).tolist() == [[0, 0, 1, 1], [1, 0, 1, 1], [2, 1, 0, 0], [3, 0, 1, 0]]


@given(st.lists(st.tuples(*[st.integers(0, 1)] * 3, st.floats(-100, 100, width=32)), min_size=6, max_size=6))
def test_the_posterior_depends_on_neither_order_nor_grouping(steps):
    def after(prior, steps):
        states, actions, next_states, rewards = zip(*steps, strict=True)
        return prior.update(jp.Trajectory(states, actions, rewards, next_states))

    whole, halves = after(normal_gamma(), steps), after(after(normal_gamma(), steps[:2:-1]), steps[:3])
    np.testing.assert_array_equal(whole.transitions.counts, halves.transitions.counts)
    np.testing.assert_allclose(whole.rewards.posterior, halves.rewards.posterior, rtol=1e-4, atol=1e-4)


def test_counts_and_sums_keep_growing_past_float32():
    big, one_step = 2**24, jp.Trajectory([0], [0], [1.0], [0])
    prior = jp.priors.dirichlet_normal(1, 1, 1).update(one_step)
    seen = jax.tree.map(lambda x: x * big, prior.rewards.seen)
    prior = prior.replace(
        transitions=prior.transitions.replace(counts=prior.transitions.counts * big),
        rewards=prior.rewards.replace(seen=seen),
    )
    for _ in range(10):
        prior = prior.update(one_step)
    seen = prior.rewards.seen
    assert prior.transitions.counts.item() == seen.visits.item() == seen.total.value.item() == 16_777_226


def test_a_long_log_is_summed_without_drift():
    zeros = np.zeros(10**6 + 7, int)
    posterior = normal().update(jp.Trajectory(zeros, zeros, zeros + 0.1, zeros))
    assert posterior.rewards.seen.average[0, 0] == pytest.approx(0.1, rel=1e-5)


def test_beta_quantiles_match_scipy():
    counts = [0.3, 1, 2, 5, 30, 1e3, 1e5, 1e7]
    a, b, tail = (np.float32(x) for x in np.meshgrid(counts, counts, [0.5, 0.1, 1e-3, 1e-7]))
    exact = stats.beta(np.float64(a), np.float64(b))
    error = abs(
        jax.jit(lambda *args: jax.nn.sigmoid(beta_upper_logit(*args)))(a, b, tail) - exact.isf(np.float64(tail))
    )
    assert (error < 0.01 * exact.std() + 2e-7).all()


@pytest.mark.parametrize("family", [normal, normal_gamma, beta])
def test_log_density_matches_scipy(family):
    posterior = family().update(COINS)
    drawn = posterior.sample(KEYS[0])
    p, r, std = (np.float64(x) for x in (drawn.transitions, drawn.rewards, drawn.reward_std))
    parameters = np.float64(posterior.rewards.posterior)
    if family is normal_gamma:
        mean, strength, shape, rate = parameters
        of_rewards = stats.norm.logpdf(r, mean, std / strength**0.5) + stats.gamma.logpdf(
            std**-2, shape, scale=1 / rate
        )
    else:
        of_rewards = (stats.norm if family is normal else stats.beta).logpdf(r, *parameters)
    expected = stats.beta.logpdf(p[..., 0], ALPHA[..., 0], ALPHA[..., 1]).sum() + of_rewards.sum()
    for mdp in drawn, jp.make_mdp(p, r, 4, reward_std=std, bernoulli=family is beta):
        assert posterior.log_density(mdp) == pytest.approx(expected, abs=1e-4)


def test_the_score_of_a_tiny_concentration_has_mean_zero():
    """It would be infinite or biased if the density used probabilities that had underflowed."""

    def score(key):
        drawn = normal(concentration=1e-3).sample(key)
        return jax.grad(lambda c: normal(concentration=c).log_density(drawn))(1e-3) * 1e-3

    scores = jax.vmap(score)(KEYS)
    assert jnp.isfinite(scores).all()
    assert_mean(scores, 0)


def test_what_the_prior_rules_out_has_no_density():
    prior = normal(concentration=[1, 0], std=0)
    drawn = prior.sample(KEYS[0])
    assert (drawn.transitions[..., 1] == 0).all()
    assert prior.log_density(drawn) == pytest.approx(0, abs=1e-5)
    assert prior.log_density(drawn.replace(rewards=drawn.rewards + 1)) == -np.inf
    assert prior.log_density(jp.make_mdp(np.full((2, 2, 2), 0.5), drawn.rewards, 4)) == -np.inf


def test_a_vague_normal_gamma_prior_draws_finite_rewards():
    draws = jax.vmap(normal_gamma(strength=1e-3, shape=1e-3, rate=1e-3).sample)(KEYS)
    assert jnp.isfinite(draws.rewards).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: normal(concentration=-1), "concentration is -1"),
        (lambda: normal(concentration=0), "largest concentration of a row is 0"),
        (lambda: normal(concentration=np.ones(3)), r"must broadcast to \(2, 2, 2\)"),
        (lambda: normal(std=[[1, 1], [-1, 1]]), "std is -1 at state 1, action 0"),
        (lambda: normal(mean=np.nan), "mean is nan"),
        (lambda: normal(initial=2), "initial must be"),
        (lambda: normal_gamma(rate=0), "rate is 0"),
        (lambda: beta(alpha=0), "alpha is 0"),
        (lambda: jp.priors.dirichlet_normal(0, 2, 3), "states must be a whole number"),
        (lambda: jp.priors.dirichlet_normal(10**6, 10, 3, concentration=1), "GiB"),
        (lambda: normal().update(STEPS.replace(actions=[0, 2, 0, 0])), "actions is 2 at step 1"),
        (lambda: normal().update(STEPS.replace(rewards=[0.0])), "one entry for each step"),
        (lambda: beta().update(STEPS), "0 or 1 under a Beta prior"),
        (lambda: normal().log_density(jp.envs.chain(3)), "2 states.*3 states"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
