"""Bayes-adaptive Monte Carlo planning."""

import math
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import fold, set_at, take
from jaxpsrl._record import STATIC
from jaxpsrl.adaptive.models import Sampler
from jaxpsrl.adaptive.search import Search
from jaxpsrl.agents.base import count, number
from jaxpsrl.agents.bayesian import BayesianAgent, Belief
from jaxpsrl.agents.replanning import ChunkStepAgent, Decision, best_action, require_prepared
from jaxpsrl.agents.task import Task
from jaxpsrl.mdp import MDP, Sizes, Step, Trajectory
from jaxpsrl.priors import Prior
from jaxpsrl.priors.base import starting_in_runs
from jaxpsrl.random._categorical import edges
from jaxpsrl.random._stream import Stream, split

LEAST_WEIGHT = 0.01
ROLLOUT_RATE = 0.2


@dataclass(frozen=True, eq=False)
class Searcher(Belief):
    """The state of BAMCP: a belief, the values (S, A) that guide its rollouts, and the steps that are still to play."""

    rollout_q: Array
    steps_left: Array


@dataclass(frozen=True, eq=False)
class BAMCP(ChunkStepAgent, BayesianAgent):
    """Bayes-adaptive Monte Carlo planning (Guez, Silver and Dayan 2012), also called BA-UCT.

    Before each step it grows a new tree of histories, and plays the root's action with the best mean return. Each of
    the `simulations` plays in one MDP from the posterior. In the tree it takes untried actions first, and then the
    greatest Q + exploration √(log(N + 1) / n), with rewards scaled to run from 0 to 2, as on the paper's Double-loop.
    Beyond the tree it is `epsilon`-greedy on values that Q-learning finds from the real steps. It stops where
    discount^depth reaches 0.01, or where the run ends.

    The original knows the rewards and has no episodes. Here histories also hold what rewards reveal, and go on through
    resets. As `simulations` grows with discount=1, it tends to `BayesOptimal`.
    """

    simulations: int = count(1000)
    discount: Any = number(0.95, 0, 1)
    exploration: Any = number(3.0)
    epsilon: Any = number(0.5, 0, 1)
    room: int = field(default_factory=int, init=False, repr=False, metadata=STATIC)

    def prepare(self, problem: MDP | Prior, episodes: int) -> "BAMCP":
        # A power of two, so that few changes of length or discount compile again.
        depth = int(_depth(self.discount, episodes * problem.horizon))
        return self.replace(room=2 ** (depth - 1).bit_length())

    def scratch_words(self, sizes: Sizes) -> int:
        return self.simulations * (2 * sizes.actions + 8) + max(self.room, 128) * math.prod(sizes.pairs)

    def init(self, task: Task) -> Searcher:
        require_prepared(self, self.room > 0)
        rollout_q = jnp.zeros((task.states, task.actions), jnp.float32)
        return Searcher(**vars(super().init(task)), rollout_q=rollout_q, steps_left=task.episodes * task.horizon)

    def decide_runs(self, state: Searcher, stage: Array, position: Array, stream: Stream) -> Decision:
        task, (for_search, for_ties) = state.task, split(stream)
        posterior = lax.cond(stage == 0, starting_in_runs, lambda prior, _: prior, state.posterior, position)
        greedy = (state.rollout_q == fold(jnp.maximum, state.rollout_q, 1)[:, None]).astype(jnp.float32)
        rollout = (1 - self.epsilon) * greedy / greedy.sum(1, keepdims=True) + self.epsilon / task.actions
        depth = jnp.minimum(_depth(self.discount[0], state.steps_left.min()), self.room)
        search = Search(
            sampler=Sampler(posterior, task.initial, task.reward_scale, self.room),
            sizes=posterior.sizes,
            stage=stage,
            depth=depth,
            room=self.room,
            rollout_edges=edges(rollout),
            discount=self.discount,
            exploration=self.exploration / 2,
            to_unit=task.to_unit,
        )
        visits, values = search.run(position, self.simulations, for_search)
        weight = jnp.where(self.discount < 1, (1 - self.discount**depth) / (1 - self.discount), depth)
        q = jnp.where(visits > 0, values * task.reward_scale + weight * task.reward_range[0], jnp.nan)
        return Decision(best_action(jnp.where(visits > 0, values, -jnp.inf), for_ties), q)

    def update_runs(self, state: Searcher, trajectory: Trajectory, stream: Stream) -> Searcher:
        def learn(q: Array, step: Trajectory) -> tuple[Array, None]:
            pair, actions = (step.states, step.actions), jnp.arange(state.task.actions, dtype=jnp.int32)[:, None]
            future = fold(jnp.maximum, take(q, (step.next_states, actions)), 0)
            error = state.task.to_unit(step.rewards) + self.discount * future - take(q, pair)
            return set_at(q, pair, take(q, pair) + ROLLOUT_RATE * error), None

        rollout_q = lax.scan(learn, state.rollout_q, trajectory)[0]
        steps_left = state.steps_left - isinstance(trajectory, Step)  # any other trajectory is a warm start's log
        return super().update_runs(state, trajectory, stream).replace(rollout_q=rollout_q, steps_left=steps_left)


def _depth(discount: Array, steps_left: Array | int) -> Array:
    """How far a simulation looks: at least one step."""
    useful = jnp.where(discount < 1, jnp.floor(math.log(LEAST_WEIGHT) / jnp.log(discount)), jnp.inf)
    return jnp.maximum(jnp.minimum(useful, steps_left), 1).astype(jnp.int32)
