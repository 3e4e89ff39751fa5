"""Bayesian reinforcement learning in finite-horizon MDPs: exact regret over thousands of runs."""

from jaxpsrl import agents, envs, priors, random
from jaxpsrl.adaptive import BayesSolution, bayes_optimal, gittins_index
from jaxpsrl.analysis import mean_interval, plot_regret, worst_case_regret
from jaxpsrl.mdp import MDP, Step, Trajectory, make_mdp, stack
from jaxpsrl.planning import Solution, evaluate, solve
from jaxpsrl.simulation import simulate
from jaxpsrl.analysis import learning_time, loglog_slope, paired_difference, plot_heatmap, plot_posterior, plot_scaling, plot_visits, quantile_interval, summary, to_csv
from jaxpsrl.sweeps import grid, load, sweep

__all__ = [
    "learning_time",
    "loglog_slope",
    "paired_difference",
    "plot_heatmap",
    "plot_posterior",
    "plot_scaling",
    "plot_visits",
    "quantile_interval",
    "summary",
    "to_csv",
    "grid",
    "load",
    "sweep",
    "MDP",
    "BayesSolution",
    "Solution",
    "Step",
    "Trajectory",
    "agents",
    "bayes_optimal",
    "envs",
    "evaluate",
    "gittins_index",
    "make_mdp",
    "mean_interval",
    "plot_regret",
    "priors",
    "random",
    "simulate",
    "solve",
    "stack",
    "worst_case_regret",
]
