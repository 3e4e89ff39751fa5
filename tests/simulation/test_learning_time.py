import jax
import numpy as np
import pytest
import xarray as xr

import jaxpsrl as jp
from jaxpsrl.simulation import runner

CHAIN, THRESHOLD = jp.envs.chain(3), 0.1707


def simulate(**options):
    return jp.simulate(jp.agents.PSRL(), CHAIN, **{"episodes": 80, "runs": 600} | options)


def test_it_is_the_first_episode_with_so_low_a_mean_regret_whatever_is_recorded():
    plain = simulate()
    below = (plain.regret / plain.episode <= THRESHOLD).values
    expected = np.where(below.any(1), below.argmax(1) + 1, np.inf)
    assert 0.1 < np.isinf(expected).mean() < 0.9
    result = simulate(threshold=THRESHOLD, record=[3])
    np.testing.assert_array_equal(result.learning_time, expected)
    xr.testing.assert_equal(result.drop_vars("learning_time"), plain.sel(episode=[3, 80]))


def test_a_stopped_run_ends_at_its_learning_time_whatever_the_other_runs_do(monkeypatch):
    options = {"threshold": THRESHOLD, "stop": True, "keep": ["agent_state", "trajectories", "policy"]}
    whole, stopped = simulate(threshold=THRESHOLD), simulate(**options)
    alive = whole.episode <= whole.learning_time
    xr.testing.assert_equal(stopped.learning_time, whole.learning_time)
    xr.testing.assert_equal(stopped[["regret", "reward"]], whole[["regret", "reward"]].where(alive))
    assert ((stopped.actions >= 0) == alive).all()
    np.testing.assert_array_equal(stopped.agent_state.steps, 3 * alive.sum("episode"))

    # Played to the end, these runs would take hours.
    monkeypatch.setattr(runner, "SEGMENT_SECONDS", 1e-9)
    fewer = simulate(runs=20, episodes=7 * 10**8, record=range(1, 81), **options)
    assert np.isfinite(fewer.learning_time).all()
    early = np.flatnonzero(fewer.learning_time.values <= 80)
    xr.testing.assert_equal(fewer.isel(run=early, episode=slice(80)), stopped.isel(run=early))
    for x, y in zip(*(jax.tree.leaves(r.agent_state.posterior) for r in (fewer, stopped)), strict=True):
        np.testing.assert_array_equal(x[early], y[early])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop": True}, "stop needs a threshold"),
        ({"threshold": -1}, "threshold is -1"),
        ({"threshold": [0.1, 0.2]}, "one number"),
        ({"threshold": 0.1, "stop": "no"}, "True or False"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        simulate(**options)
