"""A prior over a finite family of MDPs."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jax.scipy.stats import norm

from jaxpsrl import _checks
from jaxpsrl._record import STATIC, Record
from jaxpsrl.models import MDP, Described, Lists, Log, Setting, Sizes, Trajectory, as_batch
from jaxpsrl.models.batches import as_given
from jaxpsrl.models.logs import steps_for
from jaxpsrl.priors.base import RULED_OUT, Prior, across_runs
from jaxpsrl.random._categorical import edges, outcome
from jaxpsrl.random._draws import bits
from jaxpsrl.random._scores import drawn, log_weights_score

MATCH_TOLERANCE = 1e-6
MOST_AT_ONCE = 2**22  # members times steps; a longer log meets one member at a time


@dataclass(frozen=True, eq=False)
class Mixture(Prior):
    """`members` is a batch of MDPs, and `log_weights` their log probabilities."""

    members: MDP
    log_weights: Array
    contradiction: Array
    sizes: Sizes = field(metadata=STATIC)
    setting: Setting = Described.setting

    @property
    def weights(self) -> Array:
        return jax.nn.softmax(self.log_weights)

    @property
    def bernoulli(self) -> bool:
        return self.members.bernoulli

    @property
    def reward_width(self) -> Array:
        return jnp.ptp(self.members.reward_range)

    def contradicted(self) -> Array:
        return self.contradiction

    def given(self, setting: Setting, successors: Array | None) -> Mixture:
        return self.replace(setting=setting)

    def rules_out(self, steps: Trajectory) -> Array:
        def add(possible: Array, member: tuple[MDP, Array]) -> tuple[Array, None]:
            mdp, log_weight = member
            chances, _ = _ways(mdp, steps.pair_index(self.sizes), steps.next_states)
            return possible | ((chances > 0).any(-1) & (log_weight > -jnp.inf)), None

        return ~jax.lax.scan(add, jnp.zeros(len(steps.states), bool), (self.members, self.log_weights))[0]

    def update(self, trajectory: Trajectory | pd.DataFrame) -> Mixture:
        """The posterior after a trajectory, or a DataFrame of steps by name: see docs/logs.md."""
        steps = steps_for(self, trajectory).checked(self.sizes)
        steps.require_allowed(self.setting)
        evidence_of = functools.partial(_evidence, steps=steps, reward_width=self.reward_width)
        if len(steps.rewards) * len(self.log_weights) <= MOST_AT_ONCE:
            log_likelihood, exact = jax.vmap(evidence_of)(self.members)
        else:
            log_likelihood, exact = jax.lax.map(evidence_of, self.members)
        # A point mass that matches beats any density, so only the members that matched most often survive.
        exact = jnp.where(jnp.isneginf(self.log_weights) | jnp.isneginf(log_likelihood), -1, exact)
        impossible = exact.max() < 0
        if not _checks.is_traced(impossible) and impossible:
            raise ValueError(RULED_OUT)
        evidence = jnp.where(impossible, 0, jnp.where(exact == exact.max(), log_likelihood, -jnp.inf))
        log_weights = _reweigh(self.log_weights, evidence)
        return self.replace(log_weights=log_weights, contradiction=self.contradiction | impossible)

    def starting_in(self, state: Array) -> Mixture:
        evidence = jnp.log(self.members.initial[:, state])
        # A start that no member allows is reported by the next update.
        possible = jnp.isfinite(self.log_weights + evidence).any()
        return self.replace(log_weights=_reweigh(self.log_weights, jnp.where(possible, evidence, 0)))

    def sample(self, key: Array) -> MDP:
        member = drawn(outcome(edges(self.weights), (), bits(key)), log_weights_score, self.log_weights)
        return Record.replace(jax.tree.map(lambda x: jnp.asarray(x)[member], self.members), setting=self.setting)

    @across_runs(lambda prior: prior.contradiction.ndim)
    def mean(self) -> MDP:
        """Its reward range and noise are the widest of any member."""
        members, weights = self.members, self.weights

        def weighted(x: Array) -> Array:
            return weights.reshape(-1, *[1] * (x.ndim - 1)) * x

        def joined(x: Array) -> Array:
            return jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1)

        rest = Record.replace(members, transitions=None, move_rewards=None, setting=None)
        low, high = members.reward_range.T
        stays_sparse = members.successors is not None and len(weights) * members.successors.shape[-1] < self.states
        return Record.replace(
            jax.tree.map(lambda x: weighted(x).sum(0), rest),
            transitions=Lists(joined(weighted(members.probabilities)), joined(members.successors))  # type: ignore[arg-type]
            if stays_sparse
            else weighted(members.transitions).sum(0),
            reward_range=jnp.stack([low.min(), high.max()]),
            reward_std=members.reward_std.max(0),
            setting=self.setting,
        )

    def log_density(self, mdp: MDP) -> Array:
        """The log of the total weight of the members that equal this MDP."""

        def equal(member: MDP) -> Array:
            names = "transitions", "rewards", "reward_std", "initial"
            return jnp.stack([jnp.array_equal(getattr(member, name), getattr(mdp, name)) for name in names]).all()

        return jax.nn.logsumexp(self.log_weights, where=jax.vmap(equal)(self.members))


def mixture(mdps: Iterable[MDP] | MDP, weights: Any = None) -> Mixture:
    """The truth is one of these MDPs, a list or a batch, with these probabilities. They are equal by default."""
    members = as_given(as_batch(mdps)).with_moves_by_stage()
    (count,) = members.batch_shape
    weights = _checks.real_array("weights", np.full(count, 1 / count) if weights is None else weights)
    if weights.shape != (count,):
        raise ValueError(f"weights has shape {weights.shape}, but there are {count} MDPs.")
    weights = _checks.distributions("weights", weights, ("MDP",))
    if members.setting.differs_in_batch():
        raise ValueError(
            "An agent knows the allowed actions and terminal rewards, so a mixture's MDPs must share them."
        )
    setting = jax.tree.map(lambda x: x[0], members.setting)
    return Mixture(members, jnp.log(jnp.array(weights, jnp.float32)), jnp.bool(False), members.sizes, setting)


def _reweigh(log_weights: Array, evidence: Array) -> Array:
    return jax.nn.log_softmax(log_weights + evidence)


def matches(paid: Any, mean: Any, reward_width: Any) -> Any:
    """Whether a noise-free reward is this one. The family's width caps the tolerance, so an offset cannot widen it."""
    gap = abs(paid - mean) / MATCH_TOLERANCE
    return (gap <= abs(mean)) & (gap <= reward_width)


