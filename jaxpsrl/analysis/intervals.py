"""Means, quantiles and differences over runs, with confidence intervals, and credible intervals over draws."""

from typing import Any

import numpy as np
import scipy
import xarray as xr

from jaxpsrl.analysis.batches import pooled


def mean_interval(values: xr.DataArray, level: float = 0.95) -> xr.Dataset:
    """The mean over the dimension `run`, with a confidence interval for each remaining entry.

    Regret is often skewed, because a few runs get stuck. So this is Student's interval with Hall's (1992) correction
    for skewness, and is not symmetric. A single run has no interval: its limits are NaN.

    Returns:
        `estimate`, its standard error `stderr`, and the limits `low` and `high`.
    """
    require_runs(values)
    require_level(level)
    runs = values.sizes["run"]
    estimate = values.mean("run", skipna=False, dtype=np.float64)
    deviations = values - estimate
    squares = deviations * deviations
    variance, third = squares.mean("run", skipna=False), (squares * deviations).mean("run", skipna=False)
    stderr = (variance / (runs - 1 or np.nan)) ** 0.5
    skew = third / variance.where(variance > 0, 1) ** 1.5 / runs**0.5

    def limit(quantile: float) -> xr.DataArray:
        # The inverse of Hall's cubic, in a form that is stable at no skew.
        shifted = quantile - skew / 6
        root = np.cbrt(1 + skew * shifted)
        return estimate - stderr * 3 * shifted / (root**2 + root + 1)

    quantile = scipy.special.stdtrit(max(runs - 1, 1), (1 + level) / 2)
    parts = {"estimate": estimate, "stderr": stderr, "low": limit(quantile), "high": limit(-quantile)}
    return xr.Dataset(parts, attrs={"level": level, "runs": runs})


def quantile_interval(values: xr.DataArray, quantile: float = 0.5, level: float = 0.95) -> xr.Dataset:
    """A quantile over the dimension `run`, with an interval between two of the sorted runs.

    It covers at least as often as `level` for any distribution. A limit that needs more runs than there are is
    infinite. Values may be infinite too, as censored learning times are.

    Returns:
        `estimate`, the least value with that share of the runs at or below it, and the limits `low` and `high`.
    """
    require_runs(values)
    require_level(level)
    if not 0 < quantile < 1:
        raise ValueError(f"quantile must be between 0 and 1, such as 0.5, not {quantile!r}.")
    runs = values.sizes["run"]
    # The chance that at most so many runs fall below it.
    below = scipy.special.bdtr(np.arange(runs + 1), runs, quantile)
    low, high = np.searchsorted(below, (1 - level) / 2, side="right"), np.searchsorted(below, (1 + level) / 2) + 1
    ranks = {"estimate": int(np.ceil(round(runs * quantile, 9))), "low": int(low), "high": int(high)}

    def pick(x: np.ndarray) -> tuple[Any, ...]:
        ends = [(0, 0)] * (x.ndim - 1) + [(1, 1)]
        ordered = np.pad(np.sort(x).astype(float), ends, constant_values=(-np.inf, np.inf))
        return tuple(np.where(np.isnan(x).any(-1), np.nan, ordered[..., rank]) for rank in ranks.values())

    parts = xr.apply_ufunc(pick, values, input_core_dims=[["run"]], output_core_dims=[[]] * len(ranks))
    return xr.Dataset(dict(zip(ranks, parts, strict=True)), attrs={"level": level, "runs": runs, "quantile": quantile})


def paired_difference(first: xr.DataArray, second: xr.DataArray, level: float = 0.95) -> xr.Dataset:
    """The `mean_interval` of `first - second`, run by run.

    With one seed, run i of every agent faces the same MDP and noise, so much of the variance cancels.
    A batch is pooled.

    Example:
        jp.paired_difference(result.regret.sel(agent="psrl"), result.regret.sel(agent="ucrl2"))
    """
    for values in first, second:
        require_runs(values)
    try:
        first, second = xr.align(pooled(first), pooled(second), join="exact")
    except ValueError:
        sizes = " and ".join(str(dict(values.sizes)) for values in (first, second))
        raise ValueError(f"A paired difference needs the same runs and episodes on both sides, not {sizes}.") from None
    return mean_interval(first - second, level)


def credible_interval(values: xr.DataArray, level: float = 0.95) -> xr.Dataset:
    """The posterior mean over the dimension `draw`, and the interval that leaves out the same share at each end.

    It says how little the posterior knows, so more draws make its limits more exact, but no closer.

    Returns:
        `estimate`, and the limits `low` and `high`.
    """
    if not isinstance(values, xr.DataArray) or "draw" not in values.dims:
        raise TypeError("values must be a DataArray with a dimension 'draw', such as posterior_values(...).value.")
    require_level(level)
    values = values.astype(np.float64)
    limits = values.quantile([(1 - level) / 2, (1 + level) / 2], "draw", skipna=False)
    low, high = (limits.isel(quantile=end, drop=True) for end in (0, 1))
    parts = {"estimate": values.mean("draw", skipna=False), "low": low, "high": high}
    return xr.Dataset(parts, attrs={"level": level, "draws": values.sizes["draw"]})


def require_runs(values: xr.DataArray) -> None:
    if not isinstance(values, xr.DataArray) or "run" not in values.dims:
        raise TypeError("values must be a DataArray with a dimension 'run', such as result.regret.")


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
