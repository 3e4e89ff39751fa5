"""Bayesian reinforcement learning in finite-horizon MDPs: exact regret over thousands of runs."""

from jaxpsrl._compiler import compiled
from jaxpsrl.models import MDP, Log, Step, Trajectory, from_successors, make_mdp, stack
from jaxpsrl.planning import Solution, evaluate, solve

# isort: split
# The agents import those names from here, as a user's script does.
from jaxpsrl import adaptive, agents, analysis, envs, priors, random
from jaxpsrl.adaptive import BayesSolution, bayes_optimal, gittins_index
from jaxpsrl.analysis import (
    bounds,
    learning_time,
    loglog_slope,
    mean_interval,
    paired_difference,
    plot_curves,
    plot_heatmap,
    plot_posterior,
    plot_regret,
    plot_scaling,
    plot_visits,
    quantile_interval,
    summary,
    to_csv,
    worst_case_regret,
)
from jaxpsrl.simulation import simulate
from jaxpsrl.sweeps import grid, load, sweep
from jaxpsrl.tuning import bayes_regret, plot_tuning, regret_gradient, tune

__all__ = [
    "MDP",
    "BayesSolution",
    "Log",
    "Solution",
    "Step",
    "Trajectory",
    "adaptive",
    "agents",
    "analysis",
    "bayes_optimal",
    "bayes_regret",
    "bounds",
    "compiled",
    "envs",
    "evaluate",
    "from_successors",
    "gittins_index",
    "grid",
    "learning_time",
    "load",
    "loglog_slope",
    "make_mdp",
    "mean_interval",
    "paired_difference",
    "plot_curves",
    "plot_heatmap",
    "plot_posterior",
    "plot_regret",
    "plot_scaling",
    "plot_tuning",
    "plot_visits",
    "priors",
    "quantile_interval",
    "random",
    "regret_gradient",
    "simulate",
    "solve",
    "stack",
    "summary",
    "sweep",
    "to_csv",
    "tune",
    "worst_case_regret",
]
