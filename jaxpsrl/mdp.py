"""Finite-horizon MDPs: the record, its validation, and batches of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxpsrl import _checks
from jaxpsrl._arrays import in_float32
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
        runs_last: set inside the episode loop, where every array has a trailing axis of runs.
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
    runs_last: bool = field(default=False, metadata=STATIC)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes that `stack` or `jax.vmap` added."""
        return self.initial.shape[: -1 - self.runs_last]

    def replace(self, **changes: Any) -> Self:
        stale = {"reward_residuals": None, "reward_logits": None} if "rewards" in changes else {}
        return super().replace(**stale | in_float32(changes))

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


@dataclass(frozen=True, eq=False)
class Trajectory(Record):
    """Steps of an episode, from stage 0. Each array has one entry for each step."""

    states: Array
    actions: Array
    rewards: Array
    next_states: Array

    @property
    def stages(self) -> Array:
        return jax.lax.broadcasted_iota(jnp.int32, self.states.shape, 0)

    def pair_index(self, sizes: Sizes) -> tuple[Array, ...]:
        """Where each step falls in a table of shape `sizes.pairs`."""
        return sizes.pair(self.stages, self.states, self.actions)

    def checked(self, sizes: Sizes, axes: tuple[str, ...] = ("step",)) -> "Trajectory":
        """The steps as JAX arrays with these axes, if they could come from an MDP of these sizes."""

        def indices(name: str, count: int) -> Array:
            value = getattr(self, name)
            if not _checks.is_traced(value):
                value, rule = _checks.real_array(name, value), f"a whole number from 0 to {count - 1}"
                _checks.require(name, value, lambda x: np.isin(x, np.arange(count)), rule, axes)
            return jnp.array(value, jnp.int32)

        rewards = jnp.array(_checks.bounded("rewards", self.rewards, axes=axes), jnp.float32)
        counts = {"states": sizes.states, "actions": sizes.actions, "next_states": sizes.states, "stage": sizes.horizon}
        numbered = {name: indices(name, count) for name, count in counts.items() if name in vars(self)}
        steps = self.replace(rewards=rewards, **numbered)
        shapes = {name: value.shape for name, value in vars(steps).items()}
        if len(set(shapes.values())) > 1 or rewards.ndim != len(axes):
            raise ValueError(f"A trajectory's arrays need one entry for each step, but their shapes are {shapes}.")
        if sizes.stage_dependent and (count := rewards.shape[axes.index("step")]) > sizes.horizon:
            raise ValueError(f"Stage-dependent counts take one episode of up to {sizes.horizon} steps, not {count}.")
        return steps


@dataclass(frozen=True, eq=False)
class Step(Trajectory):
    """A trajectory of one step, taken at `stage`. That array too has one entry."""

    stage: Array

    @property
    def stages(self) -> Array:
        return self.stage


class Log(Trajectory):
    """Steps in no order, at unknown stages. None of them counts as the start of an episode."""

    @property
    def stages(self) -> Array:
        return jnp.full(self.states.shape, -1, jnp.int32)

    def checked(self, sizes: Sizes, axes: tuple[str, ...] = ("step",)) -> Trajectory:
        if sizes.stage_dependent:
            raise ValueError(f"Stage-dependent counts need a log of shape (episodes, {sizes.horizon}), not a flat one.")
        return super().checked(sizes, axes)


def pay(means: Array, std: Array, noise: Array, bernoulli: bool) -> Array:
    """Rewards, from noise that is uniform if they are Bernoulli, and otherwise standard normal."""
    return (noise < means).astype(jnp.float32) if bernoulli else means + std * noise


