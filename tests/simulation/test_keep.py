import jax
import numpy as np
import pytest
import xarray as xr
from reference import assert_mean, induct, random_model

import jaxpsrl as jp
from jaxpsrl.simulation.simulate import KEEPABLE

MODELS = [random_model(seed, 8, 2, successors=2) for seed in range(2)]
MDPS = [jp.make_mdp(p, r, horizon=4, initial=np.full(8, 1 / 8), reward_std=1) for p, r in MODELS]


@pytest.mark.parametrize("agent", [jp.agents.UCRL2(scale=0.1), jp.agents.Greedy(epsilon=0.3)], ids=["ucrl2", "greedy"])
def test_what_is_kept_tells_one_story_and_changes_nothing(agent):
    (p, r), mdp = MODELS[0], MDPS[0]
    result = jp.simulate(agent, mdp, episodes=150, runs=20, keep=KEEPABLE)
    assert result[["regret", "reward"]].equals(jp.simulate(agent, mdp, episodes=150, runs=20))
    assert result.states.dims == ("run", "episode", "step")
    np.testing.assert_allclose(result.rewards.sum("step").cumsum("episode"), result.reward, atol=1e-3)
    best = induct(p, r, 4)[1]
    np.testing.assert_allclose(result.realised_regret + result.reward, best[result.states[..., 0]].cumsum(1), atol=1e-3)

    last = best.mean() - jax.vmap(jp.evaluate, (None, 0))(mdp, result.policy.values)
    np.testing.assert_allclose(result.regret.diff("episode")[:, -1], last, atol=1e-4)
    counts, state = np.zeros((20, 8, 2, 8)), result.agent_state
    np.add.at(counts, (np.arange(20)[:, None, None], result.states, result.actions, result.next_states), 1)
    np.testing.assert_array_equal(
        state.moves if hasattr(state, "moves") else state.posterior.transitions.counts, counts
    )


def test_a_batch_keeps_its_dimension_and_record_selects():
    whole, some = (
        jp.simulate(jp.agents.PSRL(), jp.stack(MDPS), episodes=9, runs=11, keep=KEEPABLE, record=record)
        for record in (None, [2, 9])
    )
    assert some.equals(whole.sel(episode=[2, 9]))
    assert some.policy.dims == ("mdp", "run", "stage", "state", "action")
    assert some.agent_state.posterior.transitions.counts.shape == (2, 11, 8, 2, 8)


def test_psrl_imagines_the_true_value_on_average_and_an_optimist_more():
    prior = jp.priors.dirichlet_normal(3, 2, 3)
    psrl, optimist = (
        jp.simulate(agent, prior, episodes=30, runs=8000, keep="imagined")
        for agent in (jp.agents.PSRL(), jp.agents.UCRL2())
    )
    best = (psrl.regret + psrl.reward)[:, -1] / 30
    assert_mean(psrl.imagined - best, 0)
    assert ((optimist.imagined - best).mean("run") > 1).all()


def test_keeping_more_than_fits_in_memory_is_refused():
    with pytest.raises(ValueError, match=r"GiB.*keep="):
        jp.simulate(jp.agents.PSRL(), jp.envs.river_swim(horizon=10**4), episodes=1000, runs=10**5, keep="trajectories")


def test_a_result_with_any_seed_can_be_saved(tmp_path):
    jp.simulate(jp.agents.PSRL(), jp.envs.chain(3), episodes=2, runs=2, seed=2**64 - 1).to_netcdf(tmp_path / "a.nc")
    assert int(xr.load_dataset(tmp_path / "a.nc").seed) == 2**64 - 1
