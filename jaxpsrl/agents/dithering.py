"""Agents that explore, if at all, by acting at random."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl import _checks
from jaxpsrl.agents.base import BayesianAgent
from jaxpsrl.planning import solve
from jaxpsrl.priors import Prior


@dataclass(frozen=True, eq=False)
class Greedy(BayesianAgent):
    """Follows an optimal policy of the posterior-mean MDP, planned as if epsilon were 0.

    At each step, with probability `epsilon`, it picks uniformly among all actions instead.
    """

    epsilon: Any = 0.0

    runs_last: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        epsilon = _checks.bounded("epsilon", self.epsilon, 0, 1)
        if epsilon.ndim:
            raise ValueError(f"epsilon must be one number, but has shape {epsilon.shape}.")
        object.__setattr__(self, "epsilon", jnp.asarray(epsilon, jnp.float32))

    def policy(self, state: Prior, key: Array) -> Array:
        greedy = jax.nn.one_hot(solve(state.mean(), key).policy, state.actions, dtype=jnp.float32, axis=2)
        return (1 - self.epsilon) * greedy + self.epsilon / state.actions
