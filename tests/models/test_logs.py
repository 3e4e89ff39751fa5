import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from messy import STOCK, messy, numbered, with_cell
from scipy import special, stats

import jaxpsrl as jp
from jaxpsrl.agents import PSRL, UCBVI, OptimisticQLearning, Task, WarmStart
from jaxpsrl.simulation.simulate import Request
from jaxpsrl.sweeps.specification import describe
from jaxpsrl.tuning.parameters import parameters

MDP = jp.from_table(STOCK, 4, "empty")
PRIOR = jp.priors.dirichlet_normal(like=MDP, known_support=True, std=3)
RNG = np.random.default_rng(0)
LOG = STOCK.drop(columns="probability").iloc[np.arange(40) % 8].reset_index(drop=True)
LOG = LOG.assign(reward=LOG.reward + RNG.normal(size=40), stage=RNG.integers(4, size=40))
NUMBERS = numbered(LOG)


def counts(*columns):
    table = np.zeros((4, 3, 2, 3)[-len(columns) :], int)
    np.add.at(table, tuple(NUMBERS[column] for column in columns), 1)
    return table


def test_the_posterior_counts_the_rows():
    posterior, by_pair = PRIOR.update(LOG), NUMBERS.groupby(["state", "action"]).reward
    np.testing.assert_array_equal(posterior.transitions.counts, counts("state", "action", "next_state"))
    means = posterior.rewards.posterior[0][MDP.allowed]
    np.testing.assert_allclose(means, by_pair.sum() / (by_pair.size() + 1 / 9), rtol=1e-5)


@given(st.data(), st.booleans())
def test_a_messy_log_teaches_the_same_to_the_last_bit_and_is_not_changed(data, from_1):
    prior = jp.priors.dirichlet_normal(range(1, 4), [1, 2], 4) if from_1 else PRIOR
    clean = numbered(LOG, 1) if from_1 else LOG
    frame = data.draw(messy(clean))
    before = frame.copy()
    assert describe(prior.update(frame)) == describe(prior.update(clean))
    assert describe(WarmStart(PSRL(), frame)) == describe(WarmStart(PSRL(), clean))
    pd.testing.assert_frame_equal(frame, before)


def test_a_sweep_tells_logs_apart_by_their_contents():
    changes = {"state": "full", "action": "wait", "reward": 9, "next_state": "low", "stage": 7}
    logs = [LOG, LOG[1:], LOG.replace("low", "some"), *(with_cell(LOG, 0, *change) for change in changes.items())]
    assert len({str(describe(WarmStart(PSRL(), log))) for log in logs}) == len(logs)


def test_stages_are_read_only_where_they_matter():
    by_stage = jp.priors.dirichlet_normal(like=MDP, stage_dependent=True)
    warm = WarmStart(PSRL(by_stage), LOG).init(Task.of(MDP, 1)).posterior
    for posterior in by_stage.update(LOG), warm:
        np.testing.assert_array_equal(posterior.transitions.counts, counts("stage", "state", "action", "next_state"))
    assert describe(PRIOR.update(LOG.assign(stage="IV"))) == describe(PRIOR.update(LOG))
    with pytest.raises(ValueError, match="needs a column 'stage', from 0 to 3"):
        by_stage.update(LOG.drop(columns="stage"))
    with pytest.raises(ValueError, match=r"has the stage 4.*count from 1, subtract 1\.$"):
        by_stage.update(LOG.assign(stage=LOG.stage + 1))


def test_actions_that_change_with_the_stage_are_checked_at_their_own():
    prior = jp.priors.dirichlet_normal(1, ["hold", "sell"], 2, allowed=[[[1, 0]], [[0, 1]]])
    log = pd.DataFrame({"state": 0, "action": ["sell", "hold"], "reward": 0, "next_state": 0, "stage": [1, 0]})
    assert prior.update(log).rewards.visits.tolist() == [[1, 1]]
    with pytest.raises(ValueError, match="Row 1 of the log takes action 'hold' at stage 1"):
        prior.update(log.assign(stage=1))


