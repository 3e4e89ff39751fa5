import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import jaxpsrl as jp

REGRET = np.random.default_rng(0).random((20, 3)).cumsum(1)
RESULT = xr.Dataset({"regret": (("run", "episode"), REGRET)}, {"episode": [1, 10, 100]})


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_the_curve_is_the_mean_and_the_band_is_its_interval():
    _, ax = plt.subplots()
    assert jp.plot_regret(RESULT, ax, level=0.8) is ax
    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.c_[[1, 10, 100], REGRET.mean(0)])
    interval = jp.mean_interval(RESULT.regret, 0.8)
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*interval.low.values, *interval.high.values}
    assert "80%" in ax.get_legend().get_title().get_text()


def test_names_stay_text():
    names = [r"costs $\oops{ and $5", "_hidden", "a/b"]
    ax = jp.plot_regret(dict.fromkeys(names, RESULT))
    ax.figure.savefig(io.BytesIO(), format="png")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names


def test_a_batch_must_be_selected_from():
    with pytest.raises(ValueError, match=r"\.sel\(mdp=0\)"):
        jp.plot_regret(RESULT.expand_dims(mdp=2))
