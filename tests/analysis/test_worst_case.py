import numpy as np
import pytest

import jaxpsrl as jp

UNIFORM = jp.agents.Greedy(epsilon=1)


@pytest.mark.parametrize("realised", [False, True])
def test_the_worst_member_is_found(realised):
    family = [jp.envs.bernoulli_bandit([0.9, other]) for other in (0.8, 0.3, 0.5)]
    worst = jp.worst_case_regret(UNIFORM, family, episodes=50, realised=realised)
    error = float(worst.by_mdp.stderr[1])
    assert (worst.worst, worst.value) == (1, pytest.approx(15, abs=4 * error + 1e-5))
    assert (error > 0.01) == realised


def test_the_interval_allows_for_picking_the_greatest_of_many_equal_means():
    # The members' noises must differ, since run i has the same random numbers in all of them.
    steps = np.eye(20)[np.minimum(np.arange(20) + 1, 19), None]
    family = jp.stack([jp.make_mdp(steps, np.zeros((20, 1)), 20, reward_std=noisy[:, None]) for noisy in np.eye(20)])
    results = [
        jp.worst_case_regret(UNIFORM, family, episodes=1, runs=100, seed=seed, level=0.8, realised=True)
        for seed in range(200)
    ]
    assert np.mean([r.interval[0] <= 0 <= r.interval[1] for r in results]) >= 0.8
    assert np.mean([r.by_mdp.low[r.worst] <= 0 for r in results]) < 0.3
