"""Bayesian reinforcement learning in finite-horizon MDPs: exact regret over thousands of runs."""

from jaxpsrl import agents, envs, priors, random
from jaxpsrl.analysis import mean_interval, plot_regret, worst_case_regret
from jaxpsrl.mdp import MDP, Trajectory, make_mdp, stack
from jaxpsrl.planning import Solution, evaluate, solve
from jaxpsrl.simulation import simulate
from jaxpsrl.tuning import bayes_regret, plot_tuning, regret_gradient, tune

__all__ = [
    "bayes_regret",
    "plot_tuning",
    "regret_gradient",
    "tune",
    "MDP",
    "Solution",
    "Trajectory",
    "agents",
    "envs",
    "evaluate",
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
