"""Keys, random bits, and draws from rows of probabilities."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._compiler import keys, scopes
from jaxpsrl._compiler.graph import Op
from jaxpsrl._compiler.named import in_any_run
from jaxpsrl._compiler.rules.arithmetic import stack
from jaxpsrl._compiler.rules.indexing import clamped, in_runs, position_of, rows, take
from jaxpsrl._compiler.scopes import settle
from jaxpsrl._compiler.values import Value, by_entry
from jaxpsrl._compiler.walk import Keys, call, rule


@rule("random_wrap", takes_keys=True)
def _wrap(op: Op, data: Value) -> Keys | None:
    if data.shape[:-1] != op.shape:
        return None
    return Keys([data.at(len(op.shape), i) for i in range(data.shape[-1])], op.outputs[0].dtype)


@rule("random_unwrap", takes_keys=True)
def _unwrap(op: Op, key: Keys) -> Value:
    return stack(key.words, len(op.shape) - 1)


@rule("random_split", takes_keys=True)
def _split(op: Op, key: Keys) -> Keys | None:
    if key.dtype != keys.KEY_TYPE:
        return None
    return Keys(list(call(keys.split, *key.words, shape=op.params["shape"])), key.dtype)


@rule("random_fold_in", takes_keys=True)
def _fold_in(op: Op, key: Keys, number: Value) -> Keys | None:
    return Keys(list(call(keys.fold_in, *key.words, number)), key.dtype) if key.dtype == keys.KEY_TYPE else None


@rule("random_bits", takes_keys=True)
def _bits(op: Op, key: Keys) -> Value | None:
    if key.dtype != keys.KEY_TYPE or op.params.get("num_streams", 1) != 1:
        return None
    bits = call(keys.bits, *key.words, width=op.params["bit_width"], shape=op.params["shape"])
    bits.expression.store_if(1)
    return bits


@rule("owner")
def _bisect(op: Op, edges: Value, word: Value, *row: Value) -> Value:
    """In a row of increasing edges, how many are at most the word."""
    count, below = edges.shape[-1], Value.constant(np.zeros((), np.int32)).reshaped(op.shape)
    row_start = position_of(edges.shape, [*map(clamped, row, (n - 1 for n in edges.shape[:-1]), strict=True), below])
    while count > 1:
        half = count // 2
        edge = take(edges, by_entry(lambda start, below, half=half: start + below + (half - 1), row_start, below))
        below = by_entry(
            lambda below, word, edge, half=half: below + (~_is_less(word, edge) & half), below, word, edge, work=8
        )
        count -= half
        if count > 1:
            below.expression.store()
    return below


@rule("count_in_row")
def _count_in_row(op: Op, edges: Value, *rest: Value) -> Value:
    """For tables that miss the cache. Each run's rows are stored whole, and one read of a row beats a bisection."""
    *pair, u = rest
    length = edges.shape[-1]
    table = edges.laid_out("whole rows", lambda: settle(settle(edges.stored().mT).reshape(-1, length)))
    position = position_of(edges.shape[:-1], [clamped(i, n - 1) for i, n in zip(pair, edges.shape, strict=False)])
    row = rows(table, in_runs(position, edges.runs).stored())
    return Value.of(settle((row <= u.stored()[:, None]).sum(1, dtype=jnp.int32)))


def _is_less(x: Array, y: Array) -> Array:
    """All ones if x < y, from the carry of y + ~x. A comparison would compile to a branch, and be mispredicted."""
    return lax.bitcast_convert_type((~x & y) + ((~x ^ y) >> 1), jnp.int32) >> 31


@rule("seen_states")
def _seen_states(op: Op, counts: Value) -> Value:
    return call(_find_in_turn, counts, columns=op.shape[0], stops_early=scopes.current().target != "device")


def _find_in_turn(counts: Array, columns: int, stops_early: bool) -> Array:
    rows, states = counts.shape

    def find(k: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        seen, start = carry
        # Unsigned, a state that is unseen or already found is far ahead. Comparisons would be several times slower.
        ahead = ((lax.iota(jnp.int32, states) - start[:, None]) | (counts - 1) >> 31).astype(jnp.uint32).min(1)
        found = jnp.minimum(start + jnp.minimum(ahead, states).astype(jnp.int32), states)
        return lax.dynamic_update_index_in_dim(seen, found, k, 0, allow_negative_indices=False), found + 1

    def any_left(carry: tuple[Array, tuple[Array, Array]]) -> Array:
        return in_any_run(carry[0] < most)

    first = jnp.full((columns, rows), states, jnp.int32), jnp.zeros(rows, jnp.int32)
    if not stops_early:
        return lax.fori_loop(0, columns, find, first)[0]
    most = jnp.minimum(jnp.minimum(counts, 1).sum(1, dtype=jnp.int32).max(), columns)
    return lax.while_loop(any_left, lambda carry: (carry[0] + 1, find(*carry)), (jnp.int32(0), first))[1][0]
