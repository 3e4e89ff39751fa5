import numpy as np
import pytest
from reference import assert_mean, induct

import jaxpsrl as jp


@pytest.mark.parametrize(("size", "value"), [(1, 1), (5, 0.4096), (10, 0.387420489), (100, 0.99**99)])
def test_chain_value(size, value):
    assert jp.solve(jp.envs.chain(size)).value == pytest.approx(value, rel=3e-6)


def test_chain_pays_noisy_rewards_at_its_ends_only():
    chain = jp.envs.chain(4)
    assert np.argwhere(chain.reward_std).tolist() == [[0, 0], [3, 1]]
    assert np.argwhere(chain.rewards).tolist() == [[3, 1]]


def test_river_swim_value():
    assert jp.solve(jp.envs.river_swim()).value == pytest.approx(3.3972639592, rel=1e-6)


def test_bernoulli_bandit():
    assert jp.solve(jp.envs.bernoulli_bandit([0.2, 0.9, 0.7])).value == pytest.approx(0.9)
    with pytest.raises(ValueError, match=r"1\.2 at arm 1"):
        jp.envs.bernoulli_bandit([0.2, 1.2])


def test_a_chain_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match="GiB"):
        jp.envs.chain(10**7)


@pytest.mark.parametrize(("size", "stochastic", "value"), [(4, False, 0.99), (4, True, 0.415039), (50, False, 0.99)])
def test_deep_sea_value(size, stochastic, value):
    sea = jp.envs.deep_sea(size, stochastic)
    assert sea.states == sea.horizon == size
    assert jp.solve(sea).value == pytest.approx(value, abs=2e-6)
    assert np.count_nonzero(sea.reward_std) == 4 * stochastic


def test_deep_sea_has_one_action_map_for_each_seed():
    def right(seed):
        return np.asarray(jp.envs.deep_sea(20, seed=seed).rewards != 0).argmax(-1)

    np.testing.assert_array_equal(right(0), right(0))
    assert_mean(np.c_[right(0).ravel(), (right(0) == right(1)).ravel()], 0.5)
    uniform = jp.evaluate(jp.envs.deep_sea(4), np.full((4, 4, 2), 0.5))
    assert uniform == pytest.approx(2**-4 - 0.005)


def test_psrl_learns_deep_sea_and_dithering_does_not():
    def late_regret(agent):
        result = jp.simulate(agent, jp.envs.deep_sea(12), episodes=10_000, runs=16, record=[9_000, 10_000])
        return result.regret.diff("episode").mean() / 1000

    assert late_regret(jp.agents.PSRL()) < 0.1 < 0.8 < late_regret(jp.agents.Greedy(epsilon=0.1))


@pytest.mark.parametrize(
    ("mdp", "sizes", "value"),
    [
        (jp.envs.miscalibration_in_states(7), (15, 1, 2), 0.5),
        (jp.envs.miscalibration_in_states(7, gap=0.1), (15, 2, 2), 0.6),
        (jp.envs.miscalibration_in_horizon(9), (3, 1, 9), 4.5),
        (jp.envs.miscalibration_in_horizon(9, gap=0.01), (3, 2, 9), 0.5 + 0.51 * 8),
        (jp.envs.gaussian_bandit([-1, 3], std=[1, 2]), (1, 2, 1), 3),
    ],
)
def test_sizes_and_values(mdp, sizes, value):
    assert mdp.sizes[:3] == sizes
    assert jp.solve(mdp).value == pytest.approx(value)


def test_plus_minus_bandit():
    prior = jp.envs.plus_minus_bandit(4, p_plus=0.25, epsilon=0.5)
    assert prior.members.rewards[:, 0].tolist() == [[1, 2, 0.5, 0.5], [1, -2, 0.5, 0.5]]
    assert prior.weights.tolist() == pytest.approx([0.25, 0.75])


def test_garnet_rows_have_distinct_uniform_successors():
    p = np.asarray(jp.envs.garnet(10, 500, 3, horizon=2).transitions).reshape(-1, 10)
    assert ((p > 0).sum(1) == 3).all()
    assert_mean(p > 0, 0.3)
    assert_mean((p**2).sum(1), 0.5)  # of Dirichlet(1, 1, 1)
    with pytest.raises(ValueError, match="branching must be a whole number from 1 to 10"):
        jp.envs.garnet(10, 2, 11, horizon=2)


def test_the_continuing_domains_have_their_known_ceilings():
    domains = jp.envs.double_loop(), jp.envs.grid_world(5), jp.envs.grid_world(10, 2000)
    ceilings = [induct(mdp.transitions, mdp.rewards, mdp.horizon)[1][0] for mdp in domains]
    np.testing.assert_allclose(ceilings, [400, 92.1, 86.9], atol=0.05)
    np.testing.assert_allclose(domains[1].transitions[6, 0, [7, 11, 1]], [0.8, 0.1, 0.1])
