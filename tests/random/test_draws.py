import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_mean
from scipy import special, stats

import jaxpsrl as jp

KEY, N = jax.random.key(1), 200_000


@pytest.mark.parametrize("a", [1e-4, 0.05, 0.5, 1, 3.7, 100, 1e4, 1e6])
def test_loggamma_distribution_and_moments(a):
    x = np.float64(jp.random.loggamma(KEY, a, (N,)))
    assert_mean(x, special.digamma(a))
    assert_mean((x - special.digamma(a)) ** 2, special.polygamma(1, a))
    assert stats.kstest(x, stats.loggamma(a).cdf).pvalue > 1e-3


def test_loggamma_spread_at_a_billion():
    x = np.float64(jp.random.loggamma(KEY, 1e9, (N,)))
    assert x.mean() == pytest.approx(np.log(1e9), abs=2e-6)
    assert_mean((x - x.mean()) ** 2, 1e-9)


@pytest.mark.parametrize(("a", "b"), [(1, 1), (0.5, 0.5), (0.2, 7), (30, 2), (1e4, 3e4)])
def test_beta_distribution(a, b):
    assert stats.kstest(np.float64(jp.random.beta(KEY, a, b, (N,))), stats.beta(a, b).cdf).pvalue > 1e-3


@pytest.mark.parametrize("size", [3, 45])
def test_dirichlet_means_and_covariances(size):
    alpha = np.linspace(0.3, 4, size)
    mean = alpha / alpha.sum()
    p = np.float64(jp.random.dirichlet(KEY, alpha, (N,)))
    assert_mean(p, mean)
    assert_mean((p - mean) * (p - mean)[:, :1], (np.eye(size)[0] - mean) * mean[0] / (alpha.sum() + 1))


def test_tiny_concentrations_give_nearly_one_hot_rows():
    p = np.asarray(jp.random.dirichlet(KEY, [1e-4] * 4, (N,)))
    np.testing.assert_allclose(p.sum(1), 1, atol=1e-6)
    assert (p.max(1) > 0.999).mean() > 0.995
    assert_mean(p, 0.25)


def test_a_zero_concentration_gives_exactly_zero():
    p = np.asarray(jp.random.dirichlet(KEY, [1, 0, 1], (N,)))
    assert not p[:, 1].any()
    assert stats.kstest(p[:, 0], "uniform").pvalue > 1e-3


def test_counts_of_a_billion_keep_their_spread():
    variance = 0.25 * 0.75 / 4e9
    for p in jp.random.dirichlet(KEY, [1e9, 3e9], (N,))[:, 0], jp.random.beta(KEY, 1e9, 3e9, (N,)):
        assert_mean(p, 0.25)
        assert_mean((np.float64(p) - 0.25) ** 2, variance)


@given(st.lists(st.just(0.0) | st.floats(-30, 12).map(lambda e: 10**e), min_size=5, max_size=5).filter(any))
def test_any_dirichlet_row_is_a_distribution(alpha):
    p = np.asarray(jp.random.dirichlet(KEY, alpha, (500,)))
    assert (p >= 0).all()
    np.testing.assert_allclose(p.sum(1), 1, atol=1e-6)
    assert not p[:, np.equal(alpha, 0)].any()


def test_shapes_and_keys_work_as_in_jax():
    a = np.ones((2, 3))
    for name, args in [("loggamma", (a,)), ("dirichlet", (a,)), ("beta", (a, 2.0))]:
        ours, theirs = getattr(jp.random, name), getattr(jax.random, name)
        assert ours(KEY, *args).shape == theirs(KEY, *args).shape
        shape = (4, 2) if name == "dirichlet" else (4, 2, 3)
        assert ours(KEY, *args, shape).shape == theirs(KEY, *args, shape).shape
        np.testing.assert_array_equal(ours(jax.random.PRNGKey(1), *args), ours(KEY, *args))
        keys = jax.random.split(KEY, 2)
        batch = jax.jit(jax.vmap(ours, (0, *[None] * len(args))))(keys, *args)
        np.testing.assert_allclose(batch[1], ours(keys[1], *args), rtol=1e-4)
        assert not np.allclose(batch[0], batch[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jp.random.loggamma(KEY, [1, -2]), r"a is -2 at index \(1,\)"),
        (lambda: jp.random.beta(KEY, 1, np.nan), "b is nan"),
        (lambda: jp.random.dirichlet(KEY, [0, 0]), "largest alpha of a row is 0"),
        (lambda: jp.random.dirichlet(KEY, 1.0), "each category"),
        (lambda: jp.random.loggamma(KEY, np.ones(3), (2,)), "must broadcast"),
    ],
)
def test_bad_parameters_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
