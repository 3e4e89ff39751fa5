import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpsrl._arrays import Sum, descending, fold, fold_rows, ranks


@pytest.mark.parametrize("length", [1, 5, 32, 33, 100, 1057])
@pytest.mark.parametrize("runs", [1, 3])
def test_folds_match_numpy(length, runs):
    x = np.random.default_rng(0).integers(-99, 99, (2, length, runs), np.int32)
    np.testing.assert_array_equal(jax.jit(lambda x: fold(jnp.add, x, 1))(x), x.sum(1))
    weighted = jax.jit(lambda x: fold_rows(jnp.maximum, jnp.multiply, x))(x[0])
    np.testing.assert_array_equal(weighted, (np.arange(length)[:, None] * x[0]).max(0))


@pytest.mark.parametrize("length", [5, 70])
def test_ranks_count_ties(length):
    x = np.random.default_rng(0).integers(9, size=(length, 3)).astype(np.float32)
    np.testing.assert_array_equal(jax.jit(ranks)(x), (x[:, None] <= x).sum(0))


@pytest.mark.parametrize("shape", [(5,), (70, 1), (40, 3)])
def test_descending_is_a_stable_sort(shape):
    x = -np.random.default_rng(0).integers(9, size=shape).astype(np.float32)
    np.testing.assert_array_equal(jax.jit(descending)(x), np.argsort(-x, 0, kind="stable"))


def test_a_sum_keeps_growing_where_float32_stalls():
    total = jax.lax.fori_loop(0, 1000, lambda _, total: total.add(0.25), Sum.zeros(()).add(2.0**24))
    assert total.value == 2**24 + 250
