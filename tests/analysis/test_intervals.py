import numpy as np
import pytest
import xarray as xr
from reference import assert_mean
from scipy import stats

import jaxpsrl as jp


def by_run(values):
    return xr.DataArray(values, dims=("run", "trial")[: np.ndim(values)])


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_symmetric_data_get_students_interval(level):
    x = np.array([1.0, 2, 4, 6, 7])
    interval = jp.mean_interval(by_run(x), level)
    assert (interval.estimate, interval.stderr) == (4, pytest.approx(stats.sem(x)))
    assert (interval.low, interval.high) == pytest.approx(stats.t.interval(level, 4, 4, stats.sem(x)))


def test_each_side_misses_equally_often_when_a_few_runs_get_stuck():
    rng = np.random.default_rng(0)
    x = rng.exponential(1, (300, 10_000)) * np.where(rng.random((300, 10_000)) < 0.2, 30, 1)
    interval, truth = jp.mean_interval(by_run(x)), 0.8 + 0.2 * 30
    assert_mean(np.c_[interval.high < truth, interval.low > truth], 0.025)
    with pytest.raises(AssertionError):
        assert_mean(interval.estimate + 1.97 * interval.stderr < truth, 0.025)


def test_constant_runs_have_no_width_and_one_run_has_no_interval():
    constant, single = jp.mean_interval(by_run([3.0] * 4)), jp.mean_interval(by_run([3.0]))
    assert constant.low == constant.high == single.estimate == 3
    assert np.isnan([single.low, single.high, single.stderr]).all()


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="level must be between 0 and 1"):
        jp.mean_interval(by_run([1.0, 2.0]), 95)
    with pytest.raises(TypeError, match=r"result\.regret"):
        jp.mean_interval(np.ones(3))
