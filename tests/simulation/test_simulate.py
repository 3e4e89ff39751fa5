from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pytest
from reference import assert_mean, assert_same_mean, random_model

import jaxpsrl as jp
from jaxpsrl.agents import PSRL, Greedy
from jaxpsrl.simulation import runner
from jaxpsrl.simulation.simulate import default_record

CHAIN, PRIOR = jp.envs.chain(5), jp.priors.dirichlet_normal(3, 2, 3)
MDPS = [jp.make_mdp(*random_model(seed, 3, 2), horizon=3, initial=seed, reward_std=1) for seed in range(3)]
PROBLEMS = pytest.mark.parametrize("problem", [CHAIN, PRIOR, jp.stack(MDPS)], ids=["mdp", "prior", "batch"])


def test_the_result_is_labelled_and_cumulative():
    result = jp.simulate(PSRL(), CHAIN, episodes=30, runs=200, seed=3)
    assert result.regret.dims == result.reward.dims == ("run", "episode")
    assert result.episode.values.tolist() == list(range(1, 31))
    assert result.attrs["seed"] == 3
    assert (result.regret.diff("episode") >= 0).all()
    assert_mean((result.regret + result.reward)[:, -1], 30 * 0.4096)


@PROBLEMS
def test_a_run_does_not_depend_on_how_many_there_are_or_how_long_they_last(problem):
    many = jp.simulate(PSRL(), problem, episodes=300, runs=300)
    for runs, episodes in (17, 300), (129, 41):
        fewer = jp.simulate(PSRL(), problem, episodes=episodes, runs=runs)
        assert fewer.equals(many.isel(run=slice(runs), episode=slice(episodes)))
    # A narrower program may round differently, but it has the same streams.
    few = jp.simulate(PSRL(), problem, episodes=20, runs=3)
    np.testing.assert_allclose(few.reward, many.reward[..., :3, :20], atol=1e-4)


@PROBLEMS
@pytest.mark.parametrize(("workers", "seconds"), [(1, 1e-9), (5, 1.0)])
def test_a_run_does_not_depend_on_workers_or_segments(problem, workers, seconds, monkeypatch):
    expected = jp.simulate(PSRL(), problem, episodes=50, runs=300)
    monkeypatch.setattr(runner, "worker_count", lambda: workers)
    monkeypatch.setattr(runner, "SEGMENT_SECONDS", seconds)
    assert jp.simulate(PSRL(), problem, episodes=50, runs=300).equals(expected)


def test_no_two_runs_or_seeds_share_a_stream():
    seeds = 0, 1, 2**32, 2**64 - 1
    rewards = np.concatenate([jp.simulate(PSRL(), PRIOR, episodes=3, runs=5000, seed=s).reward for s in seeds])
    assert len(np.unique(rewards, axis=0)) == len(rewards)


def test_two_agents_with_one_seed_face_the_same_mdps():
    prior = jp.priors.dirichlet_normal(1, 3, 1, noise_std=0)
    results = [jp.simulate(agent, prior, episodes=1, runs=500) for agent in (PSRL(), Greedy())]
    best = [(result.regret + result.reward).values for result in results]
    np.testing.assert_allclose(*best, atol=1e-6)
    assert_mean(best[0], 1.5 / np.sqrt(np.pi))  # the greatest of three standard normals


def test_each_mdp_of_a_batch_gives_what_it_gives_alone():
    batch = jp.simulate(PSRL(), jp.stack(MDPS), episodes=20, runs=50)
    assert batch.regret.dims == ("mdp", "run", "episode")
    for i, mdp in enumerate(MDPS):
        np.testing.assert_allclose(batch.regret[i], jp.simulate(PSRL(), mdp, episodes=20, runs=50).regret, atol=1e-4)


@pytest.mark.usefixtures("keeps_programs")
def test_new_seeds_hyperparameters_and_lengths_do_not_compile_again(caplog):
    def run(seed, value, runs):
        prior = jp.priors.dirichlet_normal(3, 2, 3, concentration=value, mean=value, std=value, noise_std=value)
        for agent in PSRL(prior), Greedy(prior, epsilon=value):
            jp.simulate(agent, prior, episodes=runs, runs=runs, seed=seed)

    run(0, 1, 20)
    with jax.log_compiles():
        run(2**40, 0.5, 300)
    assert "Compiling" not in caplog.text


