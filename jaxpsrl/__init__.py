"""Bayesian reinforcement learning in finite-horizon MDPs: exact regret over thousands of runs."""

from jaxpsrl import agents, envs, priors, random
from jaxpsrl.mdp import MDP, Trajectory, make_mdp, stack
from jaxpsrl.planning import Solution, evaluate, solve
from jaxpsrl.simulation import simulate
