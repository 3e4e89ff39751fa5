"""Dirichlet rows drawn as short lists, against NumPy's dense draws and the stated error."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_mean, assert_same_mean
from scipy import special, stats

import jaxpsrl as jp
from jaxpsrl.priors import sticks
from jaxpsrl.priors.sticks import COLUMNS, MOST_ERROR

STATES, ROWS = 70, 40_000


def error(counts, mass):
    return sticks.error(jnp.float32(mass / STATES), jnp.int32(counts))


def draw(counts, mass):
    p, _, after = jp.compiled(sticks._lists)(jax.random.key(0), jnp.float32(mass / STATES), jnp.int32(counts))
    return np.asarray(p), np.asarray(after)


def row(seen):
    return np.bincount(list(seen), list(seen.values()), STATES)


@pytest.mark.parametrize(
    ("seen", "mass"),
    [({}, 1), ({}, 0.2), ({0: 1}, 1), ({3: 2, 69: 1, 40: 5}, 1.5), (dict.fromkeys(range(0, 36, 3), 9), 1)],
)
def test_the_mean_of_values_has_the_dense_draws_distribution(seen, mass):
    rng, counts = np.random.default_rng(0), np.tile(row(seen), (ROWS, 1))
    assert error(counts, mass) <= MOST_ERROR
    (p, after), alpha, values = draw(counts, mass), row(seen) + mass / STATES, rng.random(STATES)
    exact = rng.dirichlet(alpha, ROWS) @ values
    assert stats.ks_2samp((p * values[after]).sum(1), exact).pvalue > 1e-3
    for state in 0, 3, 69:
        share, mean = (p * (after == state)).sum(1), alpha[state] / alpha.sum()
        assert_mean(np.c_[share, share**2], [mean, mean * (alpha[state] + 1) / (alpha.sum() + 1)])


@pytest.mark.parametrize("seen", [{}, {5: 3, 6: 4}])
def test_the_stated_error_is_the_mean_share_of_the_sticks_left_out(seen):
    """The last column holds its own stick and the others, in the mean ratio 1 : mass. A large mass lets that show."""
    counts, mass = np.tile(row(seen), (ROWS, 1)), 8
    assert_mean(draw(counts, mass)[0][:, -1] * mass / (mass + 1), error(counts, mass))


def test_the_error_allowed_is_below_the_gamma_samplers():
    assert error(row({})[None], 1) == pytest.approx(2.0**-COLUMNS, rel=1e-4)
    for seen, mass in ({}, 2), (dict.fromkeys(range(12), 1), 1), (dict.fromkeys(range(COLUMNS), 10**7), 1):
        assert error(np.stack([row({}), row(seen)]), mass) > 1.2e-5 > MOST_ERROR


@given(
    st.lists(st.dictionaries(st.integers(0, STATES - 1), st.integers(1, 10**8), max_size=20), min_size=3, max_size=3)
)
def test_every_state_seen_is_listed_and_rows_sum_to_one(rows):
    p, after = draw(np.stack([row(seen) for seen in rows]), 1e-20)
    np.testing.assert_allclose(p.sum(1), 1, rtol=1e-6)
    assert ((after >= 0) & (after < STATES)).all()
    assert [after[i, : len(seen)].tolist() for i, seen in enumerate(rows)] == [sorted(seen) for seen in rows]


@pytest.mark.parametrize(
    ("states", "staged", "mass"), [(64, False, 1), (64, False, 30), (64, True, 1), (290, False, 1)]
)
def test_psrl_imagines_the_true_value_on_average(states, staged, mass):
    """Under the true prior, the sampled MDP has the true one's distribution. A mass of 30 needs the dense draw."""
    prior = jp.priors.dirichlet_normal(states, 2, 8, concentration=mass / states, stage_dependent=staged)
    result = jp.simulate(jp.agents.PSRL(), prior, episodes=12, runs=400, keep=["imagined", "realised_regret"])
    best = (result.realised_regret + result.reward)[:, 0]
    for episodes in slice(1), slice(6, None):
        assert_same_mean(result.imagined[:, episodes].mean("episode"), best)


def test_a_listed_draw_carries_the_logarithms_of_the_exact_rows():
    prior = jp.priors.dirichlet_normal(STATES, 60, 2).update(jp.Trajectory([0, 0], [0, 0], [0.0, 0.0], [3, 3]))
    mdp = prior.sample(jax.random.key(0))
    assert ((mdp.transitions > 0).sum(-1) <= COLUMNS).all()
    assert abs(np.exp(mdp.log_transitions) - mdp.transitions).sum(-1).mean() < 2 * MOST_ERROR
    assert_mean(
        np.float64(mdp.log_transitions)[1:, :, :3].reshape(-1, 3), special.digamma(1 / STATES) - special.digamma(1)
    )
    assert np.isfinite(prior.log_density(mdp))
