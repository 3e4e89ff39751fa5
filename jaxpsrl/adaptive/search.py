"""Bayes-adaptive Monte Carlo tree search (Guez, Silver and Dayan 2012).

Runs that play side by side search in step: a loop goes on while any needs it, and changes nothing in the others.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._compiler import cheap, in_any_run, reshuffle
from jaxpsrl.adaptive.models import Model, Sampler
from jaxpsrl.adaptive.tree import Child, Tree
from jaxpsrl.adaptive.urns import DirichletUrns, Pair, SparseUrns
from jaxpsrl.models import Setting
from jaxpsrl.planning.choice import Ties
from jaxpsrl.priors import Prior
from jaxpsrl.random._categorical import edges, outcome
from jaxpsrl.random._draws import bits, split

UNTRIED = 1e30


class Noise(NamedTuple):
    """A simulation's random words, which each step reshuffles, and the state that follows each of its resets."""

    actions: Array
    moves: Array
    starts: Array


class Walk(NamedTuple):
    """A simulation after `depth` steps, and what the mean `rewards` of those steps are worth."""

    depth: Array
    position: Array
    model: Model
    rewards: Array


class Descent(NamedTuple):
    """A simulation's way through the tree. Its `node` is -1 once it has left, and `child` is the node it `adds`."""

    walk: Walk
    node: Array
    child: Child
    adds: Array
    edges: Array


class Progress(NamedTuple):
    """The tree so far, and arrays whose memory the next simulation uses again."""

    tree: Tree
    urns: DirichletUrns | SparseUrns | None
    edges: Array
    rewards: Array


