"""What an agent learns from."""

import contextlib
import contextvars
from collections.abc import Iterator
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._axes import place
from jaxpsrl._record import Record
from jaxpsrl.models.lists import are_short, lists_of_moves
from jaxpsrl.models.setting import Setting
from jaxpsrl.models.sizes import Sizes

_played: contextvars.ContextVar[Trajectory | None] = contextvars.ContextVar("played", default=None)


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

    @contextlib.contextmanager
    def really_played(self) -> Iterator[None]:
        """While an agent's `update` is traced on these, as the steps that were taken in the true MDP."""
        token = _played.set(self)
        try:
            yield
        finally:
            _played.reset(token)

    def listed(self) -> contextlib.AbstractContextManager[None]:
        """While an agent's `update` is traced on a log whose moves it has room for: see `Task.with_room`."""
        return self.replace(rewards=None).really_played()

    def were_played(self, *names: str) -> bool:
        """Whether these arrays are known to come from the true MDP unchanged, and not from a log or a user's code."""
        played = _played.get()
        return type(self) is type(played) and all(getattr(self, name) is getattr(played, name) for name in names)

    def as_arrays(self) -> Trajectory:
        """With arrays of numbers in place of any lists."""
        kind = StagedLog if "stage" in vars(self) else Trajectory
        return kind(**{name: _checks.real_array(name, value) for name, value in vars(self).items()})

    def successors(self, sizes: Sizes) -> Array | None:
        """On the host: the next states (S, A, K) that these `checked` steps reach from each pair, if they are few."""
        if _checks.is_traced(self):
            return None
        moves = [np.ravel(x) for x in (self.states, self.actions, self.next_states)]
        lists, _ = lists_of_moves((sizes.states, sizes.actions), moves, np.ones(len(moves[0])))
        return lists if are_short(lists.shape[-1], sizes.states) else None

    def require_unit_rewards(self, name: str) -> None:
        """Refuse a reward below 0 or above 1, under this name."""
        _checks.bounded(name, self.rewards, 0, 1, ("episode", "step"))

    def require_allowed(self, setting: Setting, axes: tuple[str, ...] = ("step",)) -> None:
        """Refuse `checked` steps that take a forbidden action."""
        if forbidden := self.first_forbidden(setting):
            step, pair = forbidden
            raise setting.forbids(f"The log{place(step, axes)} takes", pair)

    def first_forbidden(self, setting: Setting) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
        """The index of the first step that takes a forbidden action, and its index in the mask."""
        if setting.mask is None or _checks.is_traced((self, setting)):
            return None
        mask, stages = np.asarray(setting.mask), vars(self).get("stage", np.arange(self.states.shape[-1]))
        if type(self) is Log and mask.ndim == 3:  # a step may have been taken at any stage
            mask = mask.any(0)
        index = np.broadcast_arrays(stages, self.states, self.actions)[-mask.ndim :]
        if not len(wrong := np.argwhere(~mask[tuple(index)])):
            return None
        return (step := tuple(wrong[0])), tuple(x[step] for x in index)

    def checked(self, sizes: Sizes, axes: tuple[str, ...] = ("step",)) -> Trajectory:
        """The steps as JAX arrays with these axes, if they could come from an MDP of these sizes."""

        def indices(name: str, count: int) -> Array:
            value = getattr(self, name)
            if not _checks.is_traced(value):
                value, rule = _checks.real_array(name, value), f"a whole number from 0 to {count - 1}"
                _checks.require(name, value, lambda x: np.isin(x, np.arange(count)), rule, axes)
            return jnp.asarray(value, jnp.int32)

        rewards = jnp.array(_checks.bounded("rewards", self.rewards, axes=axes), jnp.float32)
        counts = {"states": sizes.states, "actions": sizes.actions, "next_states": sizes.states, "stage": sizes.horizon}
        numbered = {name: indices(name, count) for name, count in counts.items() if name in vars(self)}
        steps = self.replace(rewards=rewards, **numbered)
        shapes = {name: value.shape for name, value in vars(steps).items()}
        if len(set(shapes.values())) > 1 or rewards.ndim != len(axes):
            raise ValueError(f"A trajectory's arrays need one entry for each step, but their shapes are {shapes}.")
        count = rewards.shape[axes.index("step")]
        if sizes.stage_dependent and "stage" not in numbered and count > sizes.horizon:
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
            raise ValueError(
                f"Stage-dependent counts need a log of shape (episodes, {sizes.horizon}), not a flat one; or a "
                "DataFrame with a column 'stage'."
            )
        return super().checked(sizes, axes)


@dataclass(frozen=True, eq=False)
class StagedLog(Log):
    """Steps in no order, each at its `stage`."""

    stage: Array

    @property
    def stages(self) -> Array:
        return self.stage

    def checked(self, sizes: Sizes, axes: tuple[str, ...] = ("step",)) -> Trajectory:
        return Trajectory.checked(self, sizes, axes)
