"""Priors that hold lists: over a known support, or over all states of a large model."""

import jax
import numpy as np
import pytest
from compiled import in_runs, keys
from reference import assert_mean, assert_same_mean, random_model
from scipy import stats

import jaxpsrl as jp
from jaxpsrl.priors import factories, sticks
from jaxpsrl.priors.listed import OpenSupport
from jaxpsrl.simulation import chunks
from jaxpsrl.simulation.simulate import Request

GRID = jp.envs.grid_world(3, horizon=6)  # walls make next states repeat
LOG = jp.Trajectory([0, 0, 0, 4], [0, 0, 0, 1], [0.0] * 4, [1, 1, 0, 7])


def test_a_known_support_is_the_whole_prior_with_zeros():
    listed = jp.priors.dirichlet_normal(like=GRID, known_support=True, concentration=0.7).update(LOG)
    whole = jp.priors.dirichlet_normal(like=GRID, concentration=0.7 * (GRID.transitions > 0)).update(LOG)
    assert listed.transitions.successors.shape == (9, 4, 3)
    np.testing.assert_array_equal(listed.transitions.counts, whole.transitions.counts)
    np.testing.assert_allclose(listed.mean().transitions, whole.mean().transitions, rtol=1e-6)
    drawn = listed.sample(jax.random.key(0))
    for mdp in drawn, drawn.replace(transitions=drawn.transitions):
        assert listed.log_density(mdp) == pytest.approx(float(whole.log_density(mdp)), rel=1e-4)
    assert listed.log_density(jp.priors.dirichlet_normal(like=GRID).mean()) == -np.inf
    rows = in_runs(lambda key: listed.sample(key).transitions[0, 0, 1], keys(4000))
    assert stats.kstest(rows, stats.beta(2.7, 2.4).cdf).pvalue > 1e-3


def test_a_move_outside_the_known_support_is_an_error():
    prior = jp.priors.dirichlet_normal(like=GRID, known_support=True)
    with pytest.raises(ValueError, match=r"rules out.*state 0, action 0, next state 8"):
        prior.update(jp.Trajectory([0], [0], [0.0], [8]))
    with pytest.raises(ValueError, match="rules out"):
        jp.simulate(jp.agents.PSRL(prior), jp.make_mdp(*random_model(0, 9, 4), 6), episodes=3, runs=1)


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(factories, "MOST_WHOLE_MOVES", 0)


@pytest.mark.usefixtures("small_is_large")
def test_an_open_support_is_the_whole_prior():
    states = 200
    listed = jp.priors.dirichlet_normal(states, 2, 5).update(LOG).update(LOG)
    whole = jp.priors.dirichlet_normal(states, 2, 5, concentration=np.full(states, 1 / states)).update(LOG).update(LOG)
    assert listed.transitions.successors.shape == (states, 2, 2)
    np.testing.assert_array_equal(listed.transitions.counts, whole.transitions.counts)
    np.testing.assert_array_equal(jax.jit(listed.update)(LOG).transitions.counts, whole.update(LOG).transitions.counts)
    np.testing.assert_allclose(listed.mean().transitions, whole.mean().transitions, rtol=1e-6)
    rewards = np.random.default_rng(0).random((states, 2))
    solved = [jp.solve(prior.mean().replace(rewards=rewards)) for prior in (listed, whole)]
    np.testing.assert_allclose(solved[0].q, solved[1].q, rtol=1e-5)

    # The mass of a Dirichlet row on a set of states is Beta distributed.
    is_odd = np.arange(states, dtype=np.float32) % 2
    odd = np.asarray(in_runs(lambda key: (listed.sample(key).table @ is_odd)[:5], keys(4000)))
    for pair, (a, b) in {(0, 0): (4.5, 2.5), (4, 1): (2.5, 0.5), (1, 1): (0.5, 0.5)}.items():
        assert stats.kstest(odd[:, *pair], stats.beta(a, b).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("mass", "listed", "horizon"), [(1, 4, 10), (0.1, 9, 1000), (3, 1, 10), (1, 40, 10_000)])
def test_there_are_just_enough_sticks_for_any_row(mass, listed, horizon):
    def error(extra):
        seen = np.arange(listed + 1)
        return (mass / (mass + seen) * (mass / (mass + 1)) ** (listed + extra - seen)).max()

    extra = sticks.needed(mass, listed, horizon)
    assert error(extra) <= sticks.most_error(horizon) < error(extra - 1)


@pytest.mark.usefixtures("small_is_large")
def test_psrl_has_the_same_regret_on_lists_as_on_whole_rows():
    states = 150
    after = np.random.default_rng(0).integers(6, size=(states, 2, 2))
    mdp = jp.from_successors(after, np.full(after.shape, 0.5), random_model(1, states, 2)[1], 4)
    priors = [jp.priors.dirichlet_normal(noise_std=0.1, concentration=x) for x in (None, np.full(states, 1 / states))]
    listed, whole = (jp.simulate(jp.agents.PSRL(x), mdp, episodes=25, runs=256, keep="agent_state") for x in priors)
    assert_same_mean(listed.regret[:, -1], whole.regret[:, -1])
    rows = listed.agent_state.posterior.transitions
    assert isinstance(rows, OpenSupport)
    assert (rows.counts.sum((1, 2, 3)) == 100).all()


