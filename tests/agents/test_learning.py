import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean, assert_same_mean, learn, random_model

import jaxpsrl as jp
from jaxpsrl.agents import PSRL, Greedy, Task

AGENTS = pytest.mark.parametrize("agent", [PSRL(), Greedy(epsilon=0.1)], ids=["psrl", "greedy"])


def total(agent, problem, episodes, runs=4096):
    return jp.simulate(agent, problem, episodes=episodes, runs=runs).regret.values[:, -1]


@pytest.mark.parametrize("epsilon", [None, 0.0, 0.1])
def test_regret_on_a_chain_matches_numpy(epsilon):
    chain = jp.envs.chain(5)
    model = (np.float64(x) for x in (chain.transitions, chain.rewards, chain.reward_std))
    expected = learn(np.random.default_rng(0), *model, horizon=5, episodes=100, runs=4000, epsilon=epsilon)
    assert_same_mean(total(PSRL() if epsilon is None else Greedy(epsilon=epsilon), chain, 100), expected)


@pytest.mark.parametrize(
    ("agent", "problem", "expected", "error"),
    [
        (PSRL(), jp.envs.bernoulli_bandit([0.9, 0.8, 0.7]), 11.15, 0.15),
        (Greedy(), jp.envs.bernoulli_bandit([0.9, 0.8, 0.7]), 75.0, 0.8),
        (PSRL(), jp.priors.beta_bernoulli(3), 10.17, 0.13),
        (Greedy(), jp.priors.beta_bernoulli(3), 35.9, 0.8),
    ],
)
def test_bandit_regret_matches_reference_values(agent, problem, expected, error):
    assert_mean(total(agent, problem, 1000), expected, error)


def test_bayes_regret_matches_a_reference_value():
    agent = PSRL(jp.priors.dirichlet_normal(3, 2, 3, concentration=0.5))
    assert_mean(total(agent, jp.priors.dirichlet_normal(3, 2, 3), 6, runs=200_000), 6.576, 0.006)


@pytest.mark.parametrize(
    "prior",
    [
        jp.priors.dirichlet_normal(3, 2, 4, noise_std=2),
        jp.priors.dirichlet_normal_gamma(3, 2, 4, shape=3, rate=2),
        jp.priors.dirichlet_beta(3, 2, 4, stage_dependent=True),
    ],
    ids=["normal", "normal-gamma", "beta"],
)
def test_sampled_and_true_mdps_have_the_same_mean_value_after_every_episode(prior):
    def gaps(key, agent):
        for_truth, key = jax.random.split(key)
        truth = prior.sample(for_truth)
        tables = truth.transitions, truth.rewards, truth.reward_std
        by_stage = tables if prior.sizes.stage_dependent else [jnp.stack([x] * 4) for x in tables]

        def step(s, inputs):
            actions, key, p, r, std = inputs
            a, (for_move, for_reward) = actions[s], jax.random.split(key)
            after = jax.random.choice(for_move, 3, p=p[s, a])
            coin, noisy = jax.random.bernoulli(for_reward, r[s, a]), r[s, a] + std[s, a] * jax.random.normal(for_reward)
            return after, jp.Trajectory(s, a, jnp.where(truth.bernoulli, coin, noisy), after)

        def episode(belief, key):
            for_sample, for_play = jax.random.split(key)
            plan = agent.plan(belief, for_sample)
            steps = jax.lax.scan(step, 0, (plan.policy, jax.random.split(for_play, 4), *by_stage))[1]
            return agent.update(belief, steps), plan.value - jp.solve(truth).value

        return jax.lax.scan(episode, agent.init(Task.of(prior, 20)), jax.random.split(key, 20))[1]

    run, keys = jax.jit(jax.vmap(gaps, (0, None))), jax.random.split(jax.random.key(0), 10_000)
    assert_mean(run(keys, PSRL()), 0)
    wrong = prior.replace(transitions=prior.transitions.replace(concentration=jnp.float32(3)))
    with pytest.raises(AssertionError):
        assert_mean(run(keys, PSRL(wrong)), 0)


@pytest.mark.parametrize("agent", [PSRL(), Greedy(), PSRL(jp.priors.dirichlet_normal(1, 2, 1, std=0))])
def test_two_untried_arms_are_each_pulled_first_in_half_of_the_runs(agent):
    assert_mean(total(agent, jp.envs.bernoulli_bandit([1, 0]), 1, runs=10_000), 0.5)


@AGENTS
@pytest.mark.parametrize(("shift", "scale"), [(-5, 1), (0, 1000), (7000, 1), (-3000, 2000), (0, 1e-9)])
def test_default_agents_learn_alike_at_any_shift_and_scale_of_the_rewards(agent, shift, scale):
    p, r = random_model(0, 5, 2)

    def regret(shift, scale):
        return total(agent, jp.make_mdp(p, shift + scale * r, horizon=5, reward_std=scale / 2), 100) / scale

    assert_same_mean(regret(shift, scale), regret(0, 1))


@AGENTS
@pytest.mark.parametrize("reward", [0, -3.3])
def test_equal_rewards_leave_no_regret(agent, reward):
    p, r = random_model(0, 5, 2)
    result = jp.simulate(agent, jp.make_mdp(p, np.full_like(r, reward), horizon=5), episodes=10)
    assert not result.regret.any()
    np.testing.assert_allclose(result.reward[:, -1], 50 * reward, rtol=1e-6)


def test_epsilon_greedy_is_scored_as_a_randomised_policy():
    knows = jp.priors.dirichlet_normal(1, 2, 1, mean=[1, 0], std=0)
    regret = total(Greedy(knows, epsilon=0.2), jp.envs.bernoulli_bandit([1, 0]), 50)
    np.testing.assert_allclose(regret, 50 * 0.1, rtol=1e-6)


def test_the_default_belief_uses_only_the_reward_range_and_scale():
    p, r = random_model(0, 4, 2)
    belief = (
        PSRL()
        .init(Task.of(jp.make_mdp(p, r, horizon=3, reward_range=(-2, 3), reward_std=7 * r / r.max()), 10))
        .posterior
    )
    rewards = belief.rewards
    assert (belief.transitions.concentration, rewards.mean, rewards.std, rewards.noise_std) == (0.25, -2, 7, 7)


def test_unsuitable_arguments_are_refused():
    with pytest.raises(ValueError, match=r"prior has 4 states, 2 actions and horizon 5.*problem has 5 states"):
        total(PSRL(jp.priors.dirichlet_normal(4, 2, 5)), jp.envs.chain(5), 1)
    with pytest.raises(ValueError, match="Bernoulli rewards needs bounded rewards"):
        total(PSRL(jp.priors.dirichlet_beta(5, 2, 5)), jp.envs.chain(5), 1)
    with pytest.raises(ValueError, match=r"epsilon is 1\.5"):
        Greedy(epsilon=1.5)
    with pytest.raises(TypeError, match="prior must come from"):
        Greedy(0.1)
