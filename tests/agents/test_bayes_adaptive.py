import jax
import numpy as np
import pytest
from compiled import in_runs, keys
from reference import assert_mean, assert_same_mean, random_model

import jaxpsrl as jp
from jaxpsrl.agents import BAMCP, BayesOptimal, Task

# In both, the action with the better mean is the worse one to take first.
BANDIT = jp.priors.beta_bernoulli(2, [55, 1], [45, 1])
DOORS = jp.priors.dirichlet_normal(
    2, 2, 2, concentration=[[[45, 55], [0.2, 0.2]], [[1, 0], [1, 0]]], mean=[[0], [1]], std=0
)
MEMBERS = [
    jp.make_mdp(*random_model(seed, 2, 2, stages=(2,)), initial=[0.3 * seed, 1 - 0.3 * seed], bernoulli=True)
    for seed in range(3)
]


def decisions(agent, prior, episodes, runs=16):
    agent = agent.prepare(prior, episodes)
    state = agent.init(Task.of(prior, episodes))
    return in_runs(lambda key: agent.decide(state, 0, 0, key), keys(runs))


@pytest.mark.parametrize(
    ("prior", "episodes"),
    [
        (jp.priors.beta_bernoulli(3), 15),
        (jp.priors.dirichlet_beta(2, 2, 2, initial=[0.5, 0.5]), 3),
        (jp.priors.mixture(MEMBERS), 3),
        (jp.envs.plus_minus_bandit(3), 9),
    ],
)
def test_the_optimal_agent_earns_the_computed_value(prior, episodes):
    best = jp.bayes_optimal(prior, episodes=episodes)
    result = jp.simulate(BayesOptimal(), prior, episodes=episodes, runs=50_000, record=[episodes])
    assert_mean(result.reward[:, -1], best.value)
    assert_mean(result.regret[:, -1], best.regret, best.regret_stderr)


def test_no_other_agent_beats_it():
    prior, agents = jp.priors.beta_bernoulli(3), [jp.agents.PSRL(), jp.agents.Greedy(), jp.agents.Gittins(discount=0.9)]
    least = jp.bayes_optimal(prior, episodes=15).regret
    limits = [jp.mean_interval(jp.simulate(a, prior, episodes=15, runs=20_000).regret[:, -1], 0.9999) for a in agents]
    assert [limit.low > least for limit in limits[:2]] == [True, True]
    assert least < limits[2].high < 1.05 * least


def test_ties_are_uniform():
    for agent in BayesOptimal(), BAMCP(simulations=3):
        first = jp.simulate(agent, jp.priors.beta_bernoulli(3), episodes=2, runs=10_000, keep="trajectories").actions
        assert_mean(first.values[:, 0] == np.arange(3), 1 / 3)


def test_a_truth_that_the_prior_rules_out_is_an_error():
    with pytest.raises(ValueError, match="rules out"):
        jp.simulate(BayesOptimal(jp.envs.plus_minus_bandit(3)), jp.envs.gaussian_bandit([1, 3, 0.9], 0), episodes=9)


def test_the_optimal_agent_can_be_stepped_by_hand():
    agent = BayesOptimal().prepare(BANDIT, 5)
    state = agent.init(Task.of(BANDIT, 5))
    np.testing.assert_allclose(
        agent.decide(state, 0, 0, jax.random.key(0)).q, jp.bayes_optimal(BANDIT, episodes=5).q[0], 1e-6
    )
    state = agent.update(state, jp.Step([0], [1], [0.0], [0], [0]))
    after = jp.bayes_optimal(jp.priors.beta_bernoulli(2, [55, 1], [45, 2]), episodes=4)
    np.testing.assert_allclose(agent.decide(state, 0, 0, jax.random.key(0)).q, after.q[0], 1e-6)
    with pytest.raises(ValueError, match="prepare"):
        BayesOptimal().init(Task.of(BANDIT, 5))
    with pytest.raises(ValueError, match="position"):
        agent.act(state, 0, 1, jax.random.key(0))


@pytest.mark.parametrize(("prior", "episodes"), [(BANDIT, 5), (DOORS, 3)])
def test_search_tends_to_the_exact_values_and_choice(prior, episodes):
    exact, greedy = jp.bayes_optimal(prior, episodes=episodes).q[0], jp.solve(prior.mean())
    assert (exact.argmax(), greedy.policy[0, 0]) == (1, 0)
    few, many = (decisions(BAMCP(simulations=n, discount=1, exploration=5), prior, episodes) for n in (200, 10_000))
    assert abs(many.q - exact).mean() < 0.8 * abs(few.q - exact).mean()
    assert episodes * greedy.value < many.q[:, 1].mean() < exact[1]  # no search that ignores its history gets this far
    assert many.action.mean() > 0.9 > few.action.mean()


