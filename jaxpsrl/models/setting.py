"""What is known of an MDP even when its transitions and rewards are not."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._axes import Axis, Labels, entry, nearest, place
from jaxpsrl._record import STATIC, Record
from jaxpsrl.models.sizes import Sizes, at_stage_if_any


@dataclass(frozen=True, eq=False)
class Setting(Record):
    """An episode is worth Σ discount^h r_h + discount^H terminal_rewards[s_H], over the actions that `mask` allows.

    What is None costs nothing: every action is allowed, no state pays at the end, or entries go by their numbers.

    Attributes:
        mask: (S, A), or (H, S, A) if it changes with the stage.
    """

    mask: Array | None = None
    terminal_rewards: Array | None = None
    discount: float = field(default=1.0, metadata=STATIC)
    state_names: Labels | None = field(default=None, metadata=STATIC)
    action_names: Labels | None = field(default=None, metadata=STATIC)

    @property
    def is_plain(self) -> bool:
        return self.discount == 1 and all(x is None for name, x in vars(self).items() if name != "discount")

    def changed(self, sizes: Sizes, **known: Any) -> Setting:
        """With a user's `allowed`, `discount` or `terminal_rewards`, checked."""
        setting = self.replace(discount=_checked_discount(known.get("discount", self.discount)))
        if "allowed" in known:
            mask = None if known["allowed"] is None else jnp.asarray(checked_mask(known["allowed"], sizes, self))
            setting = setting.replace(mask=mask)
        if "terminal_rewards" in known:
            setting = setting.replace(
                terminal_rewards=_checked_terminal_rewards(known["terminal_rewards"], sizes, self)
            )
        return setting

    def require_names_of(self, problem: Setting) -> None:
        """Refuse a prior's names if they mean other entries in the problem."""
        for word in "state", "action":
            own, other = (getattr(setting, f"{word}_names") for setting in (self, problem))
            if own and other and own != other:
                number = next(i for i, name in enumerate(own) if name != other[i])
                raise ValueError(
                    f"The prior calls {word} {number} {own[number]!r}, but the problem calls it {other[number]!r}. "
                    "Build the prior with like=mdp."
                )

    def differs_in_batch(self) -> bool:
        """Of a batch's setting: whether some members' are not the first's."""
        return not _checks.is_traced(self) and any((x != x[0]).any() for x in jax.tree.leaves(self))

    def axes(self, by_stage: bool) -> tuple[str, ...]:
        """Those of a table of pairs, for messages."""
        return ("stage",) * by_stage + (Axis("state", self.state_names), Axis("action", self.action_names))

    def move_axes(self, by_stage: bool) -> tuple[str, ...]:
        return (*self.axes(by_stage), Axis("next state", self.state_names))

    def mask_at(self, stage: Array) -> Array | None:
        return None if self.mask is None else at_stage_if_any(self.mask, stage, 2)

    def restricted(self, table: Array, otherwise: Array | float = -jnp.inf, stage: Array | None = None) -> Array:
        """A table of pairs, or one stage's, with another value for the forbidden ones."""
        mask = self.mask if stage is None else self.mask_at(stage)
        return table if mask is None else jnp.where(mask, table, otherwise)

    def discounted(self, values: Array) -> Array:
        """float32 holds 1 - discount to many more digits than a discount near 1."""
        return values if self.discount == 1 else values - (1 - self.discount) * values

    def weights(self, horizon: int) -> np.ndarray:
        """discount^h, for h from 0 to H."""
        return self.discount ** np.arange(horizon + 1.0)

    def durations(self, horizon: int) -> np.ndarray:
        """What a reward of 1 at every step is worth from stage h on, for h from 0 to H. Undiscounted, it is H - h."""
        return np.append(0, self.weights(horizon)[:-1].cumsum())[::-1]

    def worth(self, rewards: Array, stages: Array, next_states: Array, horizon: int) -> Array:
        """What steps add to the value of their episode."""
        if self.terminal_rewards is not None:
            rewards += jnp.where(stages == horizon - 1, self.discount * self.terminal_rewards[next_states], 0)
        return self.weighted(rewards, stages, horizon)

    def weighted(self, terms: Array, stages: Array, horizon: int) -> Array:
        return terms if self.discount == 1 else terms * jnp.float32(self.weights(horizon))[stages]

    def forbids(self, whose: str, index: tuple[int, ...]) -> ValueError:
        """The error for an entry of the mask that is false. `whose` reads like "The policy takes"."""
        *where, action = self.axes(len(index) > 2)
        return ValueError(f"{whose} {entry(action, index[-1])}{place(index[:-1], where)}, where it is not allowed.")


