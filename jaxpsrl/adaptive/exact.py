"""The Bayes-optimal policy, by backward induction over beliefs."""

import functools
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._record import STATIC, Record
from jaxpsrl.adaptive.clairvoyant import expected_optimum
from jaxpsrl.adaptive.graph import Layer, unfold
from jaxpsrl.adaptive.statistics import Statistics, statistics_of
from jaxpsrl.models import Setting, Sizes, Trajectory
from jaxpsrl.priors import Prior
from jaxpsrl.priors.base import RULED_OUT
from jaxpsrl.priors.mixtures import matches
from jaxpsrl.priors.offsets import require_visible_gaps

TIE_TOLERANCE = 1e-13
MAX_GIB = 8.0


@dataclass(frozen=True, eq=False)
class BayesPolicy(Record):
    """The optimal policy, as an automaton. A node is a step, a state and a belief; the first is node 0.

    Its methods give node -1 after an event that the prior rules out.

    Attributes:
        values: the expected total reward from each node on.
        gaps: (nodes, A), what each action loses of that; exactly 0 for the optimal ones.
        successors: (nodes, columns), the next node after each action and outcome, or after each first state.
        outcome_states, outcome_rewards: (*pairs, outcomes). A reward of NaN stands for any.
        reward_width: that of a mixture's rewards, which says how closely one must match.
        start_columns: (S,), the column of each first state, or -1.
    """

    values: Array
    gaps: Array
    successors: Array
    outcome_states: Array
    outcome_rewards: Array
    reward_width: Array
    start_columns: Array
    random_start: bool = field(metadata=STATIC)

    def started(self, node: Array, stage: Array, state: Array) -> Array:
        """The node at which to act: at stage 0, the one that has seen the episode's first state."""
        column = self.start_columns[state]
        first = self._follow(node, column) if self.random_start else jnp.where(column < 0, -1, node)
        return jnp.where(stage == 0, first, node)

    def after(self, node: Array, step: Trajectory, sizes: Sizes) -> Array:
        """The node after one step, from the one before `started`."""
        stage, step = step.stages[0], jax.tree.map(lambda x: x[0], step)
        pair = sizes.pair(stage, step.states, step.actions)
        states, rewards = self.outcome_states[pair], self.outcome_rewards[pair]
        paid = jnp.isnan(rewards) | matches(step.rewards, rewards, self.reward_width)
        outcome = jnp.where(paid & (states == step.next_states), jnp.arange(len(states), dtype=jnp.int32), -1).max()
        node = self.started(node, stage, step.states)
        node = self._follow(node, jnp.where(outcome < 0, -1, step.actions * len(states) + outcome))
        if not _checks.is_traced(node) and node < 0:
            raise ValueError(RULED_OUT)
        return node

    def _follow(self, node: Array, column: Array) -> Array:
        after = self.successors[jnp.maximum(node, 0), jnp.maximum(column, 0)]
        return jnp.where((node < 0) | (column < 0), -1, after)


@dataclass(frozen=True)
class BayesSolution:
    """The best that any agent can do on average over a prior.

    Attributes:
        value: its expected total reward over all the episodes.
        q: (S, A), that total after each first state and first action. It is NaN where no episode starts,
            and -inf for a forbidden action.
        policy: what `jp.agents.BayesOptimal` plays.
    """

    value: float
    q: np.ndarray = field(repr=False)
    policy: BayesPolicy = field(repr=False)
    prior: Prior = field(repr=False)
    episodes: int

    @property
    def regret(self) -> float:
        """The least possible BayesRegret: the expected optimal value of a drawn MDP in each episode, less `value`."""
        return self.episodes * self._optimum[0] - self.value

    @property
    def regret_stderr(self) -> float:
        """0 for bandits and mixtures. The optimal value of a Dirichlet MDP has no formula, and is averaged."""
        return self.episodes * self._optimum[1]

    @functools.cached_property
    def _optimum(self) -> tuple[float, float]:
        return expected_optimum(self.prior)


