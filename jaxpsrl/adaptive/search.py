"""Bayes-adaptive Monte Carlo tree search (Guez, Silver and Dayan 2012), for a chunk of runs in step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import fold, rows, settle, take
from jaxpsrl.adaptive.models import Model, Sampler
from jaxpsrl.adaptive.tree import Place, Tree
from jaxpsrl.adaptive.urns import Pair
from jaxpsrl.mdp import Sizes
from jaxpsrl.planning.choice import Ties
from jaxpsrl.random._categorical import bisect
from jaxpsrl.random._stream import Stream, reshuffle, split

UNTRIED = 1e30


class Luck(NamedTuple):
    """A simulation's random words, which each step reshuffles, and the state that follows each of its resets."""

    actions: Array
    moves: Array
    starts: Array


class Walk(NamedTuple):
    """A simulation after `depth` steps, which is a scalar, and the mean `rewards` of those steps."""

    depth: Array
    position: Array
    model: Model
    rewards: Array


class Descent(NamedTuple):
    """A simulation's way through the tree. Its `node` is -1 once it has left, and `place` is where it adds a node."""

    walk: Walk
    node: Array
    place: Place
    adds: Array
    edges: Array


@dataclass(frozen=True)
class Search:
    """One search from the same stage in every run.

    Attributes:
        depth: the steps of each simulation, through resets; a scalar, and at most `room`.
        rollout_edges: the policy beyond the tree, (S, A, runs), to draw from by bisection.
        to_unit: the scale of the rewards that the search adds up.
    """

    sampler: Sampler
    sizes: Sizes
    stage: Array
    depth: Array
    room: int
    rollout_edges: Array
    discount: Array
    exploration: Array
    to_unit: Callable[[Array], Array]

    def run(self, position: Array, simulations: int, stream: Stream) -> tuple[Array, Array]:
        """The visits and the mean return of each action at the root, (A, runs)."""
        actions, runs = self.sizes.actions, len(position)

        def simulate(number: Array, carry: tuple[Tree, Any, Array, Array]) -> tuple[Tree, Any, Array, Array]:
            tree, urns, edges, rewards = carry
            for_model, for_steps, for_tree = split(stream.child(number), 3)
            zero = jnp.zeros_like(position)
            walk = Walk(jnp.int32(0), position, self.sampler.draw(urns, for_model), rewards)
            luck = self._luck(walk.model, for_steps)
            path = lax.while_loop(
                lambda path: (path.walk.depth < self.depth) & (path.node.max() >= 0),
                lambda path: self._descend(path, tree, number + 1, luck, for_tree),
                Descent(walk, zero, Place(zero, zero.astype(jnp.uint32), zero), zero > 0, edges),
            )
            walk = self._roll_out(path.walk, luck)
            returns = self._returns(walk.rewards)
            tree = self._back_up(tree.insert(number + 1, path.place, path.adds), path, returns)
            return tree, None if urns is None else walk.model.rows, path.edges, returns

        steps = jnp.zeros((self.room, runs), jnp.float32)
        start = Tree.empty(simulations + 1, actions, runs), self.sampler.urns, steps.astype(jnp.int32), steps
        tree = lax.fori_loop(jnp.int32(0), jnp.int32(simulations), simulate, start)[0]
        return tree.visits[:actions], tree.values[:actions]

    def _descend(self, path: Descent, tree: Tree, new: Array, luck: Luck, stream: Stream) -> Descent:
        """One step by UCT, or by the rollout policy in runs that have left the tree."""
        depth, actions, inside = path.walk.depth, self.sizes.actions, path.node >= 0
        for_ties, for_reward = split(stream.child(depth))
        first_edge = jnp.maximum(path.node, 0) * actions
        options = (first_edge + jnp.arange(actions, dtype=jnp.int32)[:, None],)
        visits = settle(take(tree.visits, options).astype(jnp.float32))
        bonus = self.exploration * jnp.sqrt(settle(jnp.log(fold(jnp.add, visits, 0) + 1)) / visits)
        scores = settle(jnp.where(visits > 0, take(tree.values, options) + bonus, UNTRIED))
        chosen = Ties(bits=for_ties.bits((actions,))).choose(scores, settle(fold(jnp.maximum, scores, 0)), depth)

        action = settle(jnp.where(inside, settle(chosen), self._rollout_action(path.walk, luck)))
        walk, pair, after, reward = self._step(path.walk, action, luck)
        told = self.sampler.observe(walk.model, pair, reward, for_reward)
        outcome = settle(reshuffle(told, after * self.sizes.states + walk.position))
        edge = settle(first_edge + action)
        child, place = tree.find(edge, outcome)

        goes_on = settle(inside & (take(visits, (action,)) > 0))
        adds = goes_on & (child == 0)
        return Descent(
            walk=walk,
            node=jnp.where(goes_on, jnp.where(adds, new, child), -1),
            place=jax.tree.map(lambda now, before: jnp.where(adds, now, before), place, path.place),
            adds=path.adds | adds,
            edges=path.edges.at[depth].set(jnp.where(inside, edge, -1)),
        )

    def _roll_out(self, walk: Walk, luck: Luck) -> Walk:
        def step(walk: Walk) -> Walk:
            return self._step(walk, settle(self._rollout_action(walk, luck)), luck)[0]

        return lax.while_loop(lambda walk: walk.depth < self.depth, step, walk)

    def _returns(self, rewards: Array) -> Array:
        """The discounted return from each step on.

        One loop adds them all up. Where the rollout began depends on the chunk's other runs, and rounding must not.
        """

        def back(steps: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            depth = self.depth - 1 - steps
            total = settle(self.to_unit(rows(carry[0], depth)) + self.discount * carry[1])
            return lax.dynamic_update_index_in_dim(carry[0], total, depth, 0, allow_negative_indices=False), total

        return lax.fori_loop(jnp.int32(0), self.depth, back, (rewards, jnp.zeros_like(rewards[0])))[0]

    def _back_up(self, tree: Tree, path: Descent, returns: Array) -> Tree:
        def credit(level: Array, tree: Tree) -> Tree:
            return tree.credit(jnp.maximum(path.edges[level], 0), returns[level], path.edges[level] >= 0)

        return lax.fori_loop(jnp.int32(0), path.walk.depth, credit, tree)

    def _luck(self, model: Model, stream: Stream) -> Luck:
        for_actions, for_moves, for_starts = split(stream, 3)
        starts = bisect(model.start_edges, (), for_starts.bits((self.room // self.sizes.horizon + 2,)))
        return Luck(for_actions.bits(()), for_moves.bits((2,)), settle(starts))

    def _rollout_action(self, walk: Walk, luck: Luck) -> Array:
        return bisect(self.rollout_edges, (walk.position,), reshuffle(luck.actions, walk.depth))

    def _step(self, walk: Walk, action: Array, luck: Luck) -> tuple[Walk, Pair, Array, Array]:
        """The walk after an action, its pair, the state it led to before any reset, and its mean reward."""
        time, horizon, model = self.stage + walk.depth, jnp.int32(self.sizes.horizon), walk.model
        pair = self.sizes.pair(lax.rem(time, horizon), walk.position, action)
        moved, after = model.rows.move(pair, [reshuffle(bits, walk.depth) for bits in luck.moves])
        position = jnp.where(lax.rem(time + 1, horizon) == 0, rows(luck.starts, lax.div(time, horizon)), after)
        reward = settle(model.mean_reward(pair, after))
        rewards = lax.dynamic_update_index_in_dim(walk.rewards, reward, walk.depth, 0, allow_negative_indices=False)
        return Walk(walk.depth + 1, position, model.replace(rows=moved), rewards), pair, after, reward
