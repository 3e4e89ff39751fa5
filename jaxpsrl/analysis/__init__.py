"""From results to numbers and figures."""

from jaxpsrl.analysis import bounds
from jaxpsrl.analysis.agent_plots import plot_posterior, plot_visits
from jaxpsrl.analysis.intervals import credible_interval, mean_interval, paired_difference, quantile_interval
from jaxpsrl.analysis.learning import learning_time
from jaxpsrl.analysis.plots import COLOURS, plot_curves, plot_heatmap, plot_regret, plot_scaling
from jaxpsrl.analysis.posterior import posterior_values
from jaxpsrl.analysis.slopes import loglog_slope
from jaxpsrl.analysis.tables import summary, to_csv
from jaxpsrl.analysis.worst_case import WorstCase, worst_case_regret

__all__ = [
    "COLOURS",
    "WorstCase",
    "bounds",
    "credible_interval",
    "learning_time",
    "loglog_slope",
    "mean_interval",
    "paired_difference",
    "plot_curves",
    "plot_heatmap",
    "plot_posterior",
    "plot_regret",
    "plot_scaling",
    "plot_visits",
    "posterior_values",
    "quantile_interval",
    "summary",
    "to_csv",
    "worst_case_regret",
]
