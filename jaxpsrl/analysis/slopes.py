"""Power laws: the slope of a log-log fit, with its interval."""

from typing import Any

import numpy as np
import xarray as xr

from jaxpsrl import _checks
from jaxpsrl.analysis.batches import pooled
from jaxpsrl.analysis.intervals import mean_interval, quantile_interval, require_level, require_runs

RESAMPLES = 2000


def loglog_slope(values: xr.DataArray, dim: str, statistic: str = "mean", level: float = 0.95) -> xr.Dataset:
    """Fit `statistic` over runs ≈ exp(intercept) x^slope by least squares on the logarithms, where x is `values[dim]`.

    The interval is for sampling error, and allows for runs that share their random numbers along `dim`. It does not
    say whether a power law holds. A point whose statistic is missing, censored or not positive is left out.
    A batch is pooled.

    Args:
        statistic: "mean", whose interval is the `mean_interval` of each run's influence on the slope; or "median",
            for learning times of which some are censored, whose interval is from a bootstrap of the runs.

    Returns:
        The slope's `estimate`, `low` and `high`, the `intercept`, and the number of `points` fitted.
    """
    values = pooled(values, unless=[dim])
    centres = centre(values, statistic, level)["estimate"]
    if dim not in centres.dims or dim not in centres.coords:
        raise ValueError(f"dim must be a dimension with numbers for labels, not {dim!r}. There are {centres.dims}.")
    x = _checks.real_array(f"The labels of {dim}", centres[dim].values)
    _checks.require(dim, x, lambda x: (x > 0) & (x < np.inf), "positive for a log-log fit")
    if statistic == "mean" and np.isinf(values).any():
        raise ValueError('Some runs are censored, so the mean is unknown. Use statistic="median", or more episodes.')

    def fit(runs: np.ndarray, y: np.ndarray) -> tuple[Any, ...]:
        used = (y > 0) & (y < np.inf)
        if len(np.unique(x[used])) < 2:
            return np.nan, np.nan, np.nan, np.nan, used.sum()
        runs, log_x, log_y = runs[used], np.log(x[used]), np.log(y[used])
        weights = (log_x - log_x.mean()) / ((log_x - log_x.mean()) ** 2).sum()
        slope = weights @ log_y
        if statistic == "mean":
            spread = mean_interval(xr.DataArray(slope + (weights / y[used]) @ runs, dims="run"), level)
            limits = spread["low"].item(), spread["high"].item()
        else:
            limits = _bootstrap(runs, weights, level)
        return slope, *limits, log_y.mean() - slope * log_x.mean(), used.sum()

    names = "estimate", "low", "high", "intercept", "points"
    cores = [[dim, "run"], [dim]]
    parts = xr.apply_ufunc(fit, values, centres, input_core_dims=cores, output_core_dims=[[]] * 5, vectorize=True)
    return xr.Dataset(dict(zip(names, parts, strict=True)), attrs={"level": level, "runs": values.sizes["run"]})


def centre(values: xr.DataArray, statistic: str, level: float) -> xr.Dataset:
    """The mean or the median over runs, with its interval. A mean with a censored run in it is NaN."""
    require_runs(values)
    require_level(level)
    if statistic not in ("mean", "median"):
        raise ValueError(f'statistic must be "mean" or "median", not {statistic!r}.')
    if statistic == "median":
        return quantile_interval(values, 0.5, level)
    return mean_interval(values.where(values < np.inf), level)


def _bootstrap(runs: np.ndarray, weights: np.ndarray, level: float) -> tuple[float, float]:
    """A resample with a censored median could have any slope in that direction."""
    rng, count = np.random.default_rng(0), runs.shape[1]
    if count < 2:
        return np.nan, np.nan
    middle = (count - 1) // 2
    medians = [np.partition(runs[:, rng.integers(count, size=count)], middle)[:, middle] for _ in range(RESAMPLES)]
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes = np.log(np.maximum(medians, 0)) @ weights
    low = np.quantile(np.where(np.isnan(slopes), -np.inf, slopes), (1 - level) / 2, method="lower")
    high = np.quantile(np.where(np.isnan(slopes), np.inf, slopes), (1 + level) / 2, method="higher")
    return float(low), float(high)
