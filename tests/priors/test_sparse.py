import jax
import numpy as np
import pytest
from reference import assert_mean, sparse_posterior
from scipy import stats

import jaxpsrl as jp

COUNTS = np.array([[0, 0, 0, 0], [3, 0, 1, 0], [0, 0, 0, 1], [2, 1, 5, 1]])


def posterior(counts=COUNTS, concentration=0.2, decay=2.0):
    prior = jp.priors.sparse_dirichlet_normal(4, 1, 2, concentration=concentration, decay=decay, std=0)
    return prior.replace(transitions=prior.transitions.replace(counts=np.int32(counts)[:, None]))


@pytest.mark.parametrize(
    ("scale", "concentration", "decay"), [(1, 0.2, 2), (10**7, 0.01, -3), (1, 1e6, 1), (5, 1e-20, 0)]
)
def test_the_mean_matches_a_sum_over_supports(scale, concentration, decay):
    expected = [
        sum(weight * alpha / alpha.sum() for weight, alpha in sparse_posterior(row, concentration, decay))
        for row in scale * COUNTS
    ]
    np.testing.assert_allclose(posterior(scale * COUNTS, concentration, decay).mean().transitions[:, 0], expected, 1e-4)


def test_draws_have_the_right_supports_and_means():
    draws = jax.vmap(posterior().sample)(jax.random.split(jax.random.key(0), 40_000))
    assert_mean(draws.transitions, posterior().mean().transitions)
    for row, supports in zip(COUNTS, np.isfinite(draws.log_transitions[:, :, 0]).swapaxes(0, 1), strict=True):
        for weight, alpha in sparse_posterior(row, 0.2, 2):
            assert_mean((supports == (alpha > 0)).all(1), weight)


def test_the_density_is_that_of_the_support_and_of_the_row_on_it():
    rows = np.array([[0.5, 0.25, 0.25, 0], [0.25, 0, 0.75, 0], [0, 0.125, 0, 0.875], [0.25] * 4])
    expected = sum(
        np.log(weight) + stats.dirichlet.logpdf(row[row > 0], alpha[row > 0])
        for row, counts in zip(rows, COUNTS, strict=True)
        for weight, alpha in sparse_posterior(counts, 0.2, 2)
        if ((alpha > 0) == (row > 0)).all()
    )
    possible, impossible = (jp.make_mdp(p[:, None], np.zeros((4, 1)), 2) for p in (rows, rows[::-1]))
    assert posterior().log_density(possible) == pytest.approx(expected, abs=1e-4)
    assert posterior().log_density(impossible) == -np.inf


def test_psrl_learns_problems_drawn_from_it():
    prior = jp.priors.sparse_dirichlet_normal(4, 2, 3, concentration=[0.2, 1.0], std=0, mean=np.arange(4)[:, None])
    result = jp.simulate(jp.agents.PSRL(), prior, episodes=60, runs=2000, keep=["imagined", "realised_regret"])
    optimum = (result.realised_regret + result.reward)[:, 0]
    assert_mean(result.imagined[:, [0, 5, -1]] - optimum, 0)  # a posterior draw has the law of the truth
    early, late = np.diff(result.regret.mean("run"))[[0, -1]]
    assert late < early / 5


@pytest.mark.parametrize(("name", "value"), [("concentration", 0), ("concentration", [1, 2, 3]), ("decay", np.nan)])
def test_invalid_hyperparameters_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        jp.priors.sparse_dirichlet_normal(4, 2, 3, **{name: value})
