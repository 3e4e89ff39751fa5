"""`jax.grad` of `bayes_regret` against central differences of its value, for every source of a gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import random_model

import jaxpsrl as jp
from jaxpsrl import agents, priors

STEP, KEYS, EPISODES = 0.15, 32, 3
SIZES = 2, 2, 2
P, R = random_model(1, 2, 2)
FAMILY = [jp.make_mdp(P, r, horizon=2, reward_std=0.5) for r in (R, 1 - R, R * [1, 0.5])]
BANDIT = priors.dirichlet_normal(1, 2, 1, mean=[[0.5, 0]])
exp = jnp.exp


def pair(x):
    """Different entries for the two actions, so that errors cannot cancel by symmetry."""
    return jnp.stack([x, 0 * x])


def normal_gamma(t):
    strength, shape, rate = exp(t[1:])
    prior = priors.dirichlet_normal_gamma(1, 2, 1, mean=pair(t[0]), strength=strength / 2, shape=2 * shape, rate=rate)
    return agents.PSRL(prior), BANDIT


def staged_beta(t):
    moves = exp(jnp.stack([pair(2 * t[0]), jnp.zeros(2)])) / 2
    prior = priors.dirichlet_beta(
        *SIZES, concentration=moves, alpha=exp(t[1]), beta=exp(pair(t[2])), stage_dependent=True
    )
    return agents.PSRL(prior), jp.make_mdp([[[0.1, 0.9], [0.9, 0.1]]] * 2, [[0.1, 0.2], [0.9, 0.7]], 2, bernoulli=True)


def mixture_of_agent_and_truth(t):
    believed, true = (priors.mixture(FAMILY, jax.nn.softmax(jnp.append(pair(2 * x), -1.0))) for x in t)
    return agents.PSRL(believed), true


def believed_generating_prior(t):
    moves = exp(pair(t[0])) / 2
    prior = priors.dirichlet_normal(
        *SIZES, concentration=moves, mean=pair(t[1] + 1), std=exp(t[2]), noise_std=exp(t[3])
    )
    return agents.PSRL(), prior


def noise_of_an_mdp(t):
    """It also sets the reward scale, and so the default prior."""
    return agents.PSRL(), jp.make_mdp(P, np.stack([R, 1 - R], -1) * [1, 0.1], horizon=2, reward_std=exp(t[0]))


def epsilon_on_a_batch(t):
    return agents.Greedy(epsilon=0.2 * exp(t[0])), jp.stack(FAMILY)


def soft_q_and_its_prior(t):
    prior = priors.dirichlet_normal(1, 2, 1, mean=pair(t[1]), noise_std=exp(t[2]))
    # The truth's deviation also acts through the reward scale, which the temperature is measured in.
    return agents.SoftQLearning(prior, 0.05 * exp(t[0])), priors.dirichlet_normal(1, 2, 1, std=exp(t[3]))


def k_learning_with_a_mixture(t):
    truth = jp.envs.plus_minus_bandit(3)
    prior = priors.mixture(truth.members, jax.nn.softmax(pair(t[2] - 2)))
    return agents.KLearning(prior, scale=exp(t[0]), temperature=exp(t[1])), truth


def k_learning_and_its_prior(t):
    """The prior also acts through the temperature that it makes best."""
    prior = priors.dirichlet_normal(1, 2, 1, mean=pair(t[0] + 1), noise_std=2 * exp(t[1] / 3))
    return agents.KLearning(prior), jp.envs.gaussian_bandit([0, 1])


def gaussian_psrl(t):
    prior = priors.dirichlet_normal(*SIZES, mean=pair(t[1] / 4 + 1), std=exp(t[2]))
    return agents.GaussianPSRL(prior, scale=0.3 * exp(t[0])), FAMILY[1]


def rlsvi(t):
    return agents.RLSVI(scale=exp(t[0])), jp.envs.bernoulli_bandit([1, 0])


def optimistic_psrl(t):
    prior = priors.dirichlet_beta(*SIZES, alpha=exp(pair(t[1])))
    mdp = jp.make_mdp([[[1, 0], [0, 1]]] * 2, [[0, 0.1], [1, 0.8]], 2, bernoulli=True)
    return agents.OptimisticPSRL(prior, samples=2, pseudo_count=exp(t[0])), mdp


CASES = [
    (normal_gamma, 4, 2**14),
    (staged_beta, 3, 2**12),
    (mixture_of_agent_and_truth, 2, 2**15),
    (believed_generating_prior, 4, 2**12),
    (noise_of_an_mdp, 1, 2**15),
    (epsilon_on_a_batch, 1, 2**12),
    (soft_q_and_its_prior, 4, 2**13),
    (k_learning_with_a_mixture, 3, 2**13),
    (k_learning_and_its_prior, 2, 2**12),
    (gaussian_psrl, 3, 2**13),
    (rlsvi, 1, 2**16),
    (optimistic_psrl, 2, 2**14),
]


@pytest.mark.parametrize(("build", "count", "runs"), CASES, ids=[case[0].__name__ for case in CASES])
def test_the_gradient_matches_central_differences(build, count, runs):
    @jax.jit
    @jax.value_and_grad
    def regret(t, key):
        return jp.bayes_regret(key, *build(t), episodes=EPISODES, runs=runs)

    gradients, differences, shifts = [], [], STEP * np.eye(count, dtype=np.float32)
    for key in jax.random.split(jax.random.key(0), KEYS):
        gradients.append(regret(0 * shifts[0], key)[1])
        differences.append([(float(regret(t, key)[0]) - float(regret(-t, key)[0])) / (2 * STEP) for t in shifts])
    gaps = np.array(gradients) - differences
    errors, expected = gaps.std(0, ddof=1) / np.sqrt(KEYS), np.mean(differences, 0)
    assert (abs(gaps.mean(0)) < 4 * errors).all()
    largest = abs(expected).argmax()
    assert 4 * errors[largest] < 0.1 * abs(expected[largest])
