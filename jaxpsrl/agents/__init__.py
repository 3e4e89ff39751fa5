"""Learning agents, one module for each family. docs/agents.md lists them."""

from jaxpsrl.agents.bamcp import BAMCP
from jaxpsrl.agents.bandits import IDS, KLUCB, UCB1, BayesUCB
from jaxpsrl.agents.base import Agent, Plan
from jaxpsrl.agents.bayes_optimal import BayesOptimal, Gittins
from jaxpsrl.agents.bonuses import BEB, BOLT, UCBVI
from jaxpsrl.agents.counting import Experience
from jaxpsrl.agents.dithering import Greedy, KLearning, SoftQLearning
from jaxpsrl.agents.ofu import KLUCRL, OFU, UCFH, UCRL2
from jaxpsrl.agents.optimistic_sampling import BayesUCBVI, OptimisticPSRL
from jaxpsrl.agents.q_learning import OptimisticQLearning
from jaxpsrl.agents.replanning import Decision, StepAgent
from jaxpsrl.agents.sampling import PSRL, RLSVI, GaussianPSRL
from jaxpsrl.agents.task import Task
from jaxpsrl.agents.warm_start import WarmStart
from jaxpsrl.planning.confidence import Intervals, KLBall, L1Ball

__all__ = [
    "BAMCP",
    "BEB",
    "BOLT",
    "IDS",
    "KLUCB",
    "KLUCRL",
    "OFU",
    "PSRL",
    "RLSVI",
    "UCB1",
    "UCBVI",
    "UCFH",
    "UCRL2",
    "Agent",
    "BayesOptimal",
    "BayesUCB",
    "BayesUCBVI",
    "Decision",
    "Experience",
    "GaussianPSRL",
    "Gittins",
    "Greedy",
    "Intervals",
    "KLBall",
    "KLearning",
    "L1Ball",
    "OptimisticPSRL",
    "OptimisticQLearning",
    "Plan",
    "SoftQLearning",
    "StepAgent",
    "Task",
    "WarmStart",
]
