"""Means over runs, with confidence intervals."""

import numpy as np
import xarray as xr
from scipy import special


def mean_interval(values: xr.DataArray, level: float = 0.95) -> xr.Dataset:
    """The mean over the dimension `run`, with a confidence interval for each remaining entry.

    Regret is often skewed, because a few runs get stuck. So this is Student's interval with Hall's (1992) correction
    for skewness, and is not symmetric. A single run has no interval: its limits are NaN.

    Returns:
        `estimate`, its standard error `stderr`, and the limits `low` and `high`.
    """
    if not isinstance(values, xr.DataArray) or "run" not in values.dims:
        raise TypeError("values must be a DataArray with a dimension 'run', such as result.regret.")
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

    quantile = special.stdtrit(max(runs - 1, 1), (1 + level) / 2)
    parts = {"estimate": estimate, "stderr": stderr, "low": limit(quantile), "high": limit(-quantile)}
    return xr.Dataset(parts, attrs={"level": level, "runs": runs})


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