def make_mdp(
    transitions: ArrayLike | list[Any],
    rewards: ArrayLike | list[Any],
    horizon: int | None = None,
    initial: ArrayLike | list[float] = 0,
    reward_std: ArrayLike | list[Any] = 0.0,
    reward_range: tuple[float, float] | None = None,
    bernoulli: bool = False,
) -> MDP:
    """Check a model and return it as an `MDP`. An invalid model raises ValueError.

    Args:
        transitions: (S, A, S'), or (H, S, A, S') for stage-dependent dynamics. Rows sum to 1 within 1e-5, and
            are scaled to sum to exactly 1.
        rewards: mean rewards, shaped like `transitions` or like it without its last axis. That of a move with
            probability 0 is ignored.
        horizon: steps in an episode. Stage-dependent transitions imply it.
        initial: the first state, or a distribution over states.
        reward_std: the deviation of Normal reward noise; a scalar or an array that broadcasts over pairs.
        reward_range: the least and greatest mean reward that an agent should expect. It defaults to the least and
            greatest that can be paid, and to (0, 1) for Bernoulli rewards.
        bernoulli: pay 0 or 1, with the given means.
    """
    p = _checks.real_array("transitions", transitions)
    sizes = _sizes_of(p.shape, horizon)
    p = _checks.distributions("transitions", p, sizes.move_axes, hint=" (the last axis is the next state)")

    r = _checks.real_array("rewards", rewards)
    if r.shape not in (sizes.pairs, sizes.moves):
        hint = f" If transitions are laid out (A, S, S'), {_TRANSPOSE}." if r.shape == sizes.pairs[::-1] else ""
        raise ValueError(f"rewards has shape {r.shape}, but must have shape {sizes.pairs} or {sizes.moves}.{hint}")
    by_move = r.shape == sizes.moves
    axes = sizes.move_axes if by_move else sizes.pair_axes
    if by_move:
        r = _possible_rewards(p, r)
    r = _checks.bounded("Bernoulli rewards", r, 0, 1, axes) if bernoulli else _checks.bounded("rewards", r, axes=axes)

    std = _checks.bounded("reward_std", reward_std, least=0, axes=sizes.pair_axes)
    if bernoulli:
        _checks.require("reward_std", std, lambda x: x == 0, "0 with bernoulli=True", sizes.pair_axes)
    std = _checks.broadcastable("reward_std", std, sizes.pairs, sizes.pair_axes)

    if reward_range is None:
        reward_range = (0, 1) if bernoulli else (r.min(), r.max())
    limits = _reward_range(reward_range, r, axes)
    means, by_move = _pair_rewards(p, r) if by_move else (r, False)
    return MDP(
        transitions=jnp.array(p, jnp.float32),
        rewards=jnp.array(means, jnp.float32),
        initial=initial_distribution(initial, sizes.states),
        reward_std=jnp.broadcast_to(std, sizes.pairs),
        reward_range=limits,
        sizes=sizes,
        bernoulli=bool(bernoulli),
        move_rewards=jnp.array(r, jnp.float32) if by_move else None,
        reward_residuals=_residuals(means),
    )


def stack(mdps: Iterable[MDP]) -> MDP:
    """A batch of MDPs of one shape: every array gains a leading axis, for `simulate` or `jax.vmap`."""
    members = list(mdps)
    if not members:
        raise ValueError("stack needs at least one MDP.")
    for i, mdp in enumerate(members):
        if not isinstance(mdp, MDP) or mdp.batch_shape:
            raise ValueError(f"stack takes single MDPs, and item {i} is not one.")
        if _kind(mdp) != _kind(members[0]):
            raise ValueError(f"stack needs MDPs of one kind, but 0 has {_kind(members[0])} and {i} has {_kind(mdp)}.")

    by_move = any(mdp.move_rewards is not None for mdp in members)
    offset = any(mdp.reward_residuals is not None for mdp in members)

    def alike(mdp: MDP) -> MDP:
        if by_move and mdp.move_rewards is None:
            mdp = mdp.replace(move_rewards=jnp.broadcast_to(mdp.rewards[..., None], mdp.sizes.moves))
        if offset and mdp.reward_residuals is None:
            mdp = mdp.replace(reward_residuals=jnp.zeros_like(mdp.rewards))
        return mdp.replace(log_transitions=None, reward_logits=None)

    # jnp.stack compiles a program with one operand for each member, which takes minutes for thousands.
    join = jnp.stack if _checks.is_traced(members) else lambda leaves: jnp.asarray(np.stack(leaves))
    return jax.tree.map(lambda *leaves: join(leaves), *map(alike, members))


