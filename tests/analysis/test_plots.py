import io
from types import SimpleNamespace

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


def test_a_named_result_must_be_one_curve():
    with pytest.raises(ValueError, match=r"'both' has dimensions.*\.sel"):
        jp.plot_regret({"both": RESULT.expand_dims(agent=2)})


def test_every_plot_pools_a_batch():
    pay = xr.DataArray([1, 2, 6], dims="mdp")
    batch, mean = RESULT * pay, RESULT * 3

    def drawn(ax):
        bands = [path.vertices for band in ax.collections for path in band.get_paths()]
        parts = [*(line.get_xydata() for line in ax.lines), *bands, *(image.get_array() for image in ax.images)]
        return np.concatenate([np.ravel(part) for part in parts])

    for plot in (
        jp.plot_regret,
        lambda x: jp.plot_regret({"named": x}),
        lambda x: jp.plot_curves(x.regret, "episode"),
        lambda x: jp.plot_scaling(x.regret, "episode"),
        lambda x: jp.plot_heatmap(x.regret.expand_dims(agent=["a", "b"]), "episode", "agent"),
    ):
        np.testing.assert_allclose(drawn(plot(batch)), drawn(plot(mean)))
    by_member = jp.plot_curves(batch.regret.sel(episode=100), "mdp")
    np.testing.assert_allclose(by_member.lines[0].get_ydata(), pay * REGRET[:, -1].mean())
    assert len(jp.plot_curves(batch.regret.rename(mdp="member"), "episode").lines) == 3


def texts(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=20)
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_sweep_has_a_curve_for_each_agent_over_the_runs_that_got_furthest():
    names = ["$a{$", "_b"]
    result = RESULT.expand_dims(agent=names, problem=["p"]).copy(deep=True)
    result.regret[1, 0, 15:, 1:] = np.nan
    ax = jp.plot_regret(result)
    assert texts(ax) == names
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], [REGRET.mean(0), REGRET[:15].mean(0)])
    # Where runs were stopped, the others are no fair sample.
    stopped = jp.plot_regret(result.assign_attrs(stop=1)).lines[1].get_ydata()
    np.testing.assert_allclose(stopped, [REGRET[:, 0].mean(), np.nan, np.nan])


def test_scaling_shows_the_fitted_power_law():
    sizes = np.array([2, 4, 8])
    times = np.array([3 * sizes**2.0, 5 * sizes**3.0])[..., None].repeat(10, -1)
    times[1, 2] = np.inf
    values = xr.DataArray(times, {"agent": ["$a{$", "b"], "size": sizes}, ("agent", "size", "run"))
    ax = jp.plot_scaling(values, "size", statistic="median")
    assert texts(ax) == ["$a{$: 2.00 (2.00 to 2.00)", "b: 3.00 (3.00 to 3.00)"]
    np.testing.assert_allclose(ax.lines[1].get_xydata(), np.c_[sizes, 3 * sizes**2])
    np.testing.assert_allclose(ax.lines[2].get_xydata(), [[2, 40], [4, 320]])


def test_a_heat_map_has_x_across_and_y_up():
    means = np.array([[1, 2, 3], [4, 5, np.nan]])
    values = xr.DataArray(means[..., None] + [-1, 1], {"$a{$": [0.1, 1], "b": ["$x{$", "y", "z"]}, ("$a{$", "b", "run"))
    ax = jp.plot_heatmap(values.expand_dims(agent=["only"]), "$a{$", "b")
    ax.figure.savefig(io.BytesIO(), format="png", dpi=20)
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), means.T)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$x{$", "y", "z"]
    assert {text.get_text(): text.get_position() for text in ax.texts}["4"] == (1, 0)
    with pytest.raises(ValueError, match="just the dimensions"):
        jp.plot_heatmap(values.expand_dims(agent=2), "$a{$", "b")


@pytest.mark.parametrize(
    ("belief", "density"),
    [
        (jp.priors.beta_bernoulli(2, alpha=[1, 3], beta=2), lambda x: 12 * x**2 * (1 - x)),
        (jp.priors.dirichlet_normal(1, 2, 1, std=[0, 2]), lambda x: np.exp(-(x**2) / 8) / np.sqrt(8 * np.pi)),
        (jp.priors.dirichlet_normal_gamma(1, 2, 1, shape=0.5, rate=8, strength=4), lambda x: 2 / np.pi / (4 + x**2)),
    ],
)
def test_a_posterior_is_drawn_as_its_density(belief, density):
    x, y = jp.plot_posterior(belief).lines[1].get_data()
    np.testing.assert_allclose(y, density(x), rtol=1e-5)
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.01)


def test_visits_are_averaged_over_runs_and_summed_over_stages():
    def result(visits):
        return xr.Dataset(attrs={"agent_state": SimpleNamespace(visits=visits)})

    visits = np.random.default_rng(0).integers(1, 9, (5, 4, 3, 2))
    np.testing.assert_allclose(jp.plot_visits(result(visits)).images[0].get_array(), visits.sum(1).mean(0).T)
    bars = jp.plot_visits(result(visits[:, 0, :1])).patches
    np.testing.assert_allclose([bar.get_height() for bar in bars], visits[:, 0, 0].mean(0))
    with pytest.raises(ValueError, match="agent_state"):
        jp.plot_visits(RESULT)


def test_curves_show_the_mean_of_any_array():
    values = xr.DataArray(np.arange(24.0).reshape(2, 3, 4), {"agent": ["a", "$b"], "size": [1, 2, 5], "run": range(4)})
    ax = jp.plot_curves(values, "size")
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], values.mean("run"))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "$b"]
    plt.close(ax.figure)
    with pytest.raises(ValueError, match="dim must be"):
        jp.plot_curves(values, "episode")


def as_typed(labels):
    assert not any(label.get_parse_math() for label in labels)
    return [label.get_text() for label in labels]


def test_a_posterior_goes_by_names_and_leaves_out_forbidden_actions():
    allowed = [[True, True, True], [True, False, True]]
    belief = jp.priors.dirichlet_normal(["low", "$5 to $9"], ["a", "b", "$c$"], 3, mean=[0, 10, 20], allowed=allowed)
    ax = jp.plot_posterior(belief, state="$5 to $9")
    assert as_typed([*ax.get_legend().get_texts(), ax.xaxis.label]) == ["a", "$c$", "mean reward in state $5 to $9"]
    assert [round(x[y.argmax()]) for x, y in (line.get_data() for line in ax.lines)] == [0, 20]
    with pytest.raises(ValueError, match=r"no state 'lwo'\. The nearest is 'low'"):
        jp.plot_posterior(belief, state="lwo")


@pytest.mark.parametrize(("states", "ticks"), [(1, 2), (3, 3), (100, 20)])
def test_visits_go_by_names_and_leave_out_forbidden_pairs(states, ticks):
    names, allowed = [f"${i}$" for i in range(states)], np.arange(3 * states).reshape(-1, 3) != 1
    task = jp.priors.dirichlet_normal(names, ["a", "b", "c"], 3, allowed=allowed)
    state = SimpleNamespace(visits=np.array([allowed, 3 * allowed]), task=task)
    ax = jp.plot_visits(xr.Dataset(attrs={"agent_state": state}))
    if states == 1:
        assert (as_typed(ax.get_xticklabels()), len(ax.patches)) == (["a", "c"], ticks)
    else:
        assert as_typed(ax.get_xticklabels()) == names[:: states // ticks]
        assert as_typed(ax.get_yticklabels()) == ["a", "b", "c"]
        np.testing.assert_array_equal(ax.images[1].get_array().mask, allowed.T)
    plt.close(ax.figure)
