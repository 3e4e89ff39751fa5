"""Posterior sampling."""

from dataclasses import dataclass

import jax
from jax import Array

from jaxpsrl import Trajectory, solve
from jaxpsrl.agents import Agent, Belief, Plan, Task, optional_prior
from jaxpsrl.priors import Prior


@dataclass(frozen=True, eq=False)
class PSRL(Agent):
    """Posterior sampling (Osband and Van Roy 2017, Algorithm 2); on a bandit, Thompson sampling.

    Before each episode it draws one MDP from its posterior, and follows an optimal policy of that MDP.
    TabulaRL's PSRL drops the last transition of each episode, so its regret differs from this one's.
    """

    prior: Prior | None = optional_prior()

    def init(self, task: Task) -> Belief:
        return Belief.of(task, self.prior)

    def plan(self, belief: Belief, key: Array) -> Plan:
        for_mdp, for_ties = jax.random.split(key)
        best = solve(belief.sample(for_mdp), for_ties)
        return Plan(best.policy, best.value)

    def update(self, belief: Belief, trajectory: Trajectory) -> Belief:
        return belief.update(trajectory)
