"""The Bayesian exploration bonus."""

from dataclasses import dataclass

from jax import Array

from jaxpsrl import Trajectory
from jaxpsrl.agents import Agent, Belief, Plan, Stage, Task, greedy_plan, number, optional_prior
from jaxpsrl.priors import Conjugate, Prior


@dataclass(frozen=True, eq=False)
class BEB(Agent):
    """The Bayesian exploration bonus (Kolter and Ng 2009): the posterior-mean MDP, paying 2.5 scale / (1 + a₀) extra.

    a₀ is the total of the pair's Dirichlet parameters. The paper's proof needs 2H² in place of 2.5, which is the value
    in the code of Guez, Silver and Dayan (2012).
    """

    prior: Prior | None = optional_prior()
    scale: float = number(1.0)

    def init(self, task: Task) -> Belief:
        return Belief.of(task, self.prior).require(self, Conjugate)

    def plan(self, belief: Belief, key: Array) -> Plan:
        rewards, transitions = belief.mean_model()
        rewards += 2.5 * self.scale / (1 + belief.posterior.transitions.totals())

        def backup(values: Array, stage: Stage) -> Array:
            r, p = belief.at(stage, rewards, transitions)
            return r + p @ values

        return greedy_plan(belief.task, backup, key)

    def update(self, belief: Belief, trajectory: Trajectory) -> Belief:
        return belief.update(trajectory)
