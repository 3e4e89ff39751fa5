"""The true MDP, in the form that scores and plays policies."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._record import STATIC, Record
from jaxpsrl.models import MDP, Lists, Setting, Sizes, Table, Trajectory, at_stage
from jaxpsrl.planning.backup import stages_of
from jaxpsrl.planning.choice import Ties
from jaxpsrl.planning.models import Centred, optimise, policy_values
from jaxpsrl.random import _draws
from jaxpsrl.random._categorical import edges, outcome
from jaxpsrl.random._scores import categorical_score, drawn, normal_score


class Noise(NamedTuple):
    """An episode's first state, and the random numbers of each of its steps."""

    first: Array
    moves: Array
    rewards: Array
    actions: Array


@dataclass(frozen=True, eq=False)
class World(Record):
    """What scoring and playing need, computed once for each run.

    Attributes:
        probabilities: the transitions, or if there are `successors`, those of the listed next states.
        gaps: V*_h(s) - Q*_h(s, a), as (H, A, S). As rewards they give a policy's regret with no subtraction: it is
            never negative, and exactly 0 for an optimal policy. A forbidden action has none.
        best_values: V*_0, for rewards less `shift`, and terminal rewards less `final_shift`, as `setting` has them.
        payouts: the mean reward of each pair, or of each column of the probabilities.
        move_edges, start_edges: the probabilities, in the form to draw from.
    """

    probabilities: Array
    successors: Array | None
    gaps: Array
    best_values: Array
    shift: Array
    final_shift: Array | float
    initial: Array
    payouts: Array
    reward_std: Array
    move_edges: Array
    start_edges: Array
    setting: Setting
    sizes: Sizes = field(metadata=STATIC)
    bernoulli: bool = field(metadata=STATIC)

    @classmethod
    def of(cls, mdp: MDP, successors: Array | None = None, block: int = 1) -> World:
        """`successors` are the MDP's `short_lists`, and `block` goes to `optimise`."""
        is_listed = mdp.successors is not None
        successors = mdp.successors if is_listed else successors

        def listed(table: Array) -> Array:
            if is_listed or successors is None:
                return table
            columns = jnp.broadcast_to(successors, (*table.shape[:-1], successors.shape[-1]))
            return jnp.take_along_axis(table, columns, axis=-1, mode="clip")

        def normalised(p: Array) -> Array:
            """A user's prior may round its rows."""
            return p / p.sum(-1, keepdims=True)

        probabilities, initial = normalised(listed(mdp.probabilities)), normalised(mdp.initial)
        table, centred = _table(probabilities, successors), Centred.of(mdp)
        values, _, q, _ = optimise(table, centred.rewards, centred.setting, mdp.horizon, Ties(mdp.actions), block)
        return cls(
            probabilities=probabilities,
            successors=successors,
            gaps=mdp.setting.restricted((q.max(1, keepdims=True) - q).mT, 0).mT,
            best_values=values,
            shift=centred.shift,
            final_shift=centred.final_shift,
            initial=initial,
            payouts=mdp.rewards if mdp.move_rewards is None else listed(mdp.move_rewards),
            reward_std=mdp.reward_std,
            move_edges=edges(probabilities),
            start_edges=edges(initial),
            setting=centred.setting,
            sizes=mdp.sizes,
            bernoulli=mdp.bernoulli,
        )

    def regret(self, policy: Array) -> Array:
        """The exact regret of one episode of a policy."""
        table, setting = _table(self.probabilities, self.successors), self.setting.replace(terminal_rewards=None)
        values = policy_values(table, self.gaps.mT, setting, policy, self.sizes.horizon)
        # Between a long episode's blocks, rounding can take a regret of 0 below it.
        return abs((self.initial * values).sum())

    def collected(self, steps: Trajectory) -> Array:
        """What an episode was worth."""
        worth = self._worth(steps, steps.rewards)
        if self.setting.terminal_rewards is None:
            return worth
        return worth + self.setting.discount**self.sizes.horizon * self.final_shift

    def realised_regret(self, steps: Trajectory) -> Array:
        return self.best_values[steps.states[0]] - self._worth(steps, steps.rewards - self.shift)

    def noise(self, key: Array) -> Noise:
        for_start, for_moves, for_rewards, for_actions = _draws.split(key, 4)
        steps = (self.sizes.horizon,)
        return Noise(
            first=outcome(self.start_edges, (), _draws.bits(for_start)),
            moves=_draws.bits(for_moves, steps),
            rewards=_draws.reward_noise(for_rewards, steps, self.bernoulli),
            actions=_draws.bits(for_actions, steps),
        )

    def play(self, policy: Array, key: Array) -> Trajectory:
        """One episode of a policy."""
        noise, stages, by_action = self.noise(key), stages_of(self.sizes.horizon), policy.mT

        def step(state: Array, inputs: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array, Array]]:
            stage, for_move, for_action = inputs
            choice = policy[stage, state] if policy.ndim == 2 else by_action[stage, :, state]
            if choice.ndim:
                choice = drawn(outcome(edges(choice), (), for_action), categorical_score, choice, late=True)
            pair = self.sizes.pair(stage, state, choice)
            column = outcome(self.move_edges, self._row(pair), for_move)
            return self._next_state(pair, column), (state, choice, column)

        last, path = lax.scan(step, noise.first, (stages, noise.moves, noise.actions))
        states, actions, columns = path
        rewards = self._pay(self.sizes.pair(stages, states, actions), columns, noise.rewards)
        next_states = columns if self.successors is None else jnp.append(states[1:], last)
        return Trajectory(states, actions, rewards, next_states)

    def respond(self, stage: Array, state: Array, action: Array, noise: Noise) -> tuple[Array, Array]:
        """The reward and the next state of a single step, the same as in `play`."""
        pair = self.sizes.pair(stage, state, action)
        for_move, for_reward = at_stage((noise.moves, noise.rewards), stage)
        column = outcome(self.move_edges, self._row(pair), for_move)
        return self._pay(pair, column, for_reward), self._next_state(pair, column)

    def _worth(self, steps: Trajectory, rewards: Array) -> Array:
        return self.setting.worth(rewards, steps.stages, steps.next_states, self.sizes.horizon).sum()

    def _row(self, pair: tuple[Array, ...]) -> tuple[Array, ...]:
        """Rewards may change with the stage while transitions do not."""
        return pair[1 - self.probabilities.ndim :]

    def _next_state(self, pair: tuple[Array, ...], column: Array) -> Array:
        return column if self.successors is None else self.successors[(*self._row(pair), column)]

    def _pay(self, pairs: tuple[Array, ...], columns: Array, noise: Array) -> Array:
        means = self.payouts[pairs if self.payouts.ndim == self.reward_std.ndim else (*pairs, columns)]
        std = self.reward_std[pairs]
        rewards = _draws.pay(means, std, noise, self.bernoulli)
        return rewards if self.bernoulli else drawn(rewards, normal_score, means, std, late=True)


def _table(probabilities: Array, successors: Array | None) -> Table:
    return probabilities if successors is None else Lists(probabilities, successors)
