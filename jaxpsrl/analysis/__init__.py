"""From results to numbers and figures."""

from jaxpsrl.analysis.intervals import mean_interval
from jaxpsrl.analysis.plots import plot_regret
from jaxpsrl.analysis.worst_case import WorstCase, worst_case_regret

__all__ = ["WorstCase", "mean_interval", "plot_regret", "worst_case_regret"]
