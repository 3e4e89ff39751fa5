"""The planners' own forms: ties, following a policy, and the best row of a confidence set."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._compiler.graph import Op
from jaxpsrl._compiler.rules.indexing import position_of, rows, take, write
from jaxpsrl._compiler.rules.products import (
    columns_of,
    expect,
    has_matrix,
    is_streamed,
    matrix_of,
    padded,
    streamed,
    table_of,
    weighted_sum,
)
from jaxpsrl._compiler.rules.reductions import combine
from jaxpsrl._compiler.scopes import settle
from jaxpsrl._compiler.values import Lists, Value, iota
from jaxpsrl._compiler.walk import call, rule, runs_of

ROW_STATES = 64  # from here on, the sum along one row of a table vectorises
FEW_COLUMNS = 12  # beyond this, LLVM stops vectorising the dual
BLOCK = 4  # next states filled in one pass


@rule("first_in_order")
def _first_in_order(op: Op, tied: Value, priority: Value) -> Value:
    return call(_greatest_priority, tied, priority)


def _greatest_priority(tied: Array, priority: Array) -> Array:
    """The action rides in the low bits, so one maximum both picks it and names it."""
    mask = 2 ** (len(tied) - 1).bit_length() - 1
    actions = lax.broadcasted_iota(jnp.int32, tied.shape, 0)
    best = jnp.where(tied, (priority >> 1).astype(jnp.int32) & ~mask | actions, -1).max(0)
    return (best & mask) | (best >> 31)


@rule("follow")
def _follow(op: Op, rewards: Value, actions: Value, values: Value, *transitions: Value) -> Value:
    """Runs side by side need every action's row of the table. A single run reads only the rows that it plays."""
    table = transitions[0] if len(transitions) == 1 else table_of(*transitions)
    is_one_run = runs_of([rewards, table, actions, values]) == 1
    pairs = position_of(rewards.shape, [actions, iota(op.shape, 0)])
    if is_one_run and is_streamed(table.form):
        played = position_of(table.shape[:2], [iota(op.shape, 0), actions]).stored()[:, 0]
        lists = Lists(*(Value.of(settle(rows(_by_pair(x), played))[..., None]) for x in table.form))
        return call(lax.add, take(rewards, pairs), streamed(weighted_sum, lists, values))
    if not is_one_run or op.shape[0] < ROW_STATES or not has_matrix(table):
        return call(_chosen, rewards, expect(table, values), actions)
    future = settle((rows(matrix_of(table), pairs.stored()[:, 0]) * padded(values.stored()[:, 0])).sum(1))
    return call(lax.add, take(rewards, pairs), Value.of(future[:, None]))


def _by_pair(x: Value) -> Array:
    return x.laid_out("by pair", lambda: settle(x.stored().reshape(-1, x.shape[-1])))


def _chosen(rewards: Array, future: Array, actions: Array) -> Array:
    """By arithmetic, because a comparison can compile to a branch for each entry."""
    one_hot = 1 - jnp.minimum(abs(actions - lax.broadcasted_iota(jnp.int32, rewards.shape, 0)), 1)
    return (one_hot.astype(jnp.float32) * (future.T + rewards)).sum(0)


@rule("best_share")
def _best_share(op: Op, limits: Value, mass: Value, values: Value) -> Value | None:
    """No sort. A short row's best share comes from the dual, and a long one is filled in an order found by counting."""
    if len(limits.shape) != 3:
        return None
    if isinstance(lists := limits.form, Lists):
        if lists.successors.runs == 1 < values.runs and lists.weights.shape[2] <= FEW_COLUMNS:
            return _least_listed_bound(limits, lists, mass, values)
        bound = _least_bound if lists.weights.shape[2] <= FEW_COLUMNS else _least_bound_in_turn
        return call(bound, lists.weights, mass, take(values, lists.successors))
    return (_least_shared_bound if limits.shape[2] <= FEW_COLUMNS else _fill_in_order)(limits, mass, values)


def _least_bound(limits: Array, mass: Array, columns: Array) -> Array:
    """By duality the share is the least of mass t + Σ limits max(V - t, 0) over t, reached at one of the values."""
    values = jnp.unstack(columns, axis=2)
    return _least_of(jnp.unstack(limits, axis=2), mass, values, lambda j, k: jnp.maximum(values[j] - values[k], 0))


