"""What every prior offers."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from jax import Array

from jaxpsrl._record import Record
from jaxpsrl.mdp import MDP, Sized, Trajectory


class Prior(Record, Sized, ABC):
    """A distribution over MDPs of the shape `sizes`. A prior and its posterior are one type.

    It can generate the true MDPs of a simulation, and it can be an agent's belief. The methods are pure JAX functions
    for one run. A class that sets `runs_last` also takes a trailing axis of runs, and is then not vmapped.
    """

    runs_last: ClassVar[bool] = False

    @abstractmethod
    def update(self, trajectory: Trajectory) -> Self:
        """The posterior after seeing these steps."""

    @abstractmethod
    def sample(self, key: Array) -> MDP:
        """One MDP drawn from the distribution."""

    @abstractmethod
    def mean(self) -> MDP:
        """The MDP with the expected transitions and rewards."""

    @abstractmethod
    def log_density(self, mdp: MDP) -> Array:
        """The log density of the MDP's unknown parameters."""
