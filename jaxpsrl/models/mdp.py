"""Finite-horizon MDPs."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl import _checks
from jaxpsrl._compiler import continuous
from jaxpsrl._record import STATIC, Record


class Sizes(NamedTuple):
    """The shape of an MDP. If it is stage-dependent, its tables have a leading axis of stages."""

    states: int
    actions: int
    horizon: int
    stage_dependent: bool = False

    @property
    def pairs(self) -> tuple[int, ...]:
        """The shape of a table with an entry for each state and action."""
        return (self.horizon,) * self.stage_dependent + (self.states, self.actions)

    @property
    def moves(self) -> tuple[int, ...]:
        """The shape of a table with an entry for each state, action and next state."""
        return (*self.pairs, self.states)

    @property
    def pair_axes(self) -> tuple[str, ...]:
        return ("stage",) * self.stage_dependent + ("state", "action")

    @property
    def move_axes(self) -> tuple[str, ...]:
        return (*self.pair_axes, "next state")

    def pair(self, stage: Array, state: Array, action: Array) -> tuple[Array, ...]:
        """An index into a table of shape `pairs`."""
        return (stage,) * self.stage_dependent + (state, action)

    def at[T](self, stage: Array, tables: T) -> T:
        """One stage of each table, if they have a stage axis."""
        return at_stage(tables, stage) if self.stage_dependent else tables

    def require_place(self, stage: Array | int, position: Array | int) -> tuple[Array, Array]:
        """A stage and a state as arrays, if they are in range."""
        for name, value, count in ("stage", stage, self.horizon), ("position", position, self.states):
            if not _checks.is_traced(value):
                _checks.integer(name, value, 0, count - 1)
        return jnp.int32(stage), jnp.int32(position)

    def __str__(self) -> str:
        return f"{self.states} states, {self.actions} actions and horizon {self.horizon}"


class Sized:
    """Gives a record with `sizes` their names as attributes."""

    sizes: Sizes

    @property
    def states(self) -> int:
        return self.sizes.states

    @property
    def actions(self) -> int:
        return self.sizes.actions

    @property
    def horizon(self) -> int:
        return self.sizes.horizon


@dataclass(frozen=True, eq=False)
class MDP(Record, Sized):
    """A finite-horizon MDP in float32. Build one with `make_mdp`, and a batch with `stack`.

    Attributes:
        transitions: (S, A, S'), or (H, S, A, S') if stage-dependent.
        rewards: the mean reward of each pair, (S, A) or (H, S, A).
        initial: the distribution of the first state, (S,).
        reward_std: the deviation of the Normal reward noise, shaped like `rewards`.
        reward_range: (2,), the least and greatest mean reward that an agent is told to expect.
        bernoulli: whether rewards are 0 or 1.
        move_rewards: shaped like `transitions`, if the mean reward depends on the next state.
        reward_residuals: what rounding to float32 took off `rewards`, if their offset makes that matter.
        log_transitions, reward_logits: in a draw from a prior, what its density needs and float32 would round away.
        tolerance: in a draw or a mean of a conjugate prior, the share of the rewards' range by which `solve` may miss.
    """

    transitions: Array
    rewards: Array
    initial: Array
    reward_std: Array
    reward_range: Array
    sizes: Sizes = field(metadata=STATIC)
    bernoulli: bool = field(default=False, metadata=STATIC)
    move_rewards: Array | None = None
    reward_residuals: Array | None = None
    log_transitions: Array | None = None
    reward_logits: Array | None = None
    tolerance: float | None = field(default=None, metadata=STATIC)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes that `stack` or `jax.vmap` added."""
        return self.initial.shape[:-1]

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, and those that follow from them. Shapes are checked, and values are not."""
        arrays = changes.keys() & self._shapes().keys()
        changes |= {name: jnp.asarray(changes[name], jnp.float32) for name in arrays if changes[name] is not None}
        stale = [other for name in changes for other in _FOLLOWERS.get(name, ())]
        new = super().replace(**dict.fromkeys(stale) | changes)
        if "reward_std" in changes and _checks.broadcasts(new.reward_std.shape, new.rewards.shape):
            vars(new)["reward_std"] = jnp.broadcast_to(new.reward_std, new.rewards.shape)
        new.check_shapes("MDP.replace", new.batch_shape)
        if new.move_rewards is not None and "rewards" not in changes and arrays & {"transitions", "move_rewards"}:
            vars(new).update(rewards=(new.transitions * new.move_rewards).sum(-1), reward_residuals=None)
        return new

    def check_shapes(self, source: str, batch: tuple[int, ...] = ()) -> None:
        for name, shape in self._shapes().items():
            if (array := getattr(self, name)) is not None:
                cure = f"An MDP with {self.sizes} needs that shape; jp.make_mdp builds one from other sizes."
                _checks.shape(f"In the MDP from {source}, {name}", array, batch + shape, cure)

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        by_move = dict.fromkeys(["transitions", "move_rewards", "log_transitions"], self.sizes.moves)
        by_pair = dict.fromkeys(["rewards", "reward_std", "reward_residuals", "reward_logits"], self.sizes.pairs)
        return by_move | by_pair | {"initial": (self.states,), "reward_range": (2,)}

    @continuous
    def noise_level(self) -> Array:
        """The greatest deviation of a reward about its pair's mean, from Normal noise and from where the step leads."""
        if self.move_rewards is None:
            return self.reward_std.max()
        variance = (self.transitions * (self.move_rewards - self.rewards[..., None]) ** 2).sum(-1)
        return jnp.hypot(self.reward_std, jnp.sqrt(variance)).max()

    def exact_rewards(self) -> np.ndarray:
        """On the host: the mean rewards in float64."""
        residuals = 0 if self.reward_residuals is None else self.reward_residuals
        return np.asarray(self.rewards, float) + np.asarray(residuals)


_FOLLOWERS = {"rewards": ("move_rewards", "reward_residuals", "reward_logits"), "transitions": ("log_transitions",)}


def at_stage[T](tables: T, stage: Array) -> T:
    return jax.tree.map(lambda x: lax.dynamic_index_in_dim(x, stage, 0, False, allow_negative_indices=False), tables)
