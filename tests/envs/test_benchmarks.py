import numpy as np
import pytest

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
