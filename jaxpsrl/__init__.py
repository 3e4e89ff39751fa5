"""Bayesian reinforcement learning in finite-horizon MDPs: exact regret over thousands of runs."""

from jaxpsrl._compiler import compiled
from jaxpsrl.models import (
    MDP,
    Log,
    NamedLog,
    Step,
    Trajectory,
    from_successors,
    from_table,
    make_mdp,
    policy_table,
    stack,
)
from jaxpsrl.planning import Solution, evaluate, solve

# isort: split
# The agents import those names from here, as a user's script does.
from jaxpsrl import adaptive, agents, analysis, envs, priors, random
from jaxpsrl.adaptive import BayesSolution, bayes_optimal, gittins_index
from jaxpsrl.analysis import (
    bounds,
    credible_interval,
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
    posterior_values,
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
    "NamedLog",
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
    "credible_interval",
    "envs",
    "evaluate",
    "from_successors",
    "from_table",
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
    "policy_table",
    "posterior_values",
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