class Described:
    """Gives a record with `sizes` and a `setting` their parts as attributes."""

    sizes: Sizes
    setting = Setting()

    @property
    def states(self) -> int:
        return self.sizes.states

    @property
    def actions(self) -> int:
        return self.sizes.actions

    @property
    def horizon(self) -> int:
        return self.sizes.horizon

    @property
    def allowed(self) -> Array:
        """(S, A) booleans, or (H, S, A) if they change with the stage."""
        return jnp.ones((self.states, self.actions), bool) if self.setting.mask is None else self.setting.mask

    @property
    def discount(self) -> float:
        return self.setting.discount

    @property
    def terminal_rewards(self) -> Array:
        paid = self.setting.terminal_rewards
        return jnp.zeros(self.states, jnp.float32) if paid is None else paid

    @property
    def state_names(self) -> Labels:
        return self.setting.state_names or tuple(range(self.states))

    @property
    def action_names(self) -> Labels:
        return self.setting.action_names or tuple(range(self.actions))


def checked_names(argument: str, names: Iterable[Hashable] | None, count: int | None = None) -> Labels | None:
    """Distinct names as plain Python values, or None if they are the entries' own numbers."""
    if names is None:
        return None
    if isinstance(names, str | set | frozenset) or not isinstance(names, Iterable):
        raise ValueError(f"{argument} must be a list of names, not {names!r:.60}.")
    labels = tuple(name.item() if isinstance(name, np.generic) else name for name in names)
    if count is not None and len(labels) != count:
        raise ValueError(f"{argument} has {len(labels)} names, but must have {count}.")
    last = {name: number for number, name in enumerate(labels)}
    if len(last) < len(labels):
        raise ValueError(f"{argument} has {next(x for i, x in enumerate(labels) if last[x] != i)!r} more than once.")
    return None if all(type(name) is int and name == number for number, name in enumerate(labels)) else labels


def checked_mask(allowed: Any, sizes: Sizes, setting: Setting) -> Any:
    """As booleans, if every state has an action."""
    array = _checks.real_array("allowed", allowed)
    shapes = (sizes.states, sizes.actions), (sizes.horizon, sizes.states, sizes.actions)
    if array.shape not in shapes:
        raise ValueError(f"allowed has shape {array.shape}, but must have shape {shapes[0]}, or {shapes[1]} by stage.")
    axes = setting.axes(array.ndim == 3)
    _checks.require("allowed", array, lambda x: (x == 0) | (x == 1), "True or False", axes)
    if not _checks.is_traced(array) and len(stuck := np.argwhere(~array.any(-1))):
        raise ValueError(
            f"No action is allowed{place(stuck[0], axes[:-1])}. Every state needs one: where an episode has ended, "
            "let one stay in the state and pay 0."
        )
    return array > 0


def _checked_discount(discount: Any) -> float:
    if _checks.is_traced(discount):
        raise ValueError("discount shapes the compiled program, so it must be a Python number, and cannot be traced.")
    if (array := _checks.bounded("discount", discount, 0, 1)).ndim:
        raise ValueError(f"discount must be one number, but has shape {array.shape}.")
    return float(array)


def _checked_terminal_rewards(rewards: Any, sizes: Sizes, setting: Setting) -> Array | None:
    if rewards is None:
        return None
    array = _by_state("terminal_rewards", rewards, sizes.states, setting)
    if array.shape != (sizes.states,):
        raise ValueError(f"terminal_rewards has shape {array.shape}, but must have {sizes.states}, one for each state.")
    array = _checks.bounded("terminal_rewards", array, axes=setting.axes(False)[:1])
    return jnp.array(array, jnp.float32) if _checks.is_traced(array) or array.any() else None


def initial_distribution(initial: Any, states: int, setting: Setting = Described.setting) -> Array:
    """From a first state, its name, or a distribution over states as an array or a dict. None is state 0."""
    is_one = not _checks.is_traced(initial) and (isinstance(initial, str) or getattr(initial, "ndim", 0) == 0)
    if is_one and isinstance(initial, Hashable) and initial is not None and setting.state_names is not None:
        initial = {initial: 1}
    array = _by_state("initial", 0 if initial is None else initial, states, setting)
    if array.ndim == 0:
        state = array if _checks.is_traced(array) else _checks.integer("initial", initial or 0, 0, states - 1)
        return jnp.asarray(state == np.arange(states), jnp.float32)
    if array.shape != (states,):
        raise ValueError(f"initial has shape {array.shape}, but must be a state or {states} probabilities.")
    return jnp.array(_checks.distributions("initial", array, setting.axes(False)[:1]), jnp.float32)


def _by_state(argument: str, values: Any, states: int, setting: Setting) -> Any:
    """An array, from one or from a dict or Series by name. A state that those leave out gets 0."""
    if not (isinstance(values, Mapping) or (hasattr(values, "items") and setting.state_names is not None)):
        return _checks.real_array(argument, values)
    names = setting.state_names or range(states)
    numbers, array = {name: number for number, name in enumerate(names)}, np.zeros(states)
    for name, value in values.items():
        if name not in numbers:
            raise ValueError(f"{argument} names {name!r}, which is no state. The nearest is {nearest(name, names)!r}.")
        array[numbers[name]] = _checks.real_array(argument, value)
    return array
