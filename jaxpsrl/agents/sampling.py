"""Agents that explore by sampling from their posterior."""

from dataclasses import dataclass
from typing import ClassVar

from jax import Array

from jaxpsrl.agents.base import BayesianAgent
from jaxpsrl.planning import solve
from jaxpsrl.priors import Prior
from jaxpsrl.random._stream import split


@dataclass(frozen=True, eq=False)
class PSRL(BayesianAgent):
    """Posterior sampling (Osband and Van Roy 2017, Algorithm 2); on a bandit, Thompson sampling.

    Before each episode it draws one MDP from its posterior, and follows an optimal policy of that MDP.
    TabulaRL's PSRL drops the last transition of each episode, so its regret differs from this one's.
    """

    runs_last: ClassVar[bool] = True

    def policy(self, state: Prior, key: Array) -> Array:
        for_mdp, for_ties = split(key)
        return solve(state.sample(for_mdp), for_ties).policy