def test_search_with_a_mixture_learns_from_the_first_state_and_across_resets():
    prior = jp.priors.mixture(MEMBERS)
    found = decisions(BAMCP(simulations=20_000, discount=1, exploration=1.5), prior, 2, runs=8)
    np.testing.assert_allclose(found.q.max(1).mean(), jp.bayes_optimal(prior, episodes=2).q[0].max(), atol=0.04)


@pytest.mark.parametrize(
    ("prior", "blind"),
    [
        (jp.envs.plus_minus_bandit(3, 0.5), 4),
        (jp.priors.dirichlet_normal(1, 2, 1, mean=[0.2, 0], std=[0, 1], noise_std=0.1), 0.8),
    ],
)
def test_search_plans_for_what_rewards_will_reveal(prior, blind):
    found = decisions(BAMCP(simulations=10_000, discount=1, exploration=3), prior, 4, runs=16)
    assert np.median(found.q.max(1)) > blind + 0.1


def test_the_depth_and_the_discount_set_the_return():
    known = jp.priors.dirichlet_normal(1, 1, 1, mean=-3, std=0)
    for discount, episodes, expected in (
        (0.95, 200, (1 - 0.95**89) / 0.05),
        (1, 100, 100),
        (0.95, 70, (1 - 0.95**70) / 0.05),
    ):
        assert decisions(BAMCP(simulations=200, discount=discount), known, episodes, runs=1).q == pytest.approx(
            -3 * expected, 1e-5
        )


def on_double_loop(shift=0.0, scale=1.0):
    loop = jp.envs.double_loop(200)
    mdp = jp.make_mdp(loop.transitions, shift + scale * np.asarray(loop.rewards), 200)
    agent = BAMCP(jp.priors.dirichlet_normal(9, 2, 200, mean=mdp.rewards, std=0), simulations=60)
    return jp.simulate(agent, mdp, episodes=1, runs=16)


def test_search_finds_the_better_loop_whatever_the_scale_of_the_rewards():
    result = on_double_loop()
    assert_mean((result.regret + result.reward)[:, 0], 80)
    assert_same_mean(on_double_loop(-5000, 1000).regret[:, 0] / 1000, result.regret[:, 0])
    assert result.reward.max() > 50  # the first loop pays 40


def test_a_run_does_not_depend_on_the_others_in_its_chunk():
    prior = jp.priors.sparse_dirichlet_normal(3, 2, 4, initial=[0.5, 0.5, 0])
    few, many = (jp.simulate(BAMCP(simulations=60), prior, episodes=10, runs=runs) for runs in (17, 128))
    assert few.equals(many.isel(run=slice(17)))


def test_every_option_changes_the_search():
    def values(**options):
        agent = BAMCP(**{"simulations": 200, "discount": 1} | options).prepare(BANDIT, 5)
        state = agent.update(agent.init(Task.of(BANDIT, 5)), jp.Step([0], [1], [1.0], [0], [0]))
        return tuple(agent.decide(state, 0, 0, jax.random.key(0)).q.tolist())

    assert len({values(), values(discount=0.9), values(exploration=1), values(epsilon=0.1)}) == 4


def test_a_warm_start_does_not_shorten_the_search():
    log = jp.Trajectory([0] * 9, [0] * 9, [1, 0] * 4 + [1], [0] * 9)
    state = jp.agents.WarmStart(BAMCP(), log).prepare(BANDIT, 5).init(Task.of(BANDIT, 5))
    assert (state.steps, state.steps_left) == (9, 5)


@pytest.mark.parametrize("name", ["prior", "simulations", "discount", "exploration", "epsilon"])
def test_invalid_options_are_refused_by_name(name):
    with pytest.raises((ValueError, TypeError), match=name):
        BAMCP(**{name: -1})


def test_a_tree_that_cannot_fit_is_refused():
    with pytest.raises(ValueError, match="limit"):
        jp.simulate(BAMCP(simulations=10**9), BANDIT, episodes=5)


@pytest.mark.parametrize(
    ("agent", "prior"), [(BayesOptimal(), BANDIT), (BAMCP(), jp.priors.sparse_dirichlet_normal(3, 2, 4))]
)
def test_they_lower_for_cuda_with_no_call_to_the_host(agent, prior):
    program = jax.jit(lambda key: jp.bayes_regret(key, agent, prior, episodes=3)).trace(jax.random.key(0))
    assert "callback" not in program.lower(lowering_platforms=("cuda",)).as_text()
