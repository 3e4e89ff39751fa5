"""With jax_enable_x64 the package still computes in float32, and gives the same numbers."""

import jax
import numpy as np
import pytest

import jaxpsrl as jp
from jaxpsrl import agents, envs, priors


def by_move():
    river = envs.river_swim(3, 4)
    return jp.make_mdp(river.transitions, np.broadcast_to([100.1, 100.2, 101], (3, 2, 3)), 4)


def own_sets(seen):
    radius = np.float64(0.1) / (seen.visits + np.ones(seen.visits.shape))
    return agents.KLBall(seen.rewards + radius, seen.transitions, radius)


CASES = {
    "own sets": lambda: (agents.OFU(own_sets), envs.chain(3)),
    "replaced": lambda: (agents.UCRL2().replace(scale=np.float64(0.1)), envs.chain(3).replace(rewards=np.eye(3, 2))),
    "lists": lambda: (agents.PSRL(), envs.chain(64)),
    "blocks": lambda: (agents.PSRL(), envs.garnet(14, 2, 14, 300)),
    "by move": lambda: (agents.OptimisticPSRL(), by_move()),
    "sorted fill": lambda: (agents.UCRL2(scale=0.01), envs.garnet(14, 2, 14, 20)),
    "normal-gamma": lambda: (agents.PSRL(), priors.dirichlet_normal_gamma(2, 2, 2)),
    "beta": lambda: (agents.PSRL(), priors.beta_bernoulli(3)),
    "dithering": lambda: (agents.Greedy(epsilon=0.1), envs.chain(8)),
    "mixture": lambda: (agents.KLearning(), envs.plus_minus_bandit()),
    "sparse prior": lambda: (agents.BAMCP(simulations=8), priors.sparse_dirichlet_normal(3, 2, 2)),
    "exact": lambda: (agents.BayesOptimal(), priors.beta_bernoulli(2)),
    "quantile": lambda: (agents.BayesUCB(), envs.bernoulli_bandit([0.3, 0.6])),
}


def in_both_modes(compute):
    """The flag is set for the process, as users set it: a context would not reach the threads that play."""
    before, results = jax.config.jax_enable_x64, []
    try:
        for x64 in False, True:
            jax.config.update("jax_enable_x64", x64)
            results.append(jax.tree.map(np.asarray, compute()))
    finally:
        jax.config.update("jax_enable_x64", before)
    return results


@pytest.mark.parametrize("name", CASES)
def test_simulating(name):
    np.testing.assert_allclose(
        *in_both_modes(lambda: jp.simulate(*CASES[name](), episodes=4, runs=3).regret.values), rtol=1e-4, atol=1e-6
    )


def test_the_gradient():
    def gradient():
        found = jp.regret_gradient(
            jax.random.key(0), agents.PSRL(), priors.dirichlet_normal(2, 2, 2), episodes=3, runs=32
        )
        return [found.value, *found.gradient.values()]

    np.testing.assert_allclose(*in_both_modes(gradient), rtol=1e-3)
