"""From results to numbers and figures."""

from jaxpsrl.analysis.intervals import mean_interval
from jaxpsrl.analysis.plots import plot_regret

__all__ = ["mean_interval", "plot_regret"]
