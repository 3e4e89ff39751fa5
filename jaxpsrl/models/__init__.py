"""MDPs, and the steps that are taken in them."""

from jaxpsrl.models.batches import as_batch, stack
from jaxpsrl.models.building import from_successors, make_mdp
from jaxpsrl.models.lists import Lists, Table
from jaxpsrl.models.logs import NamedLog
from jaxpsrl.models.mdp import MDP
from jaxpsrl.models.policies import policy_table
from jaxpsrl.models.setting import Described, Setting, initial_distribution
from jaxpsrl.models.sizes import Sizes, at_stage, at_stage_if_any
from jaxpsrl.models.tables import from_table
from jaxpsrl.models.trajectories import Log, Step, Trajectory

__all__ = [
    "MDP",
    "Described",
    "Lists",
    "Log",
    "NamedLog",
    "Setting",
    "Sizes",
    "Step",
    "Table",
    "Trajectory",
    "as_batch",
    "at_stage",
    "at_stage_if_any",
    "from_successors",
    "from_table",
    "initial_distribution",
    "make_mdp",
    "policy_table",
    "stack",
]
