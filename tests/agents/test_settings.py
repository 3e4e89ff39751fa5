"""Every agent honours the allowed actions, the discount and the terminal rewards."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean

import jaxpsrl as jp
from jaxpsrl import agents

NAMES = {"state_names": ["start", "slow", "rich", "prize", "dull"], "action_names": ["a", "b", "c", "d"]}
ALLOWED = np.array([[1, 0, 1, 1], [0, 1, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0]], bool)


def crossroads(**changes):
    """From the start, a is best. Without the discount c would be, and without the terminal reward d."""
    after = np.array([[3, 0, 1, 4], [0, 2, 1, 0], [2] * 4, [3] * 4, [4] * 4])[..., None]
    rewards = np.array([[0.8, 9, 0, 1], [9, 0.6, 0, 9], [9, 9, 9, 1], [0, 9, 9, 9], [9, 0, 9, 9]])
    options = {"allowed": ALLOWED, "discount": 0.5, "terminal_rewards": {"rich": 4, "prize": 4}}
    return jp.from_successors(after, np.ones(after.shape), rewards, 3, **NAMES | options | changes)


ON_MDPS = [
    agents.PSRL(),
    agents.Greedy(jp.priors.dirichlet_normal(mean=1, noise_std=0, concentration=1e-3), epsilon=0.02),
    agents.GaussianPSRL(scale=0.5),
    agents.OptimisticPSRL(samples=2),
    agents.BOLT(),
    agents.BEB(),
    agents.KLearning(scale=0.01),
    agents.UCBVI(scale=0.1),
    agents.UCRL2(scale=0.02),
    agents.RLSVI(),
    agents.OptimisticQLearning(scale=0.1),
]
ON_BANDITS = [agents.PSRL(), agents.UCB1(), agents.BayesUCB(), agents.IDS(samples=16), agents.Gittins(discount=0.8)]


def name(agent):
    return type(agent).__name__


@pytest.mark.parametrize("agent", ON_MDPS, ids=name)
def test_agents_learn_the_best_allowed_policy(agent):
    mdp, episodes = crossroads(), 600
    result = jp.simulate(agent, mdp, episodes=episodes, runs=64, keep=["trajectories", "realised_regret", "imagined"])
    assert ALLOWED[result.states, result.actions].all()
    assert (result.actions[:, -50:, 0] == 0).mean() > 0.8
    best = 0.8 + 4 / 8
    assert result.imagined[:, -50:].mean() == pytest.approx(best, abs=0.15)
    np.testing.assert_allclose((result.realised_regret + result.reward)[:, -1], episodes * best, rtol=1e-5)
    assert_mean((result.regret + result.reward)[:, -1], episodes * best, 1e-3)


def test_the_search_finds_the_best_allowed_action():
    mdp = crossroads()
    knows = jp.priors.dirichlet_normal(like=mdp, known_support=True, mean=mdp.rewards, std=0)
    result = jp.simulate(agents.BAMCP(knows, 300, discount=1), mdp, episodes=1, runs=32, keep="trajectories")
    assert (result.actions == 0).all()
    np.testing.assert_allclose(result.reward, 0.8 + 4 / 8, rtol=1e-6)


def test_the_crossroads_tell_the_settings_apart():
    changes = {}, {"discount": 1}, {"terminal_rewards": None}
    assert [int(jp.solve(crossroads(**change)).policy[0, 0]) for change in changes] == [0, 2, 3]


@pytest.mark.parametrize("agent", ON_BANDITS, ids=name)
def test_a_forbidden_arm_is_never_pulled_and_the_others_tie(agent):
    bandit = jp.make_mdp(np.ones((1, 3, 1)), [[0.2, -np.inf, 0.4]], 1, bernoulli=True)
    pulled = jp.simulate(agent, bandit, episodes=10, runs=2000, keep="trajectories").actions.values
    assert (pulled != 1).all()
    assert_mean(pulled[:, 0, 0] == 0, 0.5)


def test_dithering_is_uniform_over_the_allowed_actions():
    result = jp.simulate(agents.Greedy(epsilon=1), crossroads(), episodes=1, runs=1, keep="policy")
    np.testing.assert_allclose(result.policy[0, 0], ALLOWED / ALLOWED.sum(1, keepdims=True))
    assert result.policy.sel(state="slow", action="b").values.tolist() == [[0.5] * 3]


@dataclasses.dataclass(frozen=True)
class Careless(agents.Agent):
    def init(self, task):
        return task.allowed.argmax(-1)

    def policy(self, first, key):
        return jnp.stack([first, first, first.at[2].set(1)])

    def update(self, first, steps):
        return first


@dataclasses.dataclass(frozen=True)
class CarelessAtEachStep(agents.StepAgent):
    init, update = Careless.init, Careless.update

    def act(self, first, stage, position, key):
        return jnp.int32(0) + 2 * (stage == 0)


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (Careless(), "Careless.policy chooses action 'b' at state 'rich', where it is not allowed"),
        (CarelessAtEachStep(), "CarelessAtEachStep.act chooses action 'a' at state 'slow'"),
    ],
    ids=["policy", "act"],
)
def test_a_forbidden_choice_is_refused_by_name(agent, message):
    with pytest.raises(ValueError, match=message):
        jp.simulate(agent, crossroads(), episodes=2, runs=1)


def test_the_exact_planner_agrees_with_a_search_over_histories():
    rng, episodes, horizon, discount = np.random.default_rng(0), 2, 2, 0.6
    alpha, rewards, terminal = rng.uniform(0.2, 1, (2, 3, 2)), rng.random((2, 3)), np.array([0, 2.0])
    allowed = np.array([[[1, 1, 0], [1, 0, 1]], [[0, 1, 1], [1, 1, 0]]], bool)
    known = {"allowed": allowed, "discount": discount, "terminal_rewards": terminal}
    prior = jp.priors.dirichlet_normal(2, 3, horizon, concentration=alpha, mean=rewards, std=0, **known)

    @functools.cache
    def value(step, state, seen):
        if step == episodes * horizon:
            return 0
        stage, q = step % horizon, []
        for action in np.flatnonzero(allowed[stage, state]):
            weights = alpha[state, action] + [seen.count((state, action, after)) for after in range(2)]
            ends, later = stage == horizon - 1, np.zeros(2)
            for after in range(2):
                later[after] = value(step + 1, 0 if ends else after, (*seen, (state, action, after)))
            later += ends * discount**horizon * terminal
            q.append(discount**stage * rewards[state, action] + weights @ later / weights.sum())
        return max(q)

    best = jp.bayes_optimal(prior, episodes=episodes)
    assert best.value == pytest.approx(value(0, 0, ()), rel=1e-6)
    played = jp.simulate(agents.BayesOptimal(), prior, episodes=episodes, runs=20_000)
    assert_mean(played.reward[:, -1], best.value)
    assert_mean(played.regret[:, -1], best.regret, best.regret_stderr)


def test_the_least_regret_of_a_sparse_mixture_counts_its_setting():
    members = [crossroads(), crossroads().replace(rewards=crossroads().rewards.at[0, 2].set(0.5))]
    best = jp.bayes_optimal(jp.priors.mixture(members), episodes=30)
    # One try of c, which loses in the first member, tells them apart.
    q = np.asarray(jp.solve(members[0]).q)[0, 0]
    assert best.regret == pytest.approx((q[0] - q[2]) / 2, rel=1e-4)


def test_the_gradient_by_epsilon_is_that_of_the_exact_regret():
    mdp = crossroads()
    knows = jp.priors.mixture([mdp])

    def regret(epsilon):
        greedy = jax.nn.one_hot(jp.solve(mdp).policy, 4)
        return jp.solve(mdp).value - jp.evaluate(
            mdp, (1 - epsilon) * greedy + epsilon * ALLOWED / ALLOWED.sum(1)[:, None]
        )

    found = jp.regret_gradient(jax.random.key(0), agents.Greedy(knows, 0.3), mdp, episodes=1, runs=8, by="epsilon")
    assert found.gradient["epsilon"] == pytest.approx(float(jax.grad(regret)(0.3)), rel=1e-4)
