import jax
import numpy as np
import pytest
from reference import assert_mean
from scipy import optimize, special, stats

import jaxpsrl as jp
from jaxpsrl import agents

KEY = jax.random.key(0)
COINS, NORMAL = jp.envs.bernoulli_bandit([0.5] * 3), jp.envs.gaussian_bandit([1, 2, 3], std=2)


def after(agent, wins, losses, problem=COINS):
    arms, rewards = np.repeat([0, 1, 2] * 2, wins + losses), np.repeat([1, 0], [sum(wins), sum(losses)])
    return agent.update(agent.init(agents.Task.of(problem, 100)), jp.Trajectory(0 * arms, arms, rewards, 0 * arms))


def kl_index(p, budget):
    return optimize.brentq(lambda q: special.rel_entr([p, 1 - p], [q, 1 - q]).sum() - budget, p, 1 - 1e-12)


INDICES = {
    "ucb1": (agents.UCB1(0.5), lambda w, n, t: w / n + 0.5 * np.sqrt(2 * np.log(t) / n)),
    "kl-ucb": (agents.KLUCB(0.5), lambda w, n, t: np.vectorize(kl_index)(w / n, 0.5 * np.log(t) / n)),
    "bayes-ucb": (agents.BayesUCB(), lambda w, n, t: stats.beta.ppf(1 - 1 / t, 1 + w, 1 + n - w)),
}


@pytest.mark.parametrize("name", INDICES)
@pytest.mark.parametrize(
    ("wins", "losses"), [([30, 2, 0], [20, 3, 4]), ([0, 1, 0], [1, 30, 9]), ([9000, 8, 80], [999, 30, 30])]
)
def test_indices(name, wins, losses):
    agent, formula = INDICES[name]
    index = formula(np.array(wins), np.add(wins, losses), sum(wins + losses) + 1)
    plan = jp.compiled(agent.plan)(after(agent, wins, losses), KEY)
    assert (plan.policy.item(), plan.value.item()) == (index.argmax(), pytest.approx(index.max(), abs=1e-4))


def test_bayes_ucb_on_gaussian_arms():
    agent, wins, n = agents.BayesUCB(), np.array([5, 1, 9]), np.array([6, 2, 20])
    index = stats.norm.ppf(1 - 1 / 29, (1 + wins) / (1 + n), 2 / np.sqrt(1 + n))  # the default prior is N(1, 2²)
    assert jp.compiled(agent.plan)(after(agent, [5, 1, 9], [1, 1, 11], NORMAL), KEY).value == pytest.approx(
        index.max(), rel=1e-5
    )


@pytest.mark.parametrize("agent", [agents.UCB1(), agents.KLUCB()], ids=["ucb1", "kl-ucb"])
def test_each_arm_is_pulled_once_first(agent):
    pulls = jp.simulate(agent, COINS, episodes=3, runs=100, keep="trajectories").actions.values[..., 0]
    assert (np.sort(pulls) == [0, 1, 2]).all()


@pytest.mark.parametrize(("wins", "losses"), [([30, 2, 0], [20, 3, 4]), ([200, 0, 0], [100, 1, 1])])
def test_ids_minimises_the_information_ratio_of_its_draws(wins, losses):
    agent = agents.IDS(samples=500)
    state = after(agent, wins, losses)
    theta = np.float64(agent.draws(state, KEY)[0])
    assert_mean(theta, np.add(wins, 1) / (np.add(wins, losses) + 2))
    best, mean = theta.argmax(1), theta.mean(0)
    gaps = theta.max(1).mean() - mean
    information = sum((best == b).mean() * (theta[best == b].mean(0) - mean) ** 2 for b in set(best))
    grid = np.array([(i, j, 400 - i - j) for i in range(401) for j in range(401 - i)]) / 400
    ratios = (grid @ gaps) ** 2 / (grid @ information)
    np.testing.assert_allclose(agent.policy(state, KEY)[0, 0], grid[ratios.argmin()], atol=0.003)


