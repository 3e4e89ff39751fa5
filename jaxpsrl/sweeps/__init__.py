"""Many agents on many problems, stored as they go: resuming, extending, shards and Dask."""

from jaxpsrl.sweeps.grids import Grid, grid
from jaxpsrl.sweeps.loading import load
from jaxpsrl.sweeps.study import Study, sweep

__all__ = ["Grid", "Study", "grid", "load", "sweep"]
