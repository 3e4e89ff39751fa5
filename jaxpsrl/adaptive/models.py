"""Root sampling: each simulation of a search plays in one MDP from the posterior."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._record import Record
from jaxpsrl.adaptive.urns import DirichletUrns, Pair, SparseUrns
from jaxpsrl.priors import Conjugate, Mixture, Prior
from jaxpsrl.priors.base import checked_mean, checked_sample
from jaxpsrl.priors.dirichlet import Dirichlet
from jaxpsrl.priors.sparse import SparseDirichlet
from jaxpsrl.random import _draws
from jaxpsrl.random._categorical import edges, outcome

QUARTILE = 0.6745  # of a standard normal


@dataclass(frozen=True, eq=False)
class KnownRows(Record):
    """The transitions of an MDP that was drawn whole, with the method of an urn."""

    edges: Array

    def move(self, pair: Pair, bits: Array) -> tuple[KnownRows, Array]:
        return self, outcome(self.edges, pair[1 - self.edges.ndim :], bits[0])


@dataclass(frozen=True, eq=False)
class Model(Record):
    """One simulation's MDP. `payouts` are the mean rewards of its pairs, or of the columns of its rows.

    Those columns are the `successors`, or else all states.
    """

    rows: KnownRows | DirichletUrns | SparseUrns
    payouts: Array
    reward_std: Array
    start_edges: Array
    successors: Array | None = None

    def next_state(self, pair: Pair, column: Array) -> Array:
        return column if self.successors is None else self.successors[(*pair[1 - self.successors.ndim :], column)]

    def mean_reward(self, pair: Pair, column: Array) -> Array:
        return self.payouts[pair if self.payouts.ndim == self.reward_std.ndim else (*pair, column)]


class Sampler:
    """Draws the models of one search: lazily from a conjugate posterior, and whole from any other."""

    def __init__(self, posterior: Prior, initial: Array, reward_scale: Array, steps: int) -> None:
        self.posterior, self.start_edges, mean = posterior, edges(initial), checked_mean(posterior)
        self.centre, self.bernoulli = mean.rewards, mean.bernoulli
        self.urns: DirichletUrns | SparseUrns | None = None
        if type(posterior) is Conjugate and type(rows := posterior.transitions.whole()) in (Dirichlet, SparseDirichlet):
            deviation = posterior.rewards.deviation()
            if isinstance(rows, SparseDirichlet):
                self.urns = SparseUrns.of(rows, steps)
            elif isinstance(rows, Dirichlet):
                self.urns = DirichletUrns.of(rows, steps)
            self.spread = jnp.where(deviation > 0, jnp.hypot(deviation, mean.reward_std), 0)
        else:
            self.spread = jnp.where(mean.reward_std > 0, mean.reward_std, reward_scale)

    def draw(self, urns: DirichletUrns | SparseUrns | None, key: Array) -> Model:
        """`urns` are `self.urns`, or the last simulation's rows: their memory is used again."""
        if urns is None:
            mdp = checked_sample(self.posterior, key)
            payouts = mdp.rewards if mdp.move_rewards is None else mdp.move_rewards
            return Model(
                KnownRows(edges(mdp.probabilities)), payouts, mdp.reward_std, edges(mdp.initial), mdp.successors
            )
        assert isinstance(self.posterior, Conjugate)
        for_rows, for_rewards = _draws.split(key)
        means, std, *_ = self.posterior.rewards.sample(for_rewards)
        return Model(urns.renew(for_rows), means, jnp.full_like(means, std), self.start_edges)

    def observe(self, model: Model, pair: Pair, mean: Array, key: Array) -> Array:
        """What a reward tells the tree, as a word.

        That is the reward itself if there are finitely many; nothing if its mean is known; and otherwise its quartile.
        """
        std = model.reward_std[pair]
        reward = _draws.pay(mean, std, _draws.reward_noise(key, (), self.bernoulli), self.bernoulli)
        exact = lax.bitcast_convert_type(reward, jnp.uint32)
        if self.bernoulli:
            return exact
        spread = self.spread[pair]
        quartile = jnp.clip(jnp.floor((reward - self.centre[pair]) / (QUARTILE * spread)), -2, 1) + 2
        binned = jnp.where(spread > 0, quartile, 0).astype(jnp.uint32) + 1
        return jnp.where(std > 0, binned, exact) if isinstance(self.posterior, Mixture) else binned