def _evidence(mdp: MDP, steps: Trajectory, reward_width: Array) -> tuple[Array, Array]:
    """The log likelihood of the steps, and how many of their rewards the MDP pays without noise."""
    pairs = steps.pair_index(mdp.sizes)
    (chances, means), paid, std = (
        _ways(mdp, pairs, steps.next_states),
        steps.rewards[:, None],
        mdp.reward_std[pairs][:, None],
    )
    noisy = std > 0
    if mdp.bernoulli:
        of_rewards = jnp.log(jnp.where(paid == 1, means, 1 - means))
    else:
        match = jnp.log(matches(paid, means, reward_width).astype(jnp.float32))
        of_rewards = jnp.where(noisy, norm.logpdf(paid, means, jnp.where(noisy, std, 1)), match)
    is_episode = (steps.states[1:] == steps.next_states[:-1]).all() & (len(paid) <= mdp.horizon)
    is_episode &= not isinstance(steps, Log)
    of_start = jnp.where(is_episode & (steps.stages == 0), jnp.log(mdp.initial[steps.states]), 0).sum()
    ways = jnp.log(chances) + of_rewards
    return of_start + (ways if ways.shape[1] == 1 else jax.nn.logsumexp(ways, 1)).sum(), (~noisy).sum()


def _ways(mdp: MDP, pairs: tuple[Array, ...], next_states: Array) -> tuple[Array, Array]:
    """The probability and the mean reward of each way to make these moves, both (steps, ways)."""
    paid = mdp.rewards[pairs][:, None] if mdp.move_rewards is None else mdp.move_rewards[pairs]
    if mdp.successors is not None:
        return mdp.probabilities[pairs] * (mdp.successors[pairs] == next_states[:, None]), paid
    paid = paid if mdp.move_rewards is None else mdp.move_rewards[(*pairs, next_states)][:, None]
    return mdp.transitions[(*pairs, next_states)][:, None], paid
