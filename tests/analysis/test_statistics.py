import csv

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_mean
from scipy import stats

import jaxpsrl as jp

SIZES = np.array([4, 8, 16, 32])


def by_run(values):
    return xr.DataArray(values, dims=("run", "trial")[: np.ndim(values)])


def greedy_regret(means, rounds):
    """Exactly, by following the chance of every pair of counts (wins, losses) of two arms under uniform priors."""
    chances, regret = {((0, 0), (0, 0)): 1.0}, 0.0
    for _ in range(rounds):
        after = {}
        for counts, chance in chances.items():
            beliefs = [(wins + 1) / (wins + losses + 2) for wins, losses in counts]
            best = [arm for arm in (0, 1) if beliefs[arm] == max(beliefs)]
            for arm in best:
                regret += chance / len(best) * (max(means) - means[arm])
                for won, p in (1, means[arm]), (0, 1 - means[arm]):
                    new = tuple((w + won, n + 1 - won) if i == arm else (w, n) for i, (w, n) in enumerate(counts))
                    after[new] = after.get(new, 0) + chance / len(best) * p
        chances = after
    return regret


def test_intervals_cover_greedys_skewed_regret_95_times_in_100():
    means, rounds, runs, trials = [0.8, 0.4], 40, 300, 4000
    agent, bandit = jp.agents.Greedy(), jp.envs.bernoulli_bandit(means)
    regret = jp.simulate(agent, bandit, episodes=rounds, runs=runs * trials, record=[rounds]).regret.values
    assert stats.skew(regret.ravel()) > 1.5
    interval, truth = jp.mean_interval(by_run(regret.reshape(runs, trials))), greedy_regret(means, rounds)
    assert_mean(np.c_[interval.high < truth, interval.low > truth], 0.025)
    with pytest.raises(AssertionError):
        assert_mean(interval.estimate + 1.968 * interval.stderr < truth, 0.025)
    # With fewer runs it errs on the safe side.
    fewer = jp.mean_interval(by_run(regret.reshape(100, -1)))
    assert ((fewer.low < truth) & (fewer.high > truth)).mean() > 0.95


@pytest.mark.parametrize(("runs", "expected"), [(100, (50, 40, 61)), (6, (3, 1, 6)), (5, (3, -np.inf, np.inf))])
def test_the_median_has_the_textbooks_ranks(runs, expected):
    interval = jp.quantile_interval(by_run(np.random.default_rng(0).permutation(runs) + 1))
    assert (interval.estimate, interval.low, interval.high) == expected


@given(st.integers(1, 300), st.floats(0.01, 0.99), st.floats(0.5, 0.999))
def test_a_quantiles_limits_are_the_closest_that_miss_rarely_enough(runs, quantile, level):
    interval = jp.quantile_interval(by_run(np.arange(runs) + 1), quantile, level)
    low, high = np.clip([interval.low, interval.high], 0, runs + 1)
    below, tail = stats.binom(runs, quantile), (1 - level) / 2
    assert below.cdf(low - 1) - 1e-12 <= tail <= below.cdf(low) + 1e-12
    assert below.sf(high - 1) - 1e-12 <= tail <= below.sf(high - 2) + 1e-12


def test_a_paired_difference_cancels_what_the_runs_share():
    shared, own = np.random.default_rng(0).normal(size=(2, 25))
    first, second = by_run(100 * shared + 1 + np.r_[own[:12], -own[:12], 0]), by_run(100 * shared)
    difference = jp.paired_difference(first, second)
    assert (difference.low, difference.high) == pytest.approx(stats.ttest_rel(first, second).confidence_interval())
    with pytest.raises(ValueError, match="same runs"):
        jp.paired_difference(first, second[:20])


def test_censored_runs_count_as_the_slowest():
    times = [[*range(1, 15), *[np.inf] * 6], [1, 2, *[np.inf] * 18], [*range(1, 21)], [np.nan, *range(19)]]
    found = jp.learning_time(xr.Dataset({"learning_time": (("agent", "run"), times)}))
    np.testing.assert_array_equal(found.estimate, [10, np.inf, 10, np.nan])
    np.testing.assert_array_equal(found.high, [np.inf, np.inf, 15, np.nan])
    np.testing.assert_array_equal(found.censored, [6, 18, 0, np.nan])
    np.testing.assert_array_equal(found["mean"], [np.nan, np.nan, 10.5, np.nan])
    with pytest.raises(ValueError, match="threshold="):
        jp.learning_time(xr.Dataset())


