"""Dirichlet rows drawn as short lists, against NumPy's dense draws and the stated error."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_mean, assert_same_mean
from scipy import stats

import jaxpsrl as jp
from jaxpsrl._arrays import for_runs
from jaxpsrl.priors.sticks import COLUMNS, MOST_ERROR, Sticks
from jaxpsrl.random._stream import as_stream

STATES, ROWS = 70, 40_000


def sticks_of(counts, mass):
    return Sticks(jnp.int32(counts), jnp.int32((counts > 0).sum(1)), jnp.float32(mass))


@jax.jit
def draw(sticks):
    p, after = sticks.sample(for_runs(as_stream(jax.random.key(0)), 1), (len(sticks.counts),))
    return p[..., 0], after


def row(seen):
    return np.bincount(list(seen), list(seen.values()), STATES)


@pytest.mark.parametrize(
    ("seen", "mass"),
    [({}, 1), ({}, 0.2), ({0: 1}, 1), ({3: 2, 69: 1, 40: 5}, 1.5), (dict.fromkeys(range(0, 36, 3), 9), 1)],
)
def test_the_mean_of_values_has_the_dense_draws_distribution(seen, mass):
    rng, sticks = np.random.default_rng(0), sticks_of(np.tile(row(seen), (ROWS, 1)), mass)
    assert sticks.error() <= MOST_ERROR
    (p, after), alpha, values = map(np.asarray, draw(sticks)), row(seen) + mass / STATES, rng.random(STATES)
    exact = rng.dirichlet(alpha, ROWS) @ values
    assert stats.ks_2samp((p * values[after]).sum(1), exact).pvalue > 1e-3
    for state in 0, 3, 69:
        share, mean = (p * (after == state)).sum(1), alpha[state] / alpha.sum()
        assert_mean(np.c_[share, share**2], [mean, mean * (alpha[state] + 1) / (alpha.sum() + 1)])


@pytest.mark.parametrize("seen", [{}, {5: 3, 6: 4}])
def test_the_stated_error_is_the_mean_share_of_the_sticks_left_out(seen):
    """The last column holds its own stick and the others, in the mean ratio 1 : mass. A large mass lets that show."""
    sticks = sticks_of(np.tile(row(seen), (ROWS, 1)), mass := 8)
    assert_mean(draw(sticks)[0][:, -1] * mass / (mass + 1), sticks.error())


def test_the_error_allowed_is_below_the_gamma_samplers():
    assert sticks_of(row({})[None], 1).error() == pytest.approx(2.0**-COLUMNS, rel=1e-4)
    for seen, mass in ({}, 2), (dict.fromkeys(range(12), 1), 1), (dict.fromkeys(range(COLUMNS), 10**7), 1):
        assert sticks_of(np.stack([row({}), row(seen)]), mass).error() > 1.2e-5 > MOST_ERROR


@given(
    st.lists(st.dictionaries(st.integers(0, STATES - 1), st.integers(1, 10**8), max_size=20), min_size=3, max_size=3)
)
def test_every_state_seen_is_listed_and_rows_sum_to_one(rows):
    p, after = map(np.asarray, draw(sticks_of(np.stack([row(seen) for seen in rows]), 1e-20)))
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
