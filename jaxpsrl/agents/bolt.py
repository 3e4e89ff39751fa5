"""Optimism from imagined steps."""

from dataclasses import dataclass

from jax import Array

from jaxpsrl import Trajectory
from jaxpsrl.agents import Agent, Belief, Plan, Stage, Task, greedy_plan, number, optional_prior
from jaxpsrl.priors import Conjugate, Prior


@dataclass(frozen=True, eq=False)
class BOLT(Agent):
    """Bayesian optimistic local transitions (Araya, Thomas and Buffet 2012).

    It plans on the posterior mean after η = scale H imagined steps, each of which pays 1 and moves to the best next
    state. The paper takes rewards as known; if the prior does too, imagined ones change nothing.
    """

    prior: Prior | None = optional_prior()
    scale: float = number(1.0)

    def init(self, task: Task) -> Belief:
        return Belief.of(task, self.prior).require(self, Conjugate)

    def plan(self, belief: Belief, key: Array) -> Plan:
        rewards, transitions = belief.mean_model()
        imagined, totals = self.scale * belief.task.horizon, belief.posterior.transitions.totals()
        rewards += belief.posterior.rewards.share_of(imagined) * (1 - rewards)

        def backup(values: Array, stage: Stage) -> Array:
            r, p, real = belief.at(stage, rewards, transitions, totals)
            best = values.max()
            return r + best + real / (real + imagined) * (p @ values - best)

        return greedy_plan(belief.task, backup, key)

    def update(self, belief: Belief, trajectory: Trajectory) -> Belief:
        return belief.update(trajectory)
