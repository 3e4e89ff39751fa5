"""Agents that play an optimal policy of the Bayes-adaptive MDP, which is computed once for all runs."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl._arrays import settle, take
from jaxpsrl._record import STATIC, Record
from jaxpsrl.adaptive import bayes_optimal, gittins
from jaxpsrl.adaptive.exact import MAX_GIB, BayesPolicy
from jaxpsrl.agents.bandits import BanditAgent, pull_best
from jaxpsrl.agents.base import Plan, number
from jaxpsrl.agents.bayesian import BayesianAgent, Belief, as_coins
from jaxpsrl.agents.replanning import ChunkStepAgent, Decision, best_action, require_prepared
from jaxpsrl.agents.task import Task, first_member
from jaxpsrl.mdp import MDP, Step, Trajectory
from jaxpsrl.priors import Conjugate, Mixture, Prior
from jaxpsrl.random._stream import Stream

EXACT_COUNTS = 24
FINE_RATIO, FINE_UNTIL = 1.15, 500
COARSE_RATIO = 4.0  # with so many counts the bonus is small, and close to a power of them


@dataclass(frozen=True, eq=False)
class Place(Record):
    """The state of `BayesOptimal`: its `node` in the policy, or -1 once it has seen what its prior rules out."""

    node: Array
    task: Task

    def contradicted(self) -> Array:
        return self.node < 0


@dataclass(frozen=True, eq=False)
class BayesOptimal(ChunkStepAgent, BayesianAgent):
    """Plays the policy of `jp.bayes_optimal` for its prior and the length of the run, breaking ties uniformly."""

    max_gib: float = field(default=MAX_GIB, metadata=STATIC)
    solution: BayesPolicy | None = field(default_factory=lambda: None, init=False, repr=False)

    def prepare(self, problem: MDP | Prior, episodes: int) -> "BayesOptimal":
        task = _only_task(self, problem, episodes)
        prior = task.belief(self.prior)
        if isinstance(prior, Conjugate):
            prior = prior.replace(initial=task.initial)
        policy = bayes_optimal(prior, episodes=episodes, max_gib=self.max_gib).policy
        return self.replace(prior=prior, solution=jax.tree.map(jnp.asarray, policy))

    def init(self, task: Task) -> Place:
        require_prepared(self, self.solution is not None)
        return Place(jnp.int32(0), task.replace(prior=None))

    def decide_runs(self, state: Place, stage: Array, position: Array, stream: Stream) -> Decision:
        assert self.solution is not None
        node = settle(jnp.maximum(self.solution.started(state.node, stage, position), 0))
        gaps = take(self.solution.gaps, (node, jnp.arange(state.task.actions, dtype=jnp.int32)[:, None]))
        return Decision(best_action(-gaps, stream), take(self.solution.values, (node,)) - gaps)

    def believed(self, state: Any) -> Prior:
        assert self.prior is not None
        return self.prior

    def update_runs(self, state: Place, trajectory: Trajectory, stream: Stream) -> Place:
        if not isinstance(trajectory, Step):
            raise ValueError("BayesOptimal learns one Step at a time. To start from a log, give it prior.update(log).")
        assert self.solution is not None
        prior = self.believed(state)
        return state.replace(node=self.solution.after(state.node, as_coins(prior, trajectory, stream), prior.sizes))


@dataclass(frozen=True, eq=False)
class IndexTable(Record):
    """Gittins bonuses in units of the posterior's deviation, on a grid of Beta parameters."""

    log_alphas: Array
    log_betas: Array
    log_bonuses: Array


@dataclass(frozen=True, eq=False)
class Gittins(BanditAgent, BayesianAgent):
    """Pulls the arm with the greatest Gittins index (Gittins 1979), under a Beta prior.

    That is Bayes-optimal for an infinite discounted run, not for a finite one. Indices are interpolated in a table.
    """

    discount: Any = number(0.99, 0, gittins.MOST_DISCOUNT)
    table: IndexTable | None = field(default_factory=lambda: None, init=False, repr=False)

    def prepare(self, problem: MDP | Prior, episodes: int) -> "Gittins":
        prior = Task.of(first_member(problem), episodes).belief(self.prior)
        if not (isinstance(prior, Conjugate) and prior.bernoulli):
            raise ValueError("Gittins needs a Beta prior: a Bernoulli bandit, or prior=jp.priors.beta_bernoulli(arms).")
        alphas, betas = (_axis(np.asarray(x)) for x in prior.rewards.posterior)
        alpha, beta = np.meshgrid(alphas, betas, indexing="ij")
        deviation = np.sqrt(alpha * beta / (alpha + beta + 1)) / (alpha + beta)
        bonuses = np.maximum(gittins.bonus(alpha, beta, self.discount) / deviation, 1e-30)
        return self.replace(table=IndexTable(*(jnp.float32(np.log(x)) for x in (alphas, betas, bonuses))))

    def init(self, task: Task) -> Belief:
        require_prepared(self, self.table is not None)
        return super().init(task)

    def plan_runs(self, state: Belief, stream: Stream) -> Plan:
        assert self.table is not None
        rewards, table = state.posterior.rewards, self.table
        place = [
            settle(jnp.interp(jnp.log(x), axis[:, 0], jnp.arange(len(axis), dtype=jnp.float32)))
            for x, axis in zip(rewards.posterior, (table.log_alphas, table.log_betas), strict=True)
        ]
        bonus = jnp.exp(jax.scipy.ndimage.map_coordinates(table.log_bonuses[..., 0], place, order=1, mode="nearest"))
        index = state.task.to_unit(rewards.expected().means + bonus * rewards.deviation())
        return pull_best(state.task, index, stream)


def _axis(start: np.ndarray) -> np.ndarray:
    """Beta parameters for arms with these priors: the least one's first counts, and then ever wider steps."""
    least, most = float(start.min()), float(start.max())
    counts = least + np.arange(EXACT_COUNTS)
    first = counts[-1] if least == most else least
    fine = first * FINE_RATIO ** np.arange(1, np.log(FINE_UNTIL / first) / np.log(FINE_RATIO))
    last = fine.max(initial=first)
    coarse = last * COARSE_RATIO ** np.arange(1, 1 + np.log((most + 2**31) / last) / np.log(COARSE_RATIO))
    return np.exp(np.unique(np.float32(np.log(np.concatenate([counts, fine, coarse])))).astype(float))


def _only_task(agent: BayesOptimal, problem: MDP | Prior, episodes: int) -> Task:
    """The members of a batch share one policy, so they must look alike to it."""
    task = Task.of(first_member(problem), episodes)
    if isinstance(problem, MDP) and not isinstance(agent.prior, Mixture) and (problem.initial != task.initial).any():
        raise ValueError("BayesOptimal needs the MDPs of a batch to have one initial distribution, or a mixture prior.")
    return task
