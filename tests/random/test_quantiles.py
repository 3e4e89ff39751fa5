"""The sampler's error, computed against SciPy with no sampling noise."""

import jax
import numpy as np
import pytest
from scipy import special, stats

from jaxpsrl.random import _quantiles as quantiles

# An even grid over the 31 bits of magnitude, a geometric one into the tail, and both signs.
MAGNITUDES = np.unique(np.r_[np.linspace(0, 2**31 - 1, 20_000), np.geomspace(1, 2**31 - 1, 5_000)].astype(np.int64))
BITS = np.r_[2 * MAGNITUDES + 1, 2 * MAGNITUDES[::-1]].astype(np.uint32)
TAIL = (np.r_[MAGNITUDES, MAGNITUDES[::-1]] + 0.5) / 2**32
LEVEL = np.where(BITS & 1, TAIL, 1 - TAIL)


def gamma_quantiles(a):
    """The sampler's Gamma(a) draw at each LEVEL, for a >= 1: float32 arithmetic, but no rounding of the result."""
    ratio = jax.jit(lambda bits, a: quantiles.log_gamma_ratio(quantiles.normal_from_bits(bits), a))(BITS, np.float32(a))
    return np.float64(np.float32(a)) * np.exp(np.float64(ratio))


def test_normal_cdf_error_and_tails():
    z = np.float64(quantiles.normal_from_bits(BITS))
    assert abs(stats.norm.cdf(z) - LEVEL).max() < 4e-6
    np.testing.assert_allclose(stats.norm.sf(abs(z)), TAIL, rtol=0.005)
    assert z.max() == -z.min() > 6.3


def test_uniform_is_inside_the_unit_interval_and_its_log_is_right():
    bits = np.r_[BITS, np.uint32([0, 2**32 - 1])]
    u = np.float64(quantiles.uniform_from_bits(bits))
    assert u.min() == 1 - u.max() == 2.0**-24
    np.testing.assert_allclose(u, bits / 2**32, atol=2.0**-23)
    np.testing.assert_allclose(quantiles.log_uniform_from_bits(bits), np.log(u), rtol=4e-7)


def test_gamma_cdf_error_from_shape_one_up():
    for a in np.r_[np.linspace(1, 4, 61), np.geomspace(4, 1e9, 60)].astype(np.float32):
        assert abs(special.gammainc(float(a), gamma_quantiles(a)) - LEVEL).max() < 1.2e-5, a


@pytest.mark.parametrize("a", np.geomspace(1e-4, 1e4, 17))
def test_cdf_error_of_a_whole_draw(a):
    """A draw is G(a + 1) U^(1/a), so P(draw <= x) = E[min(1, (x / G)^a)]. Integrate that over the sampler's G."""
    log_g = np.log(gamma_quantiles(1 + a))
    levels = np.linspace(0.002, 0.998, 100)
    # Quantiles of a small shape underflow; there the CDF is x^a / Γ(1 + a).
    x = special.gammaincinv(a, levels)
    log_x = np.where(x > 1e-30, np.log(np.maximum(x, 1e-30)), (np.log(levels) + special.gammaln(1 + a)) / a)
    # The shape that the sampler uses is 1 + a rounded to float32, which counts towards its error.
    cdf = np.trapezoid(np.exp(np.minimum(0, a * (log_x[:, None] - log_g))), LEVEL)
    assert abs(cdf - levels).max() < 1.2e-5


@pytest.mark.parametrize(("a", "tolerance"), [(1, 0.12), (2, 0.06), (10, 0.02), (1e3, 0.02), (1e6, 0.02), (1e9, 0.02)])
def test_tail_probabilities_are_right_to_the_last_bit(a, tolerance):
    g = gamma_quantiles(a)
    if a <= 1e3:
        tail = np.where(BITS & 1, special.gammainc(a, g), special.gammaincc(a, g))
    else:  # SciPy loses the far tails here, and the cube root is normal to far below the tolerance
        tail = stats.norm.sf(abs(np.cbrt(g / a) - 1 + 1 / (9 * a)) * 3 * np.sqrt(a))
    np.testing.assert_allclose(tail[TAIL < 0.4], TAIL[TAIL < 0.4], rtol=tolerance)