def power_law(trials, runs):
    """Skewed values whose mean and median are proportional to size^3, with noise that the sizes partly share."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(trials, 1, runs)) * 0.6 + rng.normal(size=(trials, len(SIZES), runs)) * 0.4
    return xr.DataArray(2 * SIZES[:, None] ** 3 * np.exp(noise), {"size": SIZES}, ("trial", "size", "run"))


@pytest.mark.parametrize(("statistic", "trials"), [("mean", 300), ("median", 100)])
def test_a_slopes_interval_covers_as_often_as_it_says(statistic, trials):
    values = power_law(trials, 100)
    fit = jp.loglog_slope(values, "size", statistic, level=0.5)
    assert_mean((fit.low < 3) & (fit.high > 3), 0.5)
    first = values[0].mean("run") if statistic == "mean" else values[0].quantile(0.5, "run", method="inverted_cdf")
    assert (fit.estimate[0], fit.intercept[0]) == pytest.approx(tuple(np.polyfit(np.log(SIZES), np.log(first), 1)))


def test_a_slope_leaves_out_censored_medians_and_refuses_censored_means():
    values = power_law(1, 51)[0]
    censored = values.where(values < 0.6 * values[-1].median(), np.inf)
    fit = jp.loglog_slope(censored, "size", "median")
    assert (fit.points, fit.estimate) == (3, jp.loglog_slope(values[:3], "size", "median").estimate)
    assert np.isnan(jp.loglog_slope(censored[2:], "size", "median").estimate)
    with pytest.raises(ValueError, match="censored"):
        jp.loglog_slope(censored, "size")
    with pytest.raises(ValueError, match="size is 0"):
        jp.loglog_slope(values.assign_coords(size=range(4)), "size")


def test_a_summary_counts_only_runs_that_got_so_far():
    regret = np.array([[[1, 2], [2, 4], [3, 9], [4, np.nan]], [[1, np.nan]] * 4])
    dims, coords = ("agent", "run", "episode"), {"agent": ["a", "b"], "episode": [5, 10]}
    result = xr.Dataset({"regret": (dims, regret), "reward": (dims, -regret)}, coords)
    table = jp.summary(result).set_index("agent")
    assert table.loc["a", ["episode", "runs", "regret", "q25", "median", "reward"]].tolist() == [10, 3, 5, 3, 4, -5]
    assert table.stderr["a"] == pytest.approx(stats.sem([2, 4, 9]))
    assert (table.runs["b"], np.isnan(table.regret["b"])) == (0, True)
    assert jp.summary(result, episode=5).regret.tolist() == [2.5, 1]
    with pytest.raises(ValueError, match="nearest that was is 10"):
        jp.summary(result, episode=9)

    times = (("agent", "run"), [[np.inf, np.inf, np.inf, 7], [5, 6, 7, 8]])
    stopped = jp.summary(result.assign(learning_time=times).assign_attrs(stop=1))
    assert "regret" not in stopped
    assert stopped[["runs", "learning_time", "censored"]].values.tolist() == [[4, np.inf, 3], [4, 6, 0]]


def test_csv_keeps_text_as_text_and_numbers_exact(tmp_path):
    def written(data):
        jp.to_csv(data, tmp_path / "out.csv")
        with open(tmp_path / "out.csv", encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))

    names = ["=1+1", "@x", "-a", 'ε, "$5"/\n']
    values = xr.DataArray(np.full((4, 1), -1 / 3), {"agent": names, "run": [0]}, name="regret")
    rows = [[name, "0", repr(-1 / 3)] for name in ["'=1+1", "'@x", "'-a", names[3]]]
    assert written(values) == written(values.to_dataframe()) == [["agent", "run", "regret"], *rows]
    assert written(jp.quantile_interval(by_run([2.0]))) == [["estimate", "low", "high"], ["2.0", "-inf", "inf"]]


def as_result(regret, dims, **more):
    return xr.Dataset({"regret": (dims, regret), "reward": (dims, -regret), **more}, {"episode": 9})


def test_a_batchs_interval_covers_its_mean_though_the_members_share_their_luck():
    rng, trials, means = np.random.default_rng(0), 600, np.linspace(0, 3, 12)
    regret = means[:, None] + rng.normal(size=(trials, 1, 40)) + rng.normal(0, 0.5, (trials, len(means), 40))
    table = jp.summary(as_result(regret, ("trial", "mdp", "run")))
    tolerance = 3 * np.sqrt(0.95 * 0.05 / trials)

    def coverage(interval):
        return float(((interval.low <= means.mean()) & (means.mean() <= interval.high)).mean())

    assert coverage(table) == pytest.approx(0.95, abs=tolerance)
    # Taking every run on every member as independent is too narrow, and taking the members as a sample too wide.
    assert coverage(jp.mean_interval(by_run(regret.reshape(trials, -1).T))) < 0.95 - tolerance
    assert coverage(jp.mean_interval(by_run(regret.mean(-1).T))) > 0.95 + tolerance


def test_a_paired_difference_pools_each_batch():
    luck = by_run([0.0, 5, 9])
    first, second = (luck + xr.DataArray(means, dims="mdp") for means in ([1, 2, 6], [0, 2]))
    difference = jp.paired_difference(first, second)
    assert (difference.estimate.item(), difference.stderr.item()) == (2, 0)


def test_a_batchs_quartiles_are_of_single_runs_and_its_learning_times_are_means():
    regret, times = np.array([[0.0, 1, 2], [10, 11, 12]]), np.array([[2, 4, 1], [4, 8, np.inf]])
    result = as_result(regret, ("mdp", "run"), learning_time=(("mdp", "run"), times))
    ((_, row),) = jp.summary(result).iterrows()
    assert row[["mdps", "runs", "regret", "reward", "q25", "q75"]].tolist() == [2, 3, 6, -6, 1.25, 10.75]
    assert row[["learning_time", "censored"]].tolist() == [6, 1]
    assert jp.learning_time(result).estimate == 6
    assert jp.summary(result.isel(mdp=1)).regret.tolist() == [11]
