import jax
import jax.numpy as jnp
import numpy as np
from compiled import in_runs

from jaxpsrl.adaptive.tree import Tree


def test_a_tree_finds_what_a_dictionary_does_until_it_is_full():
    nodes, runs = 256, 16
    edges, outcomes = np.random.default_rng(0).integers([[[40]], [[20]]], size=(2, nodes - 1, runs))

    def add(tree, inputs):
        new, edge, outcome = inputs
        found, place = tree.find(edge, outcome)
        return tree.insert(new, place, found == 0), found

    def grow(edges, outcomes):
        return jax.lax.scan(add, Tree.empty(nodes, 2), (jnp.arange(1, nodes), edges, outcomes))[1]

    found = in_runs(grow, jnp.int32(edges.T), jnp.uint32(outcomes.T)).T
    for run in range(runs):
        known = {}
        first = [
            known.setdefault(key, new) for new, key in enumerate(zip(edges[:, run], outcomes[:, run], strict=True), 1)
        ]
        np.testing.assert_array_equal(found[:, run], np.where(first == np.arange(1, nodes), 0, first))
