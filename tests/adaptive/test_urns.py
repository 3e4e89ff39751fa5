"""An urn's draws must have the joint law of draws from one sampled row."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import in_runs, keys
from reference import assert_mean, sparse_posterior

import jaxpsrl as jp
from jaxpsrl.adaptive.urns import DirichletUrns, SparseUrns, _nth_one

RUNS, VISITS = 20_000, 3


def draws(kind, prior, counts):
    """The second simulation's visits to action 0, between visits to action 1."""
    table = np.zeros(prior.sizes.moves, np.int32)
    table[0, 0] = counts
    rows = prior.transitions.replace(counts=jnp.asarray(table))

    def visit(urns, inputs):
        action, bits = inputs
        return urns.move((jnp.int32(0), action), bits)

    def simulate(urns, key):
        for_urns, for_moves = jax.random.split(key)
        bits = jax.random.bits(for_moves, (2 * VISITS, 2), "uint32")
        return jax.lax.scan(visit, urns.renew(for_urns), (jnp.arange(2 * VISITS) % 2, bits))

    def run(key):
        return jax.lax.scan(simulate, kind.of(rows, 2 * VISITS), jax.random.split(key))[1]

    return np.asarray(in_runs(run, keys(RUNS)))[:, 1, ::2]


def chance(sequence, alpha):
    return np.prod([(alpha[j] + sequence[:i].count(j)) / (alpha.sum() + i) for i, j in enumerate(sequence)])


@pytest.mark.parametrize(("sparse", "counts"), [(False, [2, 0, 0, 1]), (True, [0, 0, 0, 0]), (True, [0, 2, 0, 0])])
def test_every_sequence_has_its_probability(sparse, counts):
    if sparse:
        found = draws(SparseUrns, jp.priors.sparse_dirichlet_normal(4, 2, 1, concentration=[0.7, 3], decay=0.5), counts)
        parts = sparse_posterior(np.array(counts), 0.7, 0.5)
    else:
        found = draws(DirichletUrns, jp.priors.dirichlet_normal(4, 2, 1, concentration=[1, 0.5, 0, 0.3]), counts)
        parts = [(1, np.add([1, 0.5, 0, 0.3], counts))]
    for sequence in itertools.product(range(4), repeat=VISITS):
        assert_mean((found == sequence).all(1), sum(weight * chance(sequence, alpha) for weight, alpha in parts))


def test_sets_of_several_words_are_counted_in_order():
    flags = np.random.default_rng(0).random(96) < 0.4
    words = np.packbits(flags, bitorder="little").view("<u4")[:, None]
    np.testing.assert_array_equal(jax.jit(_nth_one)(words, np.arange(flags.sum())), np.flatnonzero(flags))
