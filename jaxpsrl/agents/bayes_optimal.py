"""Playing an optimal policy of the Bayes-adaptive MDP, which is computed once for all runs."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl import MDP, Step, Trajectory
from jaxpsrl.adaptive import MAX_GIB, BayesPolicy, bayes_optimal
from jaxpsrl.agents import Coins, Decision, StepAgent, Task, best_action, optional_prior
from jaxpsrl.priors import Conjugate, Mixture, Prior


class Node(NamedTuple):
    """The state of `BayesOptimal`: its `node` in the policy, or -1 once it has seen what its prior rules out."""

    node: Array
    task: Task
    coins: Coins

    def contradicted(self) -> Array:
        return self.node < 0


@dataclass(frozen=True, eq=False)
class BayesOptimal(StepAgent):
    """Plays the policy of `jp.bayes_optimal` for its prior and the length of the run, breaking ties uniformly."""

    prior: Prior | None = optional_prior()
    max_gib: float = field(default=MAX_GIB, metadata={"static": True})
    solution: BayesPolicy | None = field(default_factory=lambda: None, init=False, repr=False)

    def prepare(self, problem: MDP | Prior, episodes: int) -> BayesOptimal:
        task = Task.of(problem, episodes)
        # The members of a batch share one policy, so they must look alike to it.
        if isinstance(problem, MDP) and not isinstance(self.prior, Mixture) and (problem.initial != task.initial).any():
            raise ValueError(
                "BayesOptimal needs the MDPs of a batch to have one initial distribution, or a mixture prior."
            )
        if isinstance(problem, MDP) and problem.batch_shape and problem.setting.differs_in_batch():
            raise ValueError(
                "BayesOptimal needs the MDPs of a batch to share their allowed actions and terminal rewards."
            )
        prior = task.belief(self.prior)
        if isinstance(prior, Conjugate):
            prior = prior.replace(initial=task.initial)
        policy = bayes_optimal(prior, episodes=episodes, max_gib=self.max_gib).policy
        return self.replace(prior=prior, solution=jax.tree.map(jnp.asarray, policy))

    def init(self, task: Task) -> Node:
        if self.solution is None:
            raise ValueError("To step BayesOptimal by hand, use agent.prepare(problem, episodes).")
        return Node(jnp.int32(0), task.summary(), Coins.of(task))

    def act(self, state: Node, stage: Array, position: Array, key: Array) -> Array:
        return self.decide(state, stage, position, key).action

    def decide(self, state: Node, stage: Array | int, position: Array | int, key: Array) -> Decision:
        """The next action, and the values behind it."""
        assert self.solution is not None
        node = jnp.maximum(self.solution.started(state.node, *state.task.sizes.require_place(stage, position)), 0)
        gaps = self.solution.gaps[node]
        return Decision(best_action(-gaps, key), self.solution.values[node] - gaps)

    def update(self, state: Node, trajectory: Trajectory) -> Node:
        if not isinstance(trajectory, Step):
            raise ValueError("BayesOptimal learns one Step at a time. To start from a log, give it prior.update(log).")
        assert self.prior is not None
        assert self.solution is not None
        sizes = self.prior.sizes
        # No run comes to a node twice.
        step = state.coins.toss(trajectory, sizes, state.node) if self.prior.bernoulli else trajectory.checked(sizes)
        return state._replace(node=self.solution.after(state.node, step, sizes))
