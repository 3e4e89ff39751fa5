"""Drawing Dirichlet rows as short lists, at a cost that does not grow with the number of states.

With concentration c for each of S states, a posterior row has a gamma weight on each state that was seen, and the rest
spread by stick-breaking with mass S c over uniformly drawn states. The sticks shrink geometrically, so a few hold
nearly all of it. docs/random.md derives the error of leaving out the others.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._compiler import compiled_once, named
from jaxpsrl.models import Lists
from jaxpsrl.models.lists import from_lists
from jaxpsrl.random import _draws

COLUMNS = 24
LEAST_STATES = 64
MOST_ERROR, MOST_EPISODE_ERROR = 1e-5, 1e-3


def most_error(horizon: int) -> float:
    """The error that a row may have. An episode adds it up over its steps."""
    return min(MOST_ERROR, MOST_EPISODE_ERROR / horizon)


def error(concentration: Array, counts: Array) -> Array:
    """The probability that a list puts on a wrong state: its mean over draws, in the worst row."""
    mass = concentration * counts.shape[-1]
    sticks = COLUMNS - jnp.minimum(counts, 1).sum(-1, dtype=jnp.int32)
    share = mass / (mass + counts.sum(-1, dtype=jnp.int32))
    return jnp.where(sticks > 0, share * jnp.exp(-sticks * jnp.log1p(1 / mass)), 1).max()


def needed(mass: float, listed: int, horizon: int) -> int:
    """The sticks that keep `error` within bounds in every row, beside so many columns that may hold counts."""
    shrink = math.log1p(1 / mass)
    # A row with d states seen has d visits or more, and its other columns are sticks too.
    wanted = (math.log(mass / (mass + d) / most_error(horizon)) / shrink - (listed - d) for d in (0, listed))
    return max(1, math.ceil(max(wanted)))


@compiled_once
def sample_lists(key: Array, successors: Array, counts: Array, *, mass: float, horizon: int) -> Lists:
    """Rows as lists, from counts that are lists too."""
    *pairs, listed = counts.shape
    extra = [(0, needed(mass, listed, horizon)), (0, 0)]
    seen, seen_counts = (jnp.pad(x.reshape(-1, listed).T, extra) for x in (successors, counts))
    weights, _, after = _with_sticks(key, seen, seen_counts, mass, pairs[-2], pairs)
    return Lists(weights, after)


def sample(key: Array, concentration: Array, counts: Array, horizon: int) -> tuple[Array, Array]:
    """Rows, which are lists if those are close enough, and the logarithms of the exact rows that they stand for."""
    for_lists, for_whole = _draws.split(key)

    def whole(alpha: Array) -> tuple[Array, Array]:
        return _draws.dirichlet(for_whole, alpha, counts.shape)

    def listed() -> Array:
        weights, _, successors = _lists(for_lists, concentration, counts)
        return from_lists(weights, successors)

    def exact_logarithms() -> Array:
        """The last stick stands for all the others, which together are spread as the prior is."""
        _, log_weights, successors = _lists(for_lists, concentration, counts)
        index = (*jnp.indices(successors.shape, sparse=True)[:-1], successors[..., :-1])
        log_sticks, log_rest = log_weights[..., :-1], log_weights[..., -1:] + whole(concentration)[1]
        top = log_rest.at[index].max(log_sticks)
        return top + jnp.log(jnp.exp(log_rest - top).at[index].add(jnp.exp(log_sticks - top[index])))

    close_enough = error(concentration, counts.reshape(-1, counts.shape[-1])) <= most_error(horizon)
    return (
        lax.cond(close_enough, listed, lambda: whole(concentration + counts)[0]),
        lax.cond(close_enough, exact_logarithms, lambda: whole(concentration + counts)[1]),
    )


def _lists(key: Array, concentration: Array, counts: Array) -> tuple[Array, ...]:
    """Probabilities, their logarithms and their next states, which may repeat. Each is (*pairs, COLUMNS)."""
    *pairs, states = counts.shape
    rows = counts.reshape(-1, states)
    seen = _seen_states(rows)
    seen_counts = jnp.where(seen < states, rows[jnp.arange(len(rows)), jnp.minimum(seen, states - 1)], 0)
    return _with_sticks(key, seen, seen_counts, concentration * states, states, pairs)


def _with_sticks(
    key: Array, seen: Array, counts: Array, mass: Array | float, states: int, pairs: list[int]
) -> tuple[Array, ...]:
    """From (columns, rows) to (*pairs, columns). A column without a count becomes a stick, as the last must."""
    for_weights, for_states = _draws.split(key)
    weights, log_weights = _draws.sticks(for_weights, counts.astype(jnp.float32), mass)
    anywhere = lax.rem(_draws.bits(for_states, seen.shape), np.uint32(states)).astype(jnp.int32)
    successors = jnp.where(counts > 0, seen, anywhere)
    return tuple(x.T.reshape(*pairs, -1) for x in (weights, log_weights, successors))


@named("seen_states")
def _seen_states(counts: Array) -> Array:
    """(COLUMNS, rows): the states with a count in increasing order, and then S."""
    states = counts.shape[1]
    return jnp.sort(jnp.where(counts > 0, jnp.arange(states, dtype=jnp.int32), states))[:, :COLUMNS].T