class Search:
    """One search from a stage.

    Args:
        initial: the distribution of the state after a reset.
        to_unit: the scale of the rewards that the search adds up.
        depth: the steps of each simulation, through resets; at most `room`.
        rollout: the policy beyond the tree, shaped like the allowed actions.
    """

    def __init__(
        self,
        posterior: Prior,
        setting: Setting,
        initial: Array,
        reward_scale: Array,
        to_unit: Callable[[Array], Array],
        stage: Array,
        depth: Array,
        room: int,
        rollout: Array,
        discount: Array | float,
        exploration: Array | float,
    ) -> None:
        self.sampler, self.sizes = Sampler(posterior, initial, reward_scale, room), posterior.sizes
        self.setting, self.stage, self.depth, self.room = setting, stage, depth, room
        self.rollout_edges, self.to_unit = edges(rollout), to_unit
        self.discount, self.exploration = discount, exploration

    def run(self, position: Array, simulations: int, key: Array) -> tuple[Array, Array]:
        """The visits and the mean return of each action at the root."""
        actions, key, zero = self.sizes.actions, cheap(key), jnp.int32(0)

        def simulate(number: Array, progress: Progress) -> Progress:
            for_model, for_steps, for_tree = split(jax.random.fold_in(key, number), 3)
            walk = Walk(zero, position, self.sampler.draw(progress.urns, for_model), progress.rewards)
            noise = self._noise(walk.model, for_steps)
            path = lax.while_loop(
                lambda path: (path.walk.depth < self.depth) & in_any_run(path.node >= 0),
                lambda path: self._descend(path, progress.tree, number + 1, noise, for_tree),
                Descent(walk, zero, Child(zero, jnp.uint32(0), zero), jnp.bool(False), progress.edges),
            )
            walk = self._roll_out(path.walk, noise)
            returns = self._returns(walk.rewards)
            tree = self._back_up(progress.tree.insert(number + 1, path.child, path.adds), path, returns)
            return Progress(tree, None if progress.urns is None else walk.model.rows, path.edges, returns)  # type: ignore[arg-type]

        steps = jnp.zeros(self.room, jnp.float32)
        start = Progress(Tree.empty(simulations + 1, actions), self.sampler.urns, steps.astype(jnp.int32), steps)
        tree = lax.fori_loop(zero, jnp.int32(simulations), simulate, start).tree
        return tree.visits[:actions], tree.values[:actions]

    def _descend(self, path: Descent, tree: Tree, new: Array, noise: Noise, key: Array) -> Descent:
        """One step by UCT, or by the rollout policy after leaving the tree."""
        depth, actions, inside = path.walk.depth, self.sizes.actions, path.node >= 0
        for_ties, for_reward = split(jax.random.fold_in(key, depth))
        first_edge = jnp.maximum(path.node, 0) * actions
        options = first_edge + jnp.arange(actions, dtype=jnp.int32)
        visits = tree.visits[options].astype(jnp.float32)
        bonus = self.exploration * jnp.sqrt(jnp.log(visits.sum() + 1) / visits)
        scores = jnp.where(visits > 0, tree.values[options] + bonus, UNTRIED)
        if (mask := self.setting.mask) is not None:
            scores = jnp.where(mask[self._row(path.walk, mask)], scores, -jnp.inf)
        chosen = Ties.of(for_ties, actions).choose(scores, scores.max(), depth)

        action = jnp.where(inside, chosen, self._rollout_action(path.walk, noise))
        walk, pair, after, reward = self._step(path.walk, action, noise)
        told = self.sampler.observe(walk.model, pair, reward, for_reward)
        edge = first_edge + action
        node, child = tree.find(edge, reshuffle(told, after * self.sizes.states + walk.position))

        goes_on = inside & (visits[action] > 0)
        adds = goes_on & (node == 0)
        return Descent(
            walk=walk,
            node=jnp.where(goes_on, jnp.where(adds, new, node), -1),
            child=jax.tree.map(lambda now, before: jnp.where(adds, now, before), child, path.child),
            adds=path.adds | adds,
            edges=lax.dynamic_update_index_in_dim(path.edges, jnp.where(inside, edge, -1), depth, 0),
        )

    def _roll_out(self, walk: Walk, noise: Noise) -> Walk:
        def step(walk: Walk) -> Walk:
            return self._step(walk, self._rollout_action(walk, noise), noise)[0]

        return lax.while_loop(lambda walk: walk.depth < self.depth, step, walk)

    def _returns(self, rewards: Array) -> Array:
        """The discounted return from each step on.

        One loop adds them all up. Where the rollout began depends on the other runs, and rounding must not.
        """

        def back(steps: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            depth = self.depth - 1 - steps
            total = self.to_unit(carry[0][depth]) + self.discount * carry[1]
            return lax.dynamic_update_index_in_dim(carry[0], total, depth, 0), total

        return lax.fori_loop(jnp.int32(0), self.depth, back, (rewards, jnp.float32(0)))[0]

    def _back_up(self, tree: Tree, path: Descent, returns: Array) -> Tree:
        def credit(level: Array, tree: Tree) -> Tree:
            edge = path.edges[level]
            return tree.credit(jnp.maximum(edge, 0), returns[level], edge >= 0)

        return lax.fori_loop(jnp.int32(0), path.walk.depth, credit, tree)

    def _noise(self, model: Model, key: Array) -> Noise:
        for_actions, for_moves, for_starts = split(key, 3)
        starts = outcome(model.start_edges, (), bits(for_starts, (self.room // self.sizes.horizon + 2,)))
        return Noise(bits(for_actions), bits(for_moves, (2,)), starts)

    def _rollout_action(self, walk: Walk, noise: Noise) -> Array:
        return outcome(self.rollout_edges, self._row(walk, self.rollout_edges), reshuffle(noise.actions, walk.depth))

    def _row(self, walk: Walk, table: Array) -> tuple[Array, ...]:
        """Where the walk is in a table of pairs, which may have an axis of stages."""
        return (lax.rem(self.stage + walk.depth, jnp.int32(self.sizes.horizon)), walk.position)[1 - table.ndim :]

    def _step(self, walk: Walk, action: Array, noise: Noise) -> tuple[Walk, Pair, Array, Array]:
        """The walk after an action, its pair, the state it led to before any reset, and its mean reward."""
        time, horizon, model = self.stage + walk.depth, jnp.int32(self.sizes.horizon), walk.model
        pair = self.sizes.pair(lax.rem(time, horizon), walk.position, action)
        moved, column = model.rows.move(pair, reshuffle(noise.moves, walk.depth))
        after = model.next_state(pair, column)
        position = jnp.where(lax.rem(time + 1, horizon) == 0, noise.starts[lax.div(time, horizon)], after)
        reward = model.mean_reward(pair, column)
        worth = self.setting.worth(reward, lax.rem(time, horizon), after, self.sizes.horizon)
        rewards = lax.dynamic_update_index_in_dim(walk.rewards, worth, walk.depth, 0)
        return Walk(walk.depth + 1, position, model.replace(rows=moved), rewards), pair, after, reward
