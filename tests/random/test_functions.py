import jax
import numpy as np

from jaxpsrl._compiler.logarithms import log1p
from jaxpsrl.random._functions import exp


def test_exp_is_right_and_saturates():
    x = np.linspace(-87, 88, 100_001, dtype=np.float32)
    assert (abs(jax.jit(exp)(x) / np.exp(np.float64(x)) - 1) < 2e-7 * (1 + abs(x))).all()
    assert jax.jit(exp)(np.float32([-np.inf, -1e30, -89, 0, 89, 1e30])).tolist() == [0, 0, 0, 1, np.inf, np.inf]


def test_log1p_keeps_its_digits_near_zero():
    x = np.r_[np.geomspace(1e-30, 1e30, 10_000), -np.geomspace(1e-30, 1 - 1e-6, 10_000), 0].astype(np.float32)
    np.testing.assert_allclose(jax.jit(log1p)(x), np.log1p(np.float64(x)), rtol=5e-7)
