"""The true MDP, in the form that scores and plays policies. Arrays end in a run axis, of length 1 if shared."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._arrays import fold, settle, take
from jaxpsrl._record import STATIC, Record
from jaxpsrl.mdp import MDP, Sizes, Trajectory, pay
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.planning.models import centre, optimise, policy_values
from jaxpsrl.random import _draws
from jaxpsrl.random._categorical import bisect, edges
from jaxpsrl.random._stream import Stream, split

SPARSE_COLUMNS = 16


class Luck(NamedTuple):
    """An episode's first state, and the noise of each of its steps."""

    first: Array
    moves: Array
    rewards: Array
    actions: Array


@dataclass(frozen=True, eq=False)
class World(Record):
    """What scoring and playing need, computed once for each run.

    Attributes:
        gaps: V*_h(s) - Q*_h(s, a), as (H, A, S, runs). As rewards they give a policy's regret with no subtraction: it
            is never negative, and exactly 0 for an optimal policy.
        best_values: V*_0, for rewards less `shift`.
        payouts: the mean reward of each pair, or of each column of the dynamics.
        move_edges, start_edges: the probabilities, in the form to draw from by bisection.
    """

    dynamics: Dynamics
    gaps: Array
    best_values: Array
    shift: Array
    initial: Array
    payouts: Array
    reward_std: Array
    move_edges: Array
    start_edges: Array
    sizes: Sizes = field(metadata=STATIC)
    bernoulli: bool = field(metadata=STATIC)

    @classmethod
    def of(cls, mdp: MDP, successors: Array | None = None, block: int = 1) -> "World":
        """`mdp` has a trailing run axis. `successors` comes from `list_successors`, and `block` goes to `optimise`."""

        def listed(table: Array) -> Array:
            return table if successors is None else jnp.take_along_axis(table, successors[..., None], axis=-2)

        def normalised(p: Array) -> Array:
            """A user's prior may round its rows."""
            return settle(p / settle(fold(jnp.add, p, -2))[..., None, :])

        dynamics, initial = Dynamics.of(normalised(listed(mdp.transitions)), successors), normalised(mdp.initial)
        rewards, shift, width = centre(mdp.rewards, mdp.reward_residuals)
        values, _, q, _ = optimise(dynamics, rewards, width, mdp.horizon, block=block)
        return cls(
            dynamics=dynamics,
            gaps=fold(jnp.maximum, q, 1)[:, None] - q,
            best_values=values,
            shift=shift,
            initial=initial,
            payouts=mdp.rewards if mdp.move_rewards is None else listed(mdp.move_rewards),
            reward_std=mdp.reward_std,
            move_edges=edges(dynamics.probabilities),
            start_edges=edges(initial),
            sizes=mdp.sizes,
            bernoulli=mdp.bernoulli,
        )

    @property
    def shared(self) -> bool:
        """Whether all runs face this one MDP."""
        return self.initial.shape[-1] == 1

    def regret(self, policy: Array) -> Array:
        """The exact regret of one episode of each run's policy."""
        # Between a long episode's blocks, rounding can take a regret of 0 below it. A maximum might lose a NaN.
        return abs(fold(jnp.add, self.initial * policy_values(self.dynamics, self.gaps, policy), 0))

    def realised_regret(self, steps: Trajectory) -> Array:
        return take(self.best_values, (steps.states[0],)) - fold(jnp.add, steps.rewards - self.shift, 0)

    def luck(self, stream: Stream) -> Luck:
        for_start, for_moves, for_rewards, for_actions = split(stream, 4)
        steps = (self.sizes.horizon,)
        return Luck(
            first=bisect(self.start_edges, (), for_start.bits(())),
            moves=for_moves.bits(steps),
            rewards=_draws.reward_noise(for_rewards, steps, self.bernoulli),
            actions=for_actions.bits(steps),
        )

    def play(self, policy: Array, stream: Stream) -> Trajectory:
        """One episode of each run's policy."""
        sizes, luck, width = self.sizes, self.luck(stream), self.move_edges.shape[-2]
        randomised = policy.ndim == 4
        if randomised:
            action_edges = edges(policy)

        def step(state: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
            stage, u_move, u_action = inputs
            action = bisect(action_edges, (stage, state), u_action) if randomised else take(policy, (stage, state))
            pair = sizes.pair(stage, state, action)
            column = bisect(self.move_edges, pair, u_move)
            # One output, not three: each would be another kernel in every step. Unsettled, it is not stored in place.
            return self._next_state(pair, column), settle((state * sizes.actions + action) * width + column)

        moves = lax.scan(step, luck.first, (jnp.arange(sizes.horizon, dtype=jnp.int32), luck.moves, luck.actions))[1]
        played, columns = lax.div(moves, np.int32(width)), lax.rem(moves, np.int32(width))
        states, actions = lax.div(played, np.int32(sizes.actions)), lax.rem(played, np.int32(sizes.actions))
        pairs = sizes.pair(lax.broadcasted_iota(jnp.int32, states.shape, 0), states, actions)
        return Trajectory(states, actions, self._pay(pairs, columns, luck.rewards), self._next_state(pairs, columns))

    def respond(self, stage: Array, state: Array, action: Array, luck: Luck) -> tuple[Array, Array]:
        """The reward and the next state of a single step, the same as in `play`."""
        pair = self.sizes.pair(stage, state, action)
        column = bisect(self.move_edges, pair, luck.moves[stage])
        return self._pay(pair, column, luck.rewards[stage]), self._next_state(pair, column)

    def _next_state(self, pairs: tuple[Array, ...], columns: Array) -> Array:
        successors = self.dynamics.successors
        return columns if successors is None else take(successors, (*pairs, columns))

    def _pay(self, pairs: tuple[Array, ...], columns: Array, noise: Array) -> Array:
        means = take(self.payouts, pairs if self.payouts.ndim == self.reward_std.ndim else (*pairs, columns))
        return settle(pay(means, take(self.reward_std, pairs), noise, self.bernoulli))


def list_successors(mdp: MDP) -> Array | None:
    """For each pair, K next states that include every possible one, or None if such lists would not be faster."""
    impossible = np.asarray(mdp.transitions) == 0
    columns = mdp.states - impossible.sum(-1).min()
    if columns > min(SPARSE_COLUMNS, mdp.states // 4):
        return None
    return jnp.asarray(np.argsort(impossible, axis=-1, kind="stable")[..., :columns], jnp.int32)