@pytest.mark.parametrize(
    "agent",
    [
        jp.agents.PSRL(),
        jp.agents.Greedy(),
        jp.agents.KLearning(),
        jp.agents.UCBVI(),
        jp.agents.UCRL2(),
        "known",
        "drawn",
    ],
    ids=lambda agent: agent if isinstance(agent, str) else type(agent).__name__,
)
def test_no_table_of_a_large_grid_is_whole(agent):
    problem = grid = jp.envs.grid_world(250, horizon=5)
    if agent == "drawn":
        agent, problem = jp.agents.PSRL(), jp.priors.dirichlet_normal(like=grid)
    elif agent == "known":
        agent = jp.agents.PSRL(jp.priors.dirichlet_normal(like=grid, known_support=True))
    load = chunks.load(Request(agent, problem, 1, 1, 0, None, (), None, False).job())
    assert max(load.largest, load.state) < 100 * grid.states * grid.actions


def test_a_large_prior_may_be_an_agents_state_as_it_is():
    class Bare(jp.agents.PSRL):
        def init(self, task):
            return self.prior

    grid = jp.envs.grid_world(30, horizon=5)
    agent = Bare(jp.priors.dirichlet_normal(900, 4, 5))
    kept = jp.simulate(agent, grid, episodes=2, runs=1, keep="agent_state").agent_state
    assert kept.transitions.listed_counts.sum() == 10


def test_a_belief_without_sizes_takes_those_of_each_problem():
    agent = jp.agents.PSRL(jp.priors.dirichlet_normal(std=0.3))
    for mdp in jp.envs.chain(3), jp.envs.deep_sea(3):
        sized = jp.priors.dirichlet_normal(*mdp.sizes[:3], std=0.3, stage_dependent=mdp.sizes.stage_dependent)
        found, expected = (jp.agents.Task.of(mdp, 1).belief(prior) for prior in (agent.prior, sized))
        assert jax.tree.all(jax.tree.map(np.array_equal, found, expected))
    with pytest.raises(ValueError, match=r"no states or actions or horizon.*like=mdp"):
        jp.simulate(jp.agents.PSRL(), agent.prior, episodes=1)


def test_like_gives_the_names_start_and_setting():
    known = {"state_names": ["x", "y"], "initial": "y", "allowed": [[1, 0], [1, 1]], "discount": 0.5}
    mdp = jp.make_mdp(*random_model(0, 2, 2), 3, terminal_rewards=[1, 2], **known)
    prior = jp.priors.dirichlet_normal(like=mdp, mean=[[0, 100], [0, 0]])
    drawn = prior.sample(jax.random.key(0))
    for name in "state_names", "initial", "allowed", "discount", "terminal_rewards":
        np.testing.assert_array_equal(getattr(drawn, name), getattr(mdp, name))
    assert drawn.reward_range[1] < 10
    assert prior.log_density(drawn.replace(rewards=drawn.rewards.at[0, 1].add(5))) == prior.log_density(drawn)
    with pytest.raises(ValueError, match="at step 1 takes action 1 at state 'x', where it is not allowed"):
        prior.update(jp.Trajectory([1, 0], [1, 1], [0.0, 0.0], [0, 0]))
    with pytest.raises(ValueError, match="calls state 0 'y', but the problem calls it 'x'"):
        jp.simulate(jp.agents.PSRL(jp.priors.dirichlet_normal(["y", "x"], 2, 3)), mdp, episodes=1)


def test_a_mixture_weighs_each_outcome_of_one_next_state():
    def coin(chance):
        return jp.from_successors([[[0, 0]]], [[[chance, 1 - chance]]], [[[5.0, 1.0]]], 2)

    posterior = jp.priors.mixture([coin(0.2), coin(0.6)]).update(jp.Trajectory([0, 0], [0, 0], [5.0, 1.0], [0, 0]))
    np.testing.assert_allclose(posterior.weights, [0.4, 0.6], rtol=1e-6)
    paid = jp.simulate(jp.agents.PSRL(), coin(0.2), episodes=1, runs=4000, keep="trajectories").rewards.values
    assert set(paid.ravel()) == {1, 5}
    assert_mean(paid.ravel() == 5, 0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"std": -1}, "std is -1"),
        ({"states": 10**9, "actions": 10**4, "horizon": 5}, "GiB"),
        ({"known_support": True}, "needs like=mdp"),
        ({"initial": 1}, "initial needs sizes"),
        ({"like": GRID, "states": 4}, "has 4 states, but the problem has 9"),
        ({"states": ["a", "a"], "actions": 1, "horizon": 1}, "states has 'a' more than once"),
        ({"like": GRID, "known_support": True, "concentration": np.arange(9) == 8}, "on the possible moves"),
    ],
)
def test_bad_priors_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        jp.priors.dirichlet_normal(**arguments)
