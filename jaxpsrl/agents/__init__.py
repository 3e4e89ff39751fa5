"""Learning agents, one module for each family."""

from jaxpsrl.agents.base import Agent, BayesianAgent, Task
from jaxpsrl.agents.dithering import Greedy
from jaxpsrl.agents.sampling import PSRL

__all__ = ["PSRL", "Agent", "BayesianAgent", "Greedy", "Task"]
