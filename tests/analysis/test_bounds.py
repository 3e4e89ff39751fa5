import numpy as np
import pytest

import jaxpsrl as jp

RATES = jp.bounds.optimism_rate, jp.bounds.sampling_rate, jp.bounds.minimax_rate


def test_the_rates_count_the_states_of_every_stage():
    stationary, staged = (jp.priors.dirichlet_beta(9, 2, 4, stage_dependent=flag) for flag in (False, True))
    assert [rate(stationary, 50) for rate in RATES] == [4 * 9 * 20, 4 * 3 * 20, 2 * 3 * 20]
    assert [rate(staged, 50) for rate in RATES] == [4 * 36 * 20, 4 * 6 * 20, 2 * 6 * 20]


def test_the_explicit_bound_holds_and_is_not_vacuous():
    bandit, episodes = jp.envs.bernoulli_bandit([0.2, 0.5, 0.7]), [100, 30_000]
    regret = jp.simulate(jp.agents.UCRL2(), bandit, episodes=30_000, runs=8, record=episodes).regret
    bound = jp.bounds.ucrl2(bandit, episodes)
    assert (regret.values < bound).all()
    assert bound[0] == 100
    assert bound[1] == pytest.approx(6 + np.sqrt(15_000 * np.log(40)) + np.sqrt(14 * np.log(3.6e6) * 720_000))
    assert jp.bounds.psrl(bandit, 30_000) == 2 * jp.bounds.ucrl2(bandit, 30_000, 1 / 30_000) + 2


def test_a_run_has_at_least_one_episode():
    with pytest.raises(ValueError, match="episodes"):
        jp.bounds.psrl(jp.envs.chain(3), 0)