@pytest.mark.parametrize("most_at_once", [1, 2**22])
def test_a_mixture_follows_bayes_rule_and_takes_no_row_for_a_start(most_at_once, monkeypatch):
    monkeypatch.setattr("jaxpsrl.priors.mixtures.MOST_AT_ONCE", most_at_once)
    chances, names = np.array([0.3, 0.6]), {"state_names": ["a", "b"], "reward_std": 1}
    rows = [np.broadcast_to([1 - p, p], (2, 2, 1, 2)) for p in chances]
    prior = jp.priors.mixture([jp.make_mdp(x, np.full((2, 1), x.max()), initial=x[0, 0, 0], **names) for x in rows])
    log = pd.DataFrame({"state": ["a", "b"], "action": 0, "reward": [2, 1], "next_state": "b", "stage": [0, 1]})
    evidence = 2 * np.log(chances) + stats.norm.logpdf([[2], [1]], [0.7, 0.6]).sum(0)
    np.testing.assert_allclose(prior.update(log).weights, special.softmax(evidence), rtol=1e-5)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (with_cell(LOG, 9, "state", "emty"), "Row 9 of the log has the state 'emty'.*nearest is 'empty'"),
        (with_cell(LOG, 9, "next_state", "Low"), "Row 9 of the log has the next_state 'Low'.*nearest is 'low'"),
        (with_cell(LOG, 9, "action", "wait")[::-1], "Row 9 of the log takes action 'wait' at state 'empty'"),
        (with_cell(LOG, 9, "next_state", "empty"), "Row 9 .* state 'empty', action 'order', next state 'empty'"),
        (with_cell(LOG, 9, "reward", np.nan), "Row 9 of the log has no reward"),
        (LOG.rename(columns={"next_state": "next"}), "no column 'next_state'.*'next'"),
    ],
)
@pytest.mark.parametrize(
    "learn",
    [
        PRIOR.update,
        jp.priors.mixture([MDP, MDP]).update,
        lambda log: jp.simulate(WarmStart(PSRL(PRIOR), log), MDP, episodes=1),
        lambda log: WarmStart(PSRL(), log).init(Task.of(PRIOR, 1)),
    ],
    ids=["conjugate", "mixture", "simulate", "by hand"],
)
def test_a_bad_log_is_refused_by_row_and_name(learn, frame, message):
    with pytest.raises(ValueError, match=message):
        learn(frame)


def test_other_refusals_give_the_remedy():
    with pytest.raises(ValueError, match=r"has the state 3.*count from 1.*range\(1, 4\)"):
        jp.priors.dirichlet_normal(3, 3, 4).update(numbered(LOG, 1))
    with pytest.raises(ValueError, match="could be '1' or 1"):
        jp.priors.dirichlet_normal([0, "1", 1, 2], 2, 4).update(NUMBERS)
    with pytest.raises(ValueError, match=r"Row 0 of the log has the reward 0\.5, but it must be 0 or 1"):
        jp.priors.dirichlet_beta(like=MDP).update(LOG.assign(reward=0.5))
    with pytest.raises(ValueError, match="whole episodes of 4 steps"):
        jp.simulate(WarmStart(OptimisticQLearning(), LOG), MDP, episodes=1)


def test_an_empty_log_teaches_nothing():
    assert describe(PRIOR.update(LOG[:0])) == describe(PRIOR)


def test_a_warm_start_plays_as_its_posterior_does_and_resumes_from_shuffled_rows(tmp_path):
    def regret(agent, **options):
        return jp.sweep({"agent": agent}, {"stock": MDP}, episodes=5, runs=8, **options).regret

    warm = regret(WarmStart(PSRL(PRIOR), LOG[:3]), out=tmp_path)
    assert warm.max() > 0
    np.testing.assert_allclose(warm, regret(PSRL(PRIOR.update(LOG[:3]))), atol=1e-5)
    np.testing.assert_array_equal(warm, regret(WarmStart(PSRL(PRIOR), LOG[2::-1]), out=tmp_path))


def test_it_can_be_traced_and_its_log_is_no_parameter():
    agent = WarmStart(PSRL(PRIOR), LOG)
    regret = jax.eval_shape(lambda x: jp.bayes_regret(jax.random.key(0), x, MDP, episodes=2, runs=2), agent)
    assert regret.shape == ()
    assert set(parameters(agent)) == {"concentration", "mean", "std", "noise_std"}


@pytest.mark.parametrize("agent", [PSRL(), UCBVI()], ids=["psrl", "ucbvi"])
def test_a_large_sparse_problem_stays_sparse(agent):
    log = pd.DataFrame({"state": 0, "action": 0, "reward": 0, "next_state": [9999, 9999, 1]})

    job = Request(WarmStart(agent, log), jp.envs.grid_world(100), 1, 1, 0, None, (), None, False).job()
    assert max(x.size for x in job.begin.shapes[1]) < 10**6


def test_sparse_counts_hold_a_logged_move_that_the_problem_cannot_make():
    grid, log = jp.envs.grid_world(100), pd.DataFrame({"state": 0, "action": 0, "reward": 0, "next_state": [9999] * 2})
    task = Task.of(grid, 1).replace(_successors=grid.successors)
    lists = jax.jit(WarmStart.init)(WarmStart(PSRL(), log).prepare(grid, 1), task).posterior.transitions
    assert np.bincount(lists.successors[0, 0], lists.listed_counts[0, 0])[9999] == lists.listed_counts.sum() == 2