def bayes_optimal(prior: Prior, *, episodes: int = 1, max_gib: float = MAX_GIB) -> BayesSolution:
    """Solve the Bayes-adaptive MDP exactly, in float64: the best trade between exploring and exploiting.

    Args:
        prior: a Beta-Bernoulli bandit; a small Dirichlet MDP with Beta or known rewards; or a mixture whose members
            differ in no noisy reward.
        episodes: how many will be played in the one true MDP.
        max_gib: a problem that needs more memory than this is refused.
    """
    if not isinstance(prior, Prior):
        raise TypeError(f"prior must come from jp.priors, not {type(prior).__name__}. For a known MDP, use jp.solve.")
    episodes, sizes = _checks.integer("episodes", episodes), prior.sizes
    require_visible_gaps(prior)
    beliefs = statistics_of(prior, episodes * sizes.horizon)
    setting = jax.device_get(prior.setting)
    layers = unfold(beliefs, sizes, setting.mask, episodes, float(_checks.bounded("max_gib", max_gib, 1e-6)))

    # The last node ends every history.
    firsts = np.cumsum([0, *(len(layer.rows) for layer in layers), 1])
    values, gaps = np.zeros(firsts[-1], np.float32), np.zeros((firsts[-1], sizes.actions), np.float32)
    successors = np.full((firsts[-1], max(layer.successors[0].size for layer in layers)), -1, np.int32)
    future, first_q = np.zeros(1), np.full((sizes.states, sizes.actions), np.nan)
    random_start = len(beliefs.starts) > 1
    while layers:
        layer = layers.pop()
        here = slice(firsts[len(layers)], firsts[len(layers) + 1])
        q = np.concatenate([_backup(layer, nodes, future, beliefs, sizes, setting) for nodes in layer.blocks()], 1)
        values[here] = future = q.max(0)
        gaps[here] = np.where(future - q > TIE_TOLERANCE * abs(future), future - q, 0).T
        moves = layer.successors.reshape(len(future), -1)
        successors[here, : moves.shape[1]] = np.where(moves < 0, -1, moves + here.stop)
        if len(layers) == random_start:
            first_q[layer.states] = q.T

    start_columns = np.full(sizes.states, -1, np.int32)
    start_columns[beliefs.starts] = np.arange(len(beliefs.starts))
    states, rewards = (x.reshape(*sizes.pairs, -1) for x in beliefs.outcomes)
    outcomes = states.astype(np.int32), rewards.astype(np.float32), np.float32(beliefs.reward_width)
    tables = values, gaps, successors, *outcomes, start_columns
    return BayesSolution(float(future[0]), first_q, BayesPolicy(*tables, random_start), prior, episodes)  # type: ignore[arg-type]


def _backup(
    layer: Layer, nodes: slice, future: np.ndarray, beliefs: Statistics, sizes: Sizes, setting: Setting
) -> np.ndarray:
    """Q of some nodes, (A, nodes), with one row where there is no choice. An impossible outcome has no weight."""
    after = future.take(layer.successors[nodes])
    if layer.stage is None:
        return np.einsum("no,no->n", beliefs.predict_start(layer.rows[nodes]), after)[None]
    pairs, weights = layer.pairs(sizes, nodes), setting.weights(sizes.horizon)
    chances, rewards = beliefs.predict(layer.rows[nodes], pairs)
    if setting.terminal_rewards is not None and layer.stage == sizes.horizon - 1:
        after = after + weights[-1] * np.float64(setting.terminal_rewards)[beliefs.outcomes.states[pairs]]
    q = weights[layer.stage] * rewards + np.einsum("nao,nao->na", chances, after)
    return np.ascontiguousarray((q if layer.mask is None else np.where(layer.mask[layer.states[nodes]], q, -np.inf)).T)
