"""Greedy and ε-greedy play."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxpsrl import Trajectory, solve
from jaxpsrl.agents import Agent, Belief, Plan, Task, number, optional_prior
from jaxpsrl.priors import Prior


@dataclass(frozen=True, eq=False)
class Greedy(Agent):
    """Follows an optimal policy of the posterior-mean MDP, planned as if epsilon were 0.

    At each step, with probability `epsilon`, it picks uniformly among the allowed actions instead.
    """

    prior: Prior | None = optional_prior()
    epsilon: float = number(0.0, 0, 1)

    def init(self, task: Task) -> Belief:
        return Belief.of(task, self.prior)

    def plan(self, belief: Belief, key: Array) -> Plan:
        best, task = solve(belief.mean(), key), belief.task
        greedy = best.policy[..., None] == jnp.arange(task.actions, dtype=jnp.int32)
        return Plan((1 - self.epsilon) * greedy + self.epsilon * task.uniform_policy, best.value)

    def update(self, belief: Belief, trajectory: Trajectory) -> Belief:
        return belief.update(trajectory)
