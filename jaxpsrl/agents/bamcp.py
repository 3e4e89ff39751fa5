"""Bayes-adaptive Monte Carlo planning."""

import math
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl import MDP, Step, Trajectory, compiled
from jaxpsrl.adaptive import Search
from jaxpsrl.agents import Belief, Decision, StepAgent, Task, best_action, count, number, optional_prior
from jaxpsrl.priors import Prior

LEAST_WEIGHT = 0.01
ROLLOUT_RATE = 0.2


@dataclass(frozen=True, eq=False)
class Searcher(Belief):
    """The state of BAMCP: a belief, the values (S, A) that guide its rollouts, and the steps that are still to play."""

    rollout_q: Array
    steps_left: Array


@dataclass(frozen=True, eq=False)
class BAMCP(StepAgent):
    """Bayes-adaptive Monte Carlo planning (Guez, Silver and Dayan 2012), also called BA-UCT.

    Before each step it grows a new tree of histories, and plays the root's action with the best mean return. Each of
    the `simulations` plays in one MDP from the posterior. In the tree it takes untried actions first, and then the
    greatest Q + exploration √(log(N + 1) / n), with rewards scaled to run from 0 to 2, as on the paper's Double-loop.
    Beyond the tree it is `epsilon`-greedy on values that Q-learning finds from the real steps. It stops where
    discount^depth reaches 0.01, or where the run ends.

    The original knows the rewards and has no episodes. Here histories also hold what rewards reveal, and go on through
    resets. As `simulations` grows with discount=1, it tends to `BayesOptimal`.
    """

    prior: Prior | None = optional_prior()
    simulations: int = count(1000)
    discount: float = number(0.95, 0, 1)
    exploration: float = number(3.0)
    epsilon: float = number(0.5, 0, 1)
    room: int = field(default_factory=int, init=False, repr=False, metadata={"static": True})

    def prepare(self, problem: MDP | Prior, episodes: int) -> BAMCP:
        # A power of two, so that few changes of length or discount compile again.
        depth = int(_depth(self.discount, episodes * problem.horizon))
        return self.replace(room=2 ** (depth - 1).bit_length())

    def init(self, task: Task) -> Searcher:
        if not self.room:
            raise ValueError("To step BAMCP by hand, use agent.prepare(problem, episodes).")
        belief, rollout_q = Belief.of(task, self.prior), jnp.zeros((task.states, task.actions), jnp.float32)
        return Searcher(**vars(belief), rollout_q=rollout_q, steps_left=task.episodes * task.horizon)

    def act(self, state: Searcher, stage: Array, position: Array, key: Array) -> Array:
        return self.decide(state, stage, position, key).action

    def decide(self, state: Searcher, stage: Array | int, position: Array | int, key: Array) -> Decision:
        """The next action, and the values behind it."""
        return self._search(state, *state.task.sizes.require_place(stage, position), key)

    @compiled
    def _search(self, state: Searcher, stage: Array, position: Array, key: Array) -> Decision:
        task, (for_search, for_ties) = state.task, jax.random.split(key)
        posterior = state.posterior
        if (started := posterior.starting_in(position)) is not posterior:
            posterior = jax.tree.map(
                lambda new, old: old if new is old else jnp.where(stage == 0, new, old), started, posterior
            )
        rollout_q = task.setting.restricted(state.rollout_q)
        greedy = (rollout_q == rollout_q.max(-1, keepdims=True)).astype(jnp.float32)
        depth = jnp.minimum(_depth(self.discount, state.steps_left), self.room)
        search = Search(
            posterior=posterior,
            setting=task.setting,
            initial=task.initial,
            reward_scale=task.reward_scale,
            to_unit=task.to_unit,
            stage=stage,
            depth=depth,
            room=self.room,
            rollout=(1 - self.epsilon) * greedy / greedy.sum(-1, keepdims=True) + self.epsilon * task.uniform_policy,
            discount=self.discount,
            exploration=self.exploration / 2,
        )
        visits, values = search.run(position, self.simulations, for_search)
        weight = jnp.where(self.discount < 1, (1 - self.discount**depth) / (1 - self.discount), depth)
        q = jnp.where(visits > 0, values * task.reward_scale + weight * task.reward_range[0], jnp.nan)
        return Decision(best_action(jnp.where(visits > 0, values, -jnp.inf), for_ties), q)

    def update(self, state: Searcher, trajectory: Trajectory) -> Searcher:
        rollout_q = self._learn(state, trajectory.checked(state.task.sizes))
        steps_left = state.steps_left - isinstance(trajectory, Step)  # any other trajectory is a warm start's log
        return state.update(trajectory).replace(rollout_q=rollout_q, steps_left=steps_left)

    @compiled
    def _learn(self, state: Searcher, steps: Trajectory) -> Array:
        task = state.task
        ever_allowed = task.allowed.reshape(-1, task.states, task.actions).any(0)

        def learn(q: Array, step: Trajectory) -> tuple[Array, None]:
            pair = step.states, step.actions
            best = jnp.where(ever_allowed[step.next_states], q[step.next_states], -jnp.inf).max()
            error = task.to_unit(step.rewards) + self.discount * best - q[pair]
            return q.at[pair].add(ROLLOUT_RATE * error), None

        return lax.scan(learn, state.rollout_q, steps)[0]


def _depth(discount: Array | float, steps_left: Array | int) -> Array:
    """How far a simulation looks: at least one step."""
    useful = jnp.where(discount < 1, jnp.floor(math.log(LEAST_WEIGHT) / jnp.log(discount)), jnp.inf)
    return jnp.maximum(jnp.minimum(useful, steps_left), 1).astype(jnp.int32)
