"""Finite-horizon MDPs."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._compiler import continuous
from jaxpsrl._record import STATIC, Record
from jaxpsrl.models.lists import Lists, Table, are_short, possible_states
from jaxpsrl.models.setting import Described, Setting
from jaxpsrl.models.sizes import Sizes


class _WholeTable:
    """A field that may hold `Lists`, and reads as an array."""

    def __get__(self, mdp: MDP | None, owner: type) -> Array:
        if mdp is None:
            raise AttributeError("transitions")  # so the field has no default
        return mdp.table.whole() if isinstance(mdp.table, Lists) else mdp.table

    def __set__(self, mdp: MDP, table: Table) -> None:
        vars(mdp)["transitions"] = table


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Record, Described):
    """A finite-horizon MDP in float32. Build one with `make_mdp`, `from_successors` or `from_table`.

    Attributes:
        transitions: (S, A, S'), or (H, S, A, S') if they change with the stage. If the MDP is sparse, reading this
            builds the whole table; `probabilities` and `successors` are what it holds.
        rewards: the mean reward of each pair, (S, A) or (H, S, A).
        initial: the distribution of the first state, (S,).
        reward_std: the deviation of the Normal reward noise, shaped like `rewards`.
        reward_range: (2,), the least and greatest mean reward that an agent is told to expect.
        bernoulli: whether rewards are 0 or 1.
        move_rewards: the mean reward of each pair and column of `probabilities`, if it depends on the column.
        reward_residuals: what rounding to float32 took off `rewards`, if their offset makes that matter.
        log_transitions, reward_logits: in a draw from a prior, what its density needs and float32 would round away.
        tolerance: in a draw or a mean of a conjugate prior, the share of the rewards' range by which `solve` may miss.
        setting: its `allowed` actions, `discount`, `terminal_rewards`, `state_names` and `action_names`.
    """

    transitions: _WholeTable = _WholeTable()
    rewards: Array  # type: ignore[misc]
    initial: Array  # type: ignore[misc]
    reward_std: Array  # type: ignore[misc]
    reward_range: Array  # type: ignore[misc]
    sizes: Sizes = field(metadata=STATIC)  # type: ignore[misc]
    bernoulli: bool = field(default=False, metadata=STATIC)
    move_rewards: Array | None = None
    reward_residuals: Array | None = None
    log_transitions: Array | None = None
    reward_logits: Array | None = None
    tolerance: float | None = field(default=None, metadata=STATIC)
    setting: Setting = Described.setting

    def __repr__(self) -> str:
        batch = f"batch {self.batch_shape} of " if getattr(self.initial, "ndim", 0) > 1 else ""
        return f"<{batch}{'sparse ' if isinstance(self.table, Lists) else ''}MDP with {self.sizes}>"

    @property
    def table(self) -> Table:
        """The transitions as they are held. `table @ values` is P V in either form."""
        return vars(self)["transitions"]

    @property
    def successors(self) -> Array | None:
        """If it is sparse, the next states (S, A, K) that `probabilities` are of."""
        return self.table.successors if isinstance(self.table, Lists) and self.table.spread is None else None

    @property
    def probabilities(self) -> Array:
        """Those of `successors`, or else of all states."""
        return self.transitions if self.successors is None else self.table.probabilities  # type: ignore[union-attr]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes that `stack` or `jax.vmap` added."""
        return self.initial.shape[:-1]

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, and those that follow from them. Shapes are checked, and values are not.

        It also takes `allowed`, `discount` and `terminal_rewards`.
        """
        known = {name: changes.pop(name) for name in ("allowed", "discount", "terminal_rewards") if name in changes}
        if known:
            changes["setting"] = self.setting.changed(self.sizes, **known)
        arrays = changes.keys() & self._shapes().keys()
        changes |= {name: _as_floats(changes[name]) for name in arrays}
        stale = [other for name in changes for other in _FOLLOWERS.get(name, ())]
        new = super().replace(**dict.fromkeys(stale) | changes)
        if self.successors is not None and new.successors is None and "move_rewards" not in changes:
            vars(new)["move_rewards"] = None if new.move_rewards is None else self._rewards_by_state()
        if "reward_std" in changes and _checks.broadcasts(new.reward_std.shape, new.rewards.shape):
            vars(new)["reward_std"] = jnp.broadcast_to(new.reward_std, new.rewards.shape)
        new.check_shapes("MDP.replace", new.batch_shape)
        if new.move_rewards is not None and "rewards" not in changes and arrays & {"transitions", "move_rewards"}:
            vars(new).update(rewards=(new.probabilities * new.move_rewards).sum(-1), reward_residuals=None)
        return new

    def check_shapes(self, source: str, batch: tuple[int, ...] = ()) -> None:
        for name, shape in self._shapes().items():
            if (array := vars(self)[name]) is not None:
                if name == "transitions" and array.ndim == len(batch) + 3:  # rewards alone may change with the stage
                    shape = shape[-3:]
                cure = f"An MDP with {self.sizes} needs that shape; jp.make_mdp builds one from other sizes."
                _checks.shape(f"In the MDP from {source}, {name}", array, batch + shape, cure)

    def with_moves_by_stage(self) -> Self:
        """With an axis of stages on its transitions if its rewards have one."""
        batch = len(self.batch_shape)
        if self.table.ndim - batch == len(self.sizes.moves):
            return self
        table = jax.tree.map(lambda x: jnp.expand_dims(x, batch).repeat(self.horizon, batch), self.table)
        return super().replace(transitions=table)

    def short_lists(self) -> Array | None:
        """On the host: what `successors` would be, if it is held whole but is sparse enough for lists."""
        if isinstance(self.table, Lists) or not are_short(np.count_nonzero(self.table, -1).max(), self.states):
            return None
        return possible_states(self.table)

    @continuous
    def noise_level(self) -> Array:
        """The greatest deviation of a reward about its pair's mean, from Normal noise and from where the step leads."""
        if self.move_rewards is None:
            return self.setting.restricted(self.reward_std, 0).max()
        variance = (self.probabilities * (self.move_rewards - self.rewards[..., None]) ** 2).sum(-1)
        return self.setting.restricted(jnp.hypot(self.reward_std, jnp.sqrt(variance)), 0).max()

    def exact_rewards(self) -> np.ndarray:
        """On the host: the mean rewards in float64."""
        residuals = 0 if self.reward_residuals is None else self.reward_residuals
        return np.asarray(self.rewards, float) + np.asarray(residuals)

    def _rewards_by_state(self) -> Array:
        """`move_rewards` for a whole table: the mean of those with one next state, and the pair's if there is none."""
        assert self.successors is not None
        excess = self.probabilities * (self.move_rewards - self.rewards[..., None])  # type: ignore[operator]
        total, p = Lists(excess, jnp.broadcast_to(self.successors, excess.shape)).whole(), self.transitions
        return self.rewards[..., None] + total / jnp.where(p > 0, p, 1)

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        columns = self.states if self.successors is None else self.successors.shape[-1]
        by_column = dict.fromkeys(["move_rewards", "log_transitions"], (*self.sizes.pairs, columns))
        by_pair = dict.fromkeys(["rewards", "reward_std", "reward_residuals", "reward_logits"], self.sizes.pairs)
        return (
            {"transitions": self.sizes.moves} | by_column | by_pair | {"initial": (self.states,), "reward_range": (2,)}
        )


_FOLLOWERS = {"rewards": ("move_rewards", "reward_residuals", "reward_logits"), "transitions": ("log_transitions",)}


def _as_floats(value: Any) -> Any:
    return value if value is None or isinstance(value, Lists) else jnp.asarray(value, jnp.float32)
