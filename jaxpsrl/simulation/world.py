"""The true MDP, in the form that scores and plays policies. Arrays end in a run axis, of length 1 if shared."""

from dataclasses import dataclass, field

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._arrays import fold, settle, take
from jaxpsrl._record import STATIC, Record
from jaxpsrl.mdp import MDP, Sizes, Trajectory, pair_index
from jaxpsrl.planning.backup import bellman, centre, maximise, policy_values
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.random import _draws
from jaxpsrl.random._stream import Stream, split

SPARSE_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class World(Record):
    """What scoring and playing need, computed once for each run.

    Attributes:
        gaps: V*_h(s) - Q*_h(s, a), as (H, A, S, runs). As rewards they give a policy's regret with no subtraction: it
            is never negative, and exactly 0 for an optimal policy.
        best_values: V*_0.
        payouts: the mean reward of each pair, or of each column of the dynamics.
        move_edges, start_edges: cumulative probabilities, to draw from by bisection.
    """

    dynamics: Dynamics
    gaps: Array
    best_values: Array
    initial: Array
    payouts: Array
    reward_std: Array
    move_edges: Array
    start_edges: Array
    sizes: Sizes = field(metadata=STATIC)
    bernoulli: bool = field(metadata=STATIC)

    @classmethod
    def of(cls, mdp: MDP, successors: Array | None = None) -> "World":
        """`mdp` has a trailing run axis. `successors` comes from `list_successors`."""

        def listed(table: Array) -> Array:
            return table if successors is None else jnp.take_along_axis(table, successors[..., None], axis=-2)

        dynamics = Dynamics.of(listed(mdp.transitions), successors)
        rewards, shift = centre(mdp.rewards)
        values, q, _ = maximise(bellman(dynamics, rewards, mdp.horizon), (mdp.horizon, *rewards.shape[-3:]), None)
        return cls(
            dynamics=dynamics,
            gaps=fold(jnp.maximum, q, 1)[:, None] - q,
            best_values=values + mdp.horizon * shift,
            initial=mdp.initial,
            payouts=mdp.rewards if mdp.move_rewards is None else listed(mdp.move_rewards),
            reward_std=mdp.reward_std,
            move_edges=_edges(dynamics.probabilities),
            start_edges=_edges(mdp.initial),
            sizes=mdp.sizes,
            bernoulli=mdp.bernoulli,
        )

    def regret(self, policy: Array) -> Array:
        """The exact regret of one episode of each run's policy."""
        return fold(jnp.add, self.initial * policy_values(self.dynamics, self.gaps, policy), 0)

    def play(self, policy: Array, stream: Stream) -> Trajectory:
        """One episode of each run's policy."""
        sizes, successors = self.sizes, self.dynamics.successors
        for_start, for_moves, for_rewards, for_actions = split(stream, 4)
        steps, width = (sizes.horizon,), self.move_edges.shape[-2]
        randomised = policy.ndim == 4
        if randomised:
            action_edges = _edges(policy)

        def step(state: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
            stage, u_move, u_action = inputs
            action = _bisect(action_edges, (stage, state), u_action) if randomised else take(policy, (stage, state))
            pair = (stage,) * sizes.stage_dependent + (state, action)
            column = _bisect(self.move_edges, pair, u_move)
            after = column if successors is None else take(successors, (*pair, column))
            # One output, not three: each would be another kernel in every step.
            return after, (state * sizes.actions + action) * width + column

        first = _bisect(self.start_edges, (), _draws.uniform(for_start, ()))
        inputs = (
            jnp.arange(*steps, dtype=jnp.int32),
            _draws.uniform(for_moves, steps),
            _draws.uniform(for_actions, steps),
        )
        moves = lax.scan(step, first, inputs)[1]
        played, columns = lax.div(moves, np.int32(width)), lax.rem(moves, np.int32(width))
        states, actions = lax.div(played, np.int32(sizes.actions)), lax.rem(played, np.int32(sizes.actions))
        pairs = pair_index(sizes, states, actions)
        next_states = columns if successors is None else take(successors, (*pairs, columns))

        means = take(self.payouts, pairs if self.payouts.ndim == self.reward_std.ndim else (*pairs, columns))
        if self.bernoulli:
            rewards = (_draws.uniform(for_rewards, steps) < means).astype(jnp.float32)
        else:
            rewards = means + take(self.reward_std, pairs) * _draws.normal(for_rewards, steps)
        return Trajectory(states, actions, settle(rewards), next_states)


def list_successors(mdp: MDP) -> Array | None:
    """For each pair, K next states that include every possible one, or None if such lists would not be faster."""
    impossible = np.asarray(mdp.transitions) == 0
    columns = mdp.states - impossible.sum(-1).min()
    if columns > min(SPARSE_COLUMNS, mdp.states // 4):
        return None
    return jnp.asarray(np.argsort(impossible, axis=-1, kind="stable")[..., :columns], jnp.int32)


def _edges(probabilities: Array) -> Array:
    """Cumulative sums over the axis before the runs, ending at infinity so that every draw lands somewhere."""

    # Summing in order gives an outcome of probability 0 an interval of exactly no width; jnp.cumsum may not.
    def add(total: Array, p: Array) -> tuple[Array, Array]:
        return total + p, total + p

    columns = jnp.moveaxis(probabilities, -2, 0)
    total, sums = lax.scan(add, jnp.zeros_like(columns[0]), columns)
    return jnp.moveaxis(jnp.where(sums < total, sums / total, jnp.inf), 0, -2)


def _bisect(edges: Array, row: tuple[Array, ...], u: Array) -> Array:
    """How many of the row's edges lie at or below u."""
    count = edges.shape[-2]
    below = jnp.zeros(u.shape, jnp.int32)
    while count > 1:
        half = count // 2
        below += jnp.where(take(edges, (*row, below + half - 1)) <= u, half, 0)
        count -= half
    return below