def test_ids_is_greedy_when_nothing_is_left_to_learn():
    knows = jp.priors.dirichlet_normal(1, 3, 1, mean=[0.1, 0.7, 0.3], std=0)
    np.testing.assert_array_equal(
        agents.IDS(knows, 50).policy(after(agents.IDS(knows), [0] * 3, [0] * 3), KEY), [[[0, 1, 0]]]
    )


@pytest.mark.parametrize(("p_plus", "rounds"), [(0.5, 3), (0.5, 30), (0.2, 10)])
def test_thompson_sampling_on_plus_minus(p_plus, rounds):
    result = jp.simulate(
        agents.PSRL(), jp.envs.plus_minus_bandit(5, p_plus), episodes=rounds, runs=20_000, keep="realised_regret"
    )
    for regret in result.regret, result.realised_regret:
        assert_mean(regret[:, -1], 4 * (1 - p_plus) * (1 - (1 - p_plus) ** rounds))


def test_trying_the_informative_arm_first_on_plus_minus_costs_3_at_worst_and_half_that_on_average():
    explorer, even = agents.Greedy(jp.envs.plus_minus_bandit(p_plus=0.9)), jp.envs.plus_minus_bandit()
    worst = jp.worst_case_regret(explorer, even, episodes=20)
    assert (worst.value, worst.worst, worst.interval) == (3, 1, (3, 3))
    assert_mean(jp.simulate(explorer, even, episodes=20, runs=10_000).regret[:, -1], 1.5)


def test_k_learning_finds_the_informative_arm_among_many_and_soft_q_learning_does_not():
    problem = jp.envs.plus_minus_bandit(arms=30)
    k, soft = (
        jp.simulate(agent, problem, episodes=100).regret[:, -1].mean()
        for agent in (agents.KLearning(temperature=0.02), agents.SoftQLearning())
    )
    assert k < 15 < 45 < soft


def test_a_beta_prior_rounds_rewards_between_0_and_1_with_a_coin():
    problem, prior = jp.make_mdp([[[1]]], [[0.3]], horizon=1), jp.priors.beta_bernoulli(1)
    wins = jp.simulate(agents.PSRL(prior), problem, episodes=50, keep="agent_state").agent_state.posterior.rewards.wins
    assert_mean(np.c_[wins.ravel(), (wins.ravel() - 15) ** 2], [15, 10.5])
    by_hand = agents.PSRL(prior).init(agents.Task.of(problem, 1))
    many = jp.Log(*np.tile([[0], [0], [0.3], [0]], 10_000))
    assert abs(agents.PSRL().update(by_hand, many).posterior.rewards.wins.item() - 3000) < 4 * np.sqrt(2100)


@pytest.mark.parametrize(
    ("agent", "problem", "message"),
    [
        (agents.KLUCB(), NORMAL, "KLUCB needs bounded rewards"),
        (agents.KLUCB(), jp.priors.dirichlet_normal(1, 2, 1), "KLUCB needs bounded rewards"),
        (agents.UCB1(), jp.envs.chain(3), "UCB1 plays bandits.*3 states"),
        (agents.IDS(), jp.envs.chain(3), "IDS plays bandits"),
        (agents.BayesUCB(), jp.envs.plus_minus_bandit(), "BayesUCB needs a Conjugate prior, not a Mixture"),
        (agents.BayesUCB(), jp.priors.dirichlet_normal_gamma(1, 2, 1), "not Normal-Gamma"),
        (agents.BayesUCB(jp.priors.beta_bernoulli(2)), COINS, "2 actions.*3 actions"),
        (agents.PSRL(jp.priors.beta_bernoulli(3)), jp.envs.gaussian_bandit([0, 1, 2], 0), "from 0 to 1, not 0 to 2"),
    ],
)
def test_problems_that_an_agent_cannot_handle_are_refused_by_name(agent, problem, message):
    with pytest.raises(ValueError, match=message):
        jp.simulate(agent, problem, episodes=1)
