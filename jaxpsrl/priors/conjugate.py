"""A prior with independent beliefs about each pair's transitions and rewards."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxpsrl import _checks
from jaxpsrl._axes import place
from jaxpsrl._compiler import compiled
from jaxpsrl._record import STATIC
from jaxpsrl.models import MDP, Described, Setting, Sizes, Table, Trajectory
from jaxpsrl.models.logs import steps_for
from jaxpsrl.planning.backup import TOLERANCE
from jaxpsrl.priors.base import RULED_OUT, Prior, across_runs
from jaxpsrl.priors.parts import RewardModel, Rewards, TransitionModel
from jaxpsrl.random._draws import split


@dataclass(frozen=True, eq=False)
class Conjugate(Prior):
    """A transition model and a reward model. `jp.priors` builds them, and `replace` swaps either for your own.

    `rewards.posterior` and, for dense rows, `transitions.posterior` are the current parameters.
    """

    transitions: TransitionModel
    rewards: RewardModel
    initial: Array
    sizes: Sizes = field(metadata=STATIC)
    setting: Setting = Described.setting

    @property
    def bernoulli(self) -> bool:
        return self.rewards.bernoulli

    def contradicted(self) -> Array | bool:
        """A belief in rewards of 0 or 1 counts no others."""
        if not self.bernoulli:
            return self.transitions.contradicted()
        uncounted = self.rewards.visits < self.transitions.visits().astype(jnp.float32)
        return uncounted.any() | self.transitions.contradicted()

    def given(self, setting: Setting, successors: Array | None) -> Conjugate:
        return self.replace(setting=setting, transitions=self.transitions.with_room(successors))

    def rules_out(self, steps: Trajectory) -> Array | bool:
        return self.transitions.rules_out((*steps.pair_index(self.sizes), steps.next_states))

    def update(self, trajectory: Trajectory | pd.DataFrame) -> Conjugate:
        """The posterior after a trajectory, or a DataFrame of steps by name: see docs/logs.md."""
        trajectory = steps_for(self, trajectory)
        steps = trajectory.checked(self.sizes)
        if self.bernoulli:
            rewards = _checks.real_array("rewards", trajectory.rewards)
            _checks.require("rewards", rewards, lambda x: np.isin(x, (0, 1)), "0 or 1 under a Beta prior", ("step",))
        self._require_one_run("update")
        steps.require_allowed(self.setting)
        pairs = steps.pair_index(self.sizes)
        moves = (*pairs, steps.next_states)
        self._require_possible(moves)
        return self.replace(
            transitions=self.transitions.ready_for(steps, moves).update(moves),
            rewards=self.rewards.update(pairs, steps.rewards),
        )

    def sample(self, key: Array) -> MDP:
        self._require_one_run("sample")
        for_transitions, for_rewards = split(key)
        p, log_p = self.transitions.sample(for_transitions, self.horizon)
        return self._mdp("sample", p, self.rewards.sample(for_rewards), log_p)

    @compiled
    @across_runs(lambda prior: prior.initial.ndim - 1)
    def mean(self) -> MDP:
        """Its `reward_range` reaches three prior deviations to either side of the prior means."""
        return self._mdp("expected", self.transitions.expected(), self.rewards.expected())

    def log_density(self, mdp: MDP) -> Array:
        self._require_one_run("log_density")
        if mdp.sizes != self.sizes or mdp.batch_shape:
            raise ValueError(
                f"The prior has {self.sizes}, and transitions of shape {self.sizes.moves}; "
                f"the MDP has {mdp.sizes}, and transitions of shape {mdp.table.shape}."
            )
        of_rewards, of_transitions = (
            self._of_used(part.log_density(mdp), 0).sum() for part in (self.rewards, self.transitions)
        )
        return jnp.where(jnp.isneginf(of_rewards) | jnp.isneginf(of_transitions), -jnp.inf, of_transitions + of_rewards)

    def as_kept(self) -> Conjugate:
        rank = len(self.sizes.pairs)
        return self.replace(
            transitions=self.transitions.with_full_rank(rank + 1), rewards=self.rewards.with_full_rank(rank)
        )

    def _mdp(self, method: str, transitions: Table, rewards: Rewards, log_p: Array | None = None) -> MDP:
        cure = "Give it an entry for each."
        _checks.shape(f"The result of {type(self.transitions).__name__}.{method}", transitions, self.sizes.moves, cure)
        _checks.shape(f"The means from {type(self.rewards).__name__}.{method}", rewards.means, self.sizes.pairs, cure)
        return MDP(
            transitions=transitions,
            rewards=jnp.float32(rewards.means),
            initial=self.initial,
            reward_std=jnp.full(self.sizes.pairs, rewards.noise_std, jnp.float32),
            reward_range=_range(self._of_used(rewards.low, jnp.inf), self._of_used(rewards.high, -jnp.inf)),
            sizes=self.sizes,
            bernoulli=self.bernoulli,
            log_transitions=log_p,
            reward_logits=rewards.logits,
            tolerance=TOLERANCE,
            setting=self.setting,
        )

    def _of_used(self, table: Any, otherwise: float) -> Any:
        """Another value for each pair that no stage allows."""
        if (mask := self.setting.mask) is None:
            return table
        return jnp.where(mask.any(0) if mask.ndim > len(self.sizes.pairs) else mask, table, otherwise)

    def _require_possible(self, moves: tuple[Array, ...]) -> None:
        if not _checks.is_traced((self, moves)) and np.any(stray := self.transitions.rules_out(moves)):
            step, axes = int(np.argmax(stray)), self.setting.move_axes(self.sizes.stage_dependent)
            move = place([int(x[step]) for x in moves], axes)
            raise ValueError(f"{RULED_OUT} Step {step} is{move}, which is outside its known support.")

    def _require_one_run(self, method: str) -> None:
        cure = f"{method} takes one run's belief: use jax.vmap for many."
        _checks.shape(f"In {type(self).__name__}.{method}, initial", self.initial, (self.states,), cure)


@jax.jit
def _range(low: Array, high: Array) -> Array:
    return jnp.stack([jnp.min(low), jnp.max(high)], dtype=jnp.float32)