def as_batch(mdps: Iterable[MDP] | MDP) -> MDP:
    """A batch with one leading axis, from a list, a single MDP or such a batch."""
    if not isinstance(mdps, MDP):
        return stack(mdps)
    return mdps if len(mdps.batch_shape) == 1 else stack([mdps])


def initial_distribution(initial: Any, states: int) -> Array:
    """A first state or a distribution over states, checked, as a distribution."""
    array = _checks.real_array("initial", initial)
    if array.ndim == 0:
        state = array if _checks.is_traced(array) else _checks.integer("initial", initial, 0, states - 1)
        return jnp.asarray(state == np.arange(states), jnp.float32)
    if array.shape != (states,):
        raise ValueError(f"initial has shape {array.shape}, but must be a state or {states} probabilities.")
    return jnp.array(_checks.distributions("initial", array, ("state",)), jnp.float32)


_TRANSPOSE = "pass np.transpose(transitions, (1, 0, 2))"


def _sizes_of(shape: tuple[int, ...], horizon: int | None) -> Sizes:
    if len(shape) not in (3, 4) or shape[-3] != shape[-1] or 0 in shape:
        hint = f" If it is (A, S, S'), {_TRANSPOSE}." if len(shape) == 3 and shape[1] == shape[2] else ""
        raise ValueError(f"transitions has shape {shape}, but must be laid out (S, A, S') or (H, S, A, S').{hint}")
    stage_dependent = len(shape) == 4
    horizon = _checks.integer("horizon", shape[0] if horizon is None and stage_dependent else horizon)
    if stage_dependent and shape[0] != horizon:
        raise ValueError(f"transitions has {shape[0]} stages, but horizon is {horizon}.")
    return Sizes(shape[-1], shape[-2], horizon, stage_dependent)


def _possible_rewards(p: Any, r: Any) -> Any:
    """An impossible move gets the reward of its pair's likeliest one, so that it counts for nothing."""
    numpy = jnp if _checks.is_traced((p, r)) else np
    return numpy.where(p > 0, r, numpy.take_along_axis(r, p.argmax(-1)[..., None], -1))


def _pair_rewards(p: Any, r: Any) -> tuple[Any, bool]:
    """Each pair's mean reward, and whether any pair's moves pay differently."""
    if _checks.is_traced((p, r)) or (r != r[..., :1]).any():
        return (p * r).sum(-1), True
    return r[..., 0], False


def _residuals(means: Any) -> Array | None:
    """Rewards within their own range of 0 lose nothing that planning could have kept."""
    if _checks.is_traced(means) or not 0 < np.ptp(means) < abs(means).min():
        return None
    return jnp.array(means - means.astype(np.float32), jnp.float32)


def _reward_range(reward_range: Any, rewards: Any, axes: tuple[str, ...]) -> Array:
    limits = _checks.bounded("reward_range", reward_range)
    if limits.shape != (2,):
        raise ValueError(f"reward_range must be a pair (least, greatest), not {reward_range!r}.")
    if not _checks.is_traced(limits):
        least, most = limits.astype(np.float32)
        rule = f"inside reward_range, from {least:g} to {most:g}"
        _checks.require("rewards", rewards.astype(np.float32), lambda x: (least <= x) & (x <= most), rule, axes)
    return jnp.array(limits, jnp.float32)


def _kind(mdp: MDP) -> str:
    dynamics = "stage-dependent" if mdp.sizes.stage_dependent else "stationary"
    return f"{mdp.sizes} ({dynamics}, {'Bernoulli' if mdp.bernoulli else 'Normal'} rewards)"
