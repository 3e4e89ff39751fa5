"""Learning times, some of which may be censored."""

import numpy as np
import xarray as xr

from jaxpsrl.analysis.batches import pooled
from jaxpsrl.analysis.intervals import mean_interval, quantile_interval


def learning_time(result: xr.Dataset, quantile: float = 0.5, level: float = 0.95) -> xr.Dataset:
    """The median over runs, or another quantile, of the learning times of a result made with `threshold=`.

    A run that had not learned by the last episode is censored: it counts as slower than all that had. On a batch,
    a run's time is its mean over the members, and is censored if any of them is.

    Returns:
        `estimate`, `low` and `high` as in `quantile_interval`, where infinity means "after the last episode"; the
        number of `censored` runs; and the `mean`, which is NaN if there are any.
    """
    if not isinstance(result, xr.Dataset) or "learning_time" not in result:
        raise ValueError("This needs a result with learning times: give simulate or sweep a threshold=, such as 0.1.")
    times = pooled(result["learning_time"])
    censored = (times == np.inf).where(times.notnull()).sum("run", skipna=False)
    mean = mean_interval(times.where(times < np.inf))["estimate"]
    return quantile_interval(times, quantile, level).assign(censored=censored, mean=mean)
