"""Learning agents, and the parts that they are made of. docs/agents.md lists the first, and extending.md the second."""

from jaxpsrl.agents.parts.base import Agent, Decision, Plan, StepAgent, plan_of
from jaxpsrl.agents.parts.belief import Belief, Coins
from jaxpsrl.agents.parts.experience import Experience
from jaxpsrl.agents.parts.fields import count, number, optional_prior, require_bounded_rewards
from jaxpsrl.agents.parts.planners import best_action, greedy_plan, minimise, optimistic_plan, pull_best, soft_plan
from jaxpsrl.agents.parts.task import Task
from jaxpsrl.planning.backup import Stage
from jaxpsrl.planning.confidence import Intervals, KLBall, L1Ball, variance

# isort: split
# The agents import those parts from here, as a user's script does.
from jaxpsrl.agents.bamcp import BAMCP
from jaxpsrl.agents.bayes_optimal import BayesOptimal
from jaxpsrl.agents.beb import BEB
from jaxpsrl.agents.bolt import BOLT
from jaxpsrl.agents.gaussian_psrl import GaussianPSRL
from jaxpsrl.agents.gittins import Gittins
from jaxpsrl.agents.greedy import Greedy
from jaxpsrl.agents.ids import IDS
from jaxpsrl.agents.ofu import KLUCRL, OFU, UCFH, UCRL2
from jaxpsrl.agents.optimistic_sampling import BayesUCBVI, OptimisticPSRL
from jaxpsrl.agents.psrl import PSRL
from jaxpsrl.agents.q_learning import OptimisticQLearning
from jaxpsrl.agents.rlsvi import RLSVI
from jaxpsrl.agents.soft import KLearning, SoftQLearning
from jaxpsrl.agents.ucb import KLUCB, UCB1, BayesUCB
from jaxpsrl.agents.ucbvi import UCBVI
from jaxpsrl.agents.warm_start import WarmStart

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
    "Belief",
    "Coins",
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
    "Stage",
    "StepAgent",
    "Task",
    "WarmStart",
    "best_action",
    "count",
    "greedy_plan",
    "minimise",
    "number",
    "optimistic_plan",
    "optional_prior",
    "plan_of",
    "pull_best",
    "require_bounded_rewards",
    "soft_plan",
    "variance",
]