def _least_listed_bound(limits: Value, lists: Lists, mass: Value, values: Value) -> Value:
    """The same where all runs have the same lists, so that the pass itself can read rows of their values."""
    weights, successors = columns_of(limits, lists)
    by_action = mass.laid_out("by action", lambda: settle(mass.transposed([1, 0]).stored().reshape(-1, mass.runs)))
    v = [rows(values.stored(), after[:, 0]) for after in successors]
    least = _least_of(jnp.unstack(weights), by_action, v, lambda j, k: jnp.maximum(v[j] - v[k], 0))
    return Value.of(settle(settle(least).reshape(*mass.shape[::-1], -1))).transposed([1, 0])


def _least_shared_bound(limits: Value, mass: Value, values: Value) -> Value:
    """The same where all rows have the same next states, and so share the differences between their values."""
    v = values.stored()
    above = [jnp.unstack(row) for row in jnp.unstack(settle(jnp.maximum(v[:, None] - v, 0)))]
    by_state = jnp.unstack(limits.stored(), axis=2)
    return Value.of(settle(_least_of(by_state, mass.stored(), jnp.unstack(v), lambda j, k: above[j][k])))


def _least_of(
    limits: Sequence[Array], mass: Array, values: Sequence[Array], above: Callable[[int, int], Array]
) -> Array:
    def bound(k: int) -> Array:
        return combine(jnp.add, [mass * values[k], *(x * above(j, k) for j, x in enumerate(limits) if j != k)])

    return combine(jnp.minimum, [bound(k) for k in range(len(values))])


def _least_bound_in_turn(limits: Array, mass: Array, columns: Array) -> Array:
    def least(best: Array, t: Array) -> tuple[Array, None]:
        return jnp.minimum(best, mass * t + (limits * jnp.maximum(columns - t[..., None], 0)).sum(-1)), None

    return lax.scan(least, jnp.zeros_like(mass), jnp.moveaxis(columns, 2, 0))[0]


def _fill_in_order(limits: Value, mass: Value, values: Value) -> Value:
    """Fill the limits from the best state down. The mass that is left after a state loses the gap to the next one."""
    states, runs = values.shape[0], runs_of([limits, mass, values])
    table = limits.laid_out("by state", lambda: _by_last_axis(limits))
    places = iota((states,), 0)
    order = write(places, call(_ranks, values), places, None, "scatter").stored(runs)
    order = settle(jnp.concatenate([order, jnp.broadcast_to(order[-1], (1 + -states % BLOCK, runs))]))
    gaps = settle(jnp.diff(take(values, Value.of(order)).stored(runs), axis=0))
    pairs, flat = jnp.arange(table.shape[1], dtype=jnp.int32)[:, None], settle(table.ravel())

    def limits_of(state: Array) -> Array:
        if runs == 1:
            return rows(table, state[0])
        return rows(flat, (state * len(pairs) + pairs) * limits.runs + np.arange(limits.runs, dtype=np.int32))

    def fill(carry: tuple[Array, Array], block: tuple[Array, ...]) -> tuple[tuple[Array, Array], None]:
        total, left = carry
        for state, gap in zip(*block, strict=True):
            left -= limits_of(state)
            total += jnp.where(left < 0, 0, left) * gap
        return (total, left), None

    left, blocks = mass.stored(runs).reshape(-1, runs), tuple(x.reshape(-1, BLOCK, runs) for x in (order[:-1], gaps))
    total = lax.scan(fill, (jnp.zeros_like(left), left), blocks)[0][0]
    return Value.of(settle(total.reshape(*mass.shape, runs)))


def _by_last_axis(x: Value) -> Array:
    return settle(settle(x.stored().reshape(-1, x.shape[-1], x.runs)).swapaxes(0, 1))


def _ranks(values: Array) -> Array:
    """From the greatest to the least. None is above 0, and floats from 0 up are in the order of their bits."""
    depth, position = lax.bitcast_convert_type(abs(values), jnp.int32), lax.iota(jnp.int32, len(values))
    earlier = (position[None] - position[:, None]) >> 31
    return -((depth[None] - depth[:, None] + earlier) >> 31).sum(1, dtype=jnp.int32)
