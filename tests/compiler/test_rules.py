"""Any JAX code must mean what it means under `vmap`: each rule, what has none, and random programs made of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import in_runs
from jax import lax

from jaxpsrl._compiler import backend

TABLE = np.arange(20, dtype=np.float32).reshape(4, 5) / 4
"""Shared by all runs. Every number here is a small multiple of 1/4, so that sums are exact in any order."""


def batch(runs, seed=0, shape=(4, 5), specials=False):
    """Floats, and indices that are often negative or out of bounds."""
    rng = np.random.default_rng(seed)
    x = rng.integers(-8, 9, (runs, *shape)).astype(np.float32) / 4
    if specials:
        x = np.where(rng.random(x.shape) < 0.1, rng.choice([np.nan, -np.nan, np.inf, -np.inf], x.shape), x)
    return x.astype(np.float32), rng.integers(-7, 8, (runs, 3)).astype(np.int32)


def in_a_loop(function):
    """On a CPU only a loop becomes one kernel."""
    return lambda x, i: lax.scan(lambda _, x: (None, function(x, i)), None, jnp.stack([x, -x]))[1]


def assert_like_vmap(function, *batches):
    def alike(ours, plain):
        assert (ours.shape, ours.dtype) == (plain.shape, plain.dtype)
        np.testing.assert_allclose(ours, plain, rtol=1e-5, atol=1e-5)

    jax.tree.map(alike, in_runs(function, *batches), jax.jit(jax.vmap(function))(*batches))


def shapes(x, i):
    return (
        x.T,
        x.reshape(2, 10),
        (x + TABLE).reshape(5, 2, 2).transpose(2, 0, 1),
        (x * x[0])[1:, ::2],
        x[::-1],
        jnp.concatenate([x, TABLE[:1]]),
        jnp.stack([x[0], x[1] + 1], 1),
        jnp.split(x * 2, [1, 3], 1),
        jnp.unstack(x + 1),
        jnp.tile(x[:, :1], (2, 3)),
        jnp.pad(x, 1),
        jnp.broadcast_to(x[0, 0], (3, 2)).reshape(-1),
        x[:0],
        jnp.arange(3) + i,
    )


def reductions(x, i):
    wide = jnp.broadcast_to(x[:, :1], (4, 7))
    return (
        [reduce(x, axis) for reduce in (jnp.max, jnp.min, jnp.argmax, jnp.argmin, jnp.sum) for axis in (0, 1, None)],
        (x > 0).any(1),
        (x > -1).all(),
        i.prod(),
        wide.sum(1),
        wide.max(1),
        jnp.maximum(x, x[0]),
        jnp.minimum(0, x),
        jnp.clip(x, -1, 1),
        jnp.cumsum(x, 1),
        lax.cummax(x, 0, reverse=True),
        lax.cumsum(x, 1, reverse=True),
    )


def orders(x, i):
    finite = jnp.nan_to_num(x)
    return jnp.sort(x), jnp.argsort(x, 0), jnp.argsort(i, descending=True), lax.top_k(finite, 2), jnp.median(finite)


def reads(x, i):
    table = jnp.asarray(TABLE)
    return (
        x[i],
        x[i, i[::-1]],
        x[:, i[0]],
        x[i[0], i[1]],
        table[i, 2],
        table[i[0]],
        x[np.array([3, 0]), np.array([1, 1])],
        x[np.array([3, 0])],
        x.at[i].get(mode="fill"),
        x.at[i, i].get(mode="fill", fill_value=9),
        x.at[i.astype(jnp.uint8)].get(mode="clip"),
        jnp.take_along_axis(x[:3], i[:, None], 1),
        lax.dynamic_slice(x, (i[0], i[1]), (2, 3)),
        jax.vmap(lambda row, j: row[j])(x[:3], i),
        jnp.interp(x[0], TABLE[0], TABLE[1]),
    )


def writes(x, i):
    table, distinct = jnp.asarray(TABLE), i[0] + jnp.arange(2)
    return (
        x.at[i].add(1),
        x.at[i, i[::-1]].add(x[0, :3]),
        x.at[i, 0].subtract(2),
        x.at[:, i[0]].multiply(2),
        x.at[i, i].min(0),
        table.at[i[0]].max(x[0]),
        x.at[distinct, 1].set(x[0, :2]),
        x.at[i].add(1, mode="clip"),
        x[0, :2].at[i].add(x[1, :3]),
        x[0, :2].at[i[0]].set(7),
        jnp.zeros(3, jnp.int32).at[i[:2]].add(1),
        jnp.zeros(9, bool).at[i].set(True),
        lax.dynamic_update_slice(table, x[:2, :2], (i[0], i[1])),
        jax.vmap(lambda row, j: row.at[j].add(1))(x[:3], i),
        jnp.bincount(abs(i), length=5),
    )


def products(x, i):
    cube = jnp.stack([x, x + 1, TABLE])
    return (
        x @ x[0],
        TABLE @ x[0],
        x @ TABLE[0],
        x[:, 0] @ x,
        x @ x.T,
        cube @ x[1],
        jnp.einsum("bij,bkj->bki", cube, cube),
        i @ i,
    )


def control(x, i):
    def halve(carry):
        return carry[0] / 2, carry[1] + 1

    return (
        lax.scan(lambda total, row: (total + row, (total * row).sum()), TABLE[0], x, reverse=True),
        lax.scan(lambda carry, _: ((carry[1], carry[0], carry[2]), carry[0]), (1.0, x[0, 0], x[1]), length=3),
        lax.while_loop(lambda carry: carry[0] > 0.1, halve, (abs(x).sum(), 0)),
        lax.fori_loop(0, i[0], lambda j, y: y + j, x[0]),
        lax.cond(i[0] > 0, lambda: jnp.sort(x) + 1, lambda: jnp.asarray(TABLE)),
        lax.switch(i[1], [jnp.sin, jnp.cos, lambda y: y.sum() + y], x),
        lax.fori_loop(0, 4, lambda j, y: lax.cond(j % 2 == 0, lambda: y + x[j], lambda: -y), TABLE[0]),
    )


def functions(x, i):
    special = jax.scipy.special
    return (
        jax.nn.softmax(x),
        jax.nn.softplus(x),
        [jnp.log1p(y) for y in (x, 1e30 * x, x / 0, i / 1)],
        jnp.log2(x),
        jnp.polyval(x[0], x),
        jnp.arcsin(x / 9),
        lax.reduce_precision(x, 5, 10),
        special.gammaln(abs(x) + 1),
        special.ndtri(jax.nn.sigmoid(x)),
        jax.checkpoint(jnp.tanh)(x),
        jax.grad(lambda y: jax.nn.logsumexp(y[i] ** 2))(x),
        x.astype(jnp.float16).sum(0),
        i // 3,
        i % 3,
        x.astype(jnp.int8),
    )


def no_rule(x, i):
    square = x @ x.T + jnp.eye(4)
    return (
        jnp.linalg.solve(square, x[:, 0]),
        jnp.linalg.cholesky(square),
        abs(jnp.fft.fft(x)),
        jnp.convolve(x[0], x[1]),
        jnp.lexsort(x),
        x.at[i[0]].apply(jnp.sin),
        jax.pure_callback(np.cumsum, jax.ShapeDtypeStruct((5,), jnp.float32), x[0], vmap_method="sequential"),
    )


GROUPS = shapes, reductions, orders, reads, writes, products, control, functions, no_rule


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group.__name__)
@pytest.mark.parametrize(("runs", "form"), [(1, "kernel"), (32, "kernel"), (7, "separate"), (7, "device")])
def test_each_kind_of_operation(group, runs, form, monkeypatch):
    if form == "device":
        monkeypatch.setattr(backend, "device_bytes", lambda: 2**30)
    inputs = batch(runs, specials=group in (shapes, reductions, orders, reads))
    assert_like_vmap(in_a_loop(group) if form == "kernel" else group, *inputs)


@pytest.mark.parametrize("length", [9, 33, 150, 1057])
@pytest.mark.parametrize("runs", [1, 3])
def test_long_axes(length, runs):
    def long(x, _):
        plain = jnp.nan_to_num(x, posinf=0, neginf=0)
        return x.argmax(1), plain.sum(1), plain.T.sum(0), plain.max(), plain @ plain[0]

    x, i = batch(runs, shape=(2, length))
    x[0, 1, 5], x[-1, 0, 7] = -np.nan, np.inf
    assert_like_vmap(in_a_loop(long), x, i)
    # XLA's own maximum of a long row can lose a NaN, so NumPy is the reference.
    greatest, least = in_runs(in_a_loop(lambda x, _: (x.max(1), x.min(1))), x, i)
    np.testing.assert_array_equal(greatest[:, 0], x.max(2))
    np.testing.assert_array_equal(least[:, 0], x.min(2))


REREADS = [
    lambda y, i: y - y[2, 3],
    lambda y, i: y.reshape(5, 4) + y.T,
    lambda y, i: y.reshape(5, 4) * y[0, 0],
    lambda y, i: y.reshape(20) + y[i[0], i[1]],
    lambda y, i: y + y[:, np.array([3, 0, 4, 1, 2])] + y[:, jnp.resize(i, 5)],
    lambda y, i: lax.optimization_barrier(y[:, None]) + y.T.reshape(4, 1, 5)[::-1] - y[1, 1],
]


@pytest.mark.parametrize("reread", REREADS)
@pytest.mark.parametrize("runs", [1, 5])
def test_a_pass_does_not_overwrite_what_it_has_yet_to_read(reread, runs):
    def function(x, i):
        first = reread(jnp.exp(x), i)
        return jnp.tile(first, 3), jnp.tile(first * first, 2)  # large outputs, whose memory XLA uses meanwhile

    assert_like_vmap(function, *batch(runs))
    assert_like_vmap(in_a_loop(function), *batch(runs))


STEPS = [
    lambda x, y, i: x + y,
    lambda x, y, i: jnp.maximum(x, y[i[0]]),
    lambda x, y, i: jnp.where(x > y, y, -x),
    lambda x, y, i: x - y.max(1, keepdims=True),
    lambda x, y, i: jnp.floor(x * y.min(0) / 4),
    lambda x, y, i: x.T.reshape(4, 5),
    lambda x, y, i: jnp.roll(x, 1, 1)[::-1],
    lambda x, y, i: jnp.broadcast_to(y[2, 3], (4, 5)),
    lambda x, y, i: jnp.broadcast_to(x[:, 1:2], (4, 5)),
    lambda x, y, i: jnp.concatenate([x[:, :2], y[:, 2:]], 1),
    lambda x, y, i: x.at[i, i[::-1]].add(y[0, :3]),
    lambda x, y, i: x.at[i[1]].set(y[0]),
    lambda x, y, i: x + jnp.sign(y @ jnp.sign(x[0]))[:, None],
    lambda x, y, i: jnp.take_along_axis(x, jnp.argsort(y), 1),
    lambda x, y, i: jnp.cumsum(jnp.sign(x), 0) + y.argmax(0),
]


def random_program(rng, depth=2):
    """A function of two tables and an index, with loops and branches that hold such functions."""
    plan = []
    for count in range(2, 2 + (6 if depth == 2 else 3)):
        step = STEPS[rng.integers(len(STEPS))]
        if depth and rng.random() < 0.4:
            step = nested(rng.integers(3), random_program(rng, depth - 1), step)
        plan.append((step, count - 1 if rng.random() < 0.7 else rng.integers(count), rng.integers(count)))

    def program(x, y, i):
        tables = [x, y]
        for step, first, second in plan:
            tables.append(step(tables[first], tables[second], i))
        return jnp.clip(tables[-1] + tables[-2], -64, 64)

    return program


def nested(kind, inner, other):
    def run(x, y, i):
        if kind == 0:
            return lax.scan(lambda x, j: (inner(x, y, i + j), None), x, jnp.arange(3))[0]
        if kind == 1:
            return lax.cond(x[0, 0] > y[1, 1], inner, other, x, y, i)
        return lax.fori_loop(0, (x[0] > 0).sum(), lambda _, y: inner(x, y, i), y)

    return run


@pytest.mark.parametrize("seed", range(24))
def test_random_programs(seed):
    program, shared = random_program(np.random.default_rng(seed)), jnp.asarray(TABLE)

    def both(x, i):
        return program(x, shared, i), program(shared, x, jnp.arange(3))

    assert_like_vmap(both, *batch([1, 5, 32][seed % 3], seed))