def test_the_default_record_does_not_depend_on_the_length():
    short, long = default_record(12_345), default_record(10**7)
    assert short[:1000].tolist() == list(range(1, 1001))
    assert (short[-1], long[-1], len(long)) == (12_345, 10**7, 1400)
    np.testing.assert_array_equal(short[:-1], long[: len(short) - 1])


def test_record_selects_episodes():
    whole = jp.simulate(PSRL(), CHAIN, episodes=1500, runs=20, record=range(1, 1501))
    for record, kept in (None, default_record(1500)), ([700, 3, 3, 1e3], [3, 700, 1000]), (np.array([1500]), [1500]):
        assert jp.simulate(PSRL(), CHAIN, episodes=1500, runs=20, record=record).equals(whole.sel(episode=kept))


def test_the_smallest_job_works():
    result = jp.simulate(PSRL(), jp.make_mdp([[[1]]], [[2]], horizon=1), episodes=1, runs=1)
    assert (result.regret.item(), result.reward.item()) == (0, 2)


@dataclass(frozen=True)
class OwnPSRL(PSRL):
    planner: Any = jp.solve
    name: str = "mine"

    def policy(self, state, key):
        for_mdp, for_ties = jax.random.split(key)
        return self.planner(state.posterior.sample(for_mdp), for_ties).policy


@dataclass(frozen=True)
class OwnPrior(jp.priors.Prior):
    inner: Any

    @property
    def sizes(self):
        return self.inner.sizes

    def update(self, trajectory):
        return OwnPrior(self.inner.update(trajectory))

    def sample(self, key):
        return self.inner.sample(jax.random.fold_in(key, 1))

    def mean(self):
        return self.inner.mean()

    def log_density(self, mdp):
        return self.inner.log_density(mdp)


@pytest.mark.parametrize(("agent", "problem"), [(OwnPSRL(), PRIOR), (PSRL(), OwnPrior(PRIOR))])
def test_agents_and_priors_written_for_one_run_need_no_registration(agent, problem):
    own, built_in = (
        jp.simulate(*job, episodes=30, runs=4096).regret[:, -1] for job in [(agent, problem), (PSRL(), PRIOR)]
    )
    assert_same_mean(own, built_in)


def test_a_progress_bar_shows_on_request_and_not_in_a_pipe(capsys, monkeypatch):
    monkeypatch.setattr(runner, "PROGRESS_DELAY", 0)
    jp.simulate(PSRL(), CHAIN, episodes=10, runs=20)
    assert not capsys.readouterr().err
    jp.simulate(PSRL(), CHAIN, episodes=10, runs=20, progress=True)
    assert "/200 " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"episodes": 0}, ValueError, "episodes must be a whole number"),
        ({"episodes": 10**9}, ValueError, "at most 2,147,483,647 steps"),
        ({"runs": 2.5}, ValueError, "runs must be a whole number"),
        ({"runs": 10**9, "episodes": 1000}, ValueError, "needs about 14,901 GiB.*record="),
        ({"seed": -1}, ValueError, "seed must be a whole number"),
        ({"record": [0]}, ValueError, "an episode from 1 to 10"),
        ({"record": [11]}, ValueError, "record is 11"),
        ({"record": []}, ValueError, "at least one episode"),
        ({"record": 5}, ValueError, r"record=\[10\]"),
        ({"keep": ["imagind"]}, ValueError, "'imagined'.*not 'imagind'"),
        ({"agent": PSRL}, TypeError, "must be an instance"),
        ({"problem": [CHAIN]}, TypeError, "jp.stack"),
    ],
)
def test_bad_requests_are_refused_before_any_work(changes, error, message, monkeypatch):
    monkeypatch.delattr(runner, "run_all")
    with pytest.raises(error, match=message):
        jp.simulate(**{"agent": PSRL(), "problem": CHAIN, "episodes": 10} | changes)
