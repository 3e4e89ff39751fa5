"""MDPs, and the steps that are taken in them."""

from jaxpsrl.models.building import as_batch, initial_distribution, make_mdp, stack
from jaxpsrl.models.mdp import MDP, Sized, Sizes, at_stage
from jaxpsrl.models.trajectories import Log, Step, Trajectory

__all__ = [
    "MDP",
    "Log",
    "Sized",
    "Sizes",
    "Step",
    "Trajectory",
    "as_batch",
    "at_stage",
    "initial_distribution",
    "make_mdp",
    "stack",
]
