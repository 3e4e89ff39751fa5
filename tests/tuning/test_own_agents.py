"""The gradient of a user's agent or prior, against closed forms, and where it must be refused."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxpsrl as jp

KEY = jax.random.key(0)
ARMS = jp.make_mdp([[[1], [1]]], [[1, 0]], horizon=1)
"""Regret is the number of pulls of arm 1."""


@dataclass(frozen=True)
class Own(jp.agents.Agent):
    """`choose(x, state, key)` gives the arm, or the probability of arm 1."""

    x: Any
    choose: Any
    first: Any = lambda x, task: ()
    learn: Any = lambda x, state, steps: state

    def init(self, task):
        return self.first(self.x, task)

    def policy(self, state, key):
        choice = jnp.asarray(self.choose(self.x, state, key))
        is_chance = jnp.issubdtype(choice.dtype, jnp.floating)
        return jnp.stack([1 - choice, choice])[None, None] if is_chance else choice.reshape(1, 1)

    def update(self, state, steps):
        return self.learn(self.x, state, steps)


def slope(function, x):
    return (function(x + 1e-5) - function(x - 1e-5)) / 2e-5


def assert_gradient(agent, exact, episodes=1, problem=ARMS, runs=2**16):
    found = jp.regret_gradient(KEY, agent, problem, episodes=episodes, runs=runs, by="x")
    assert abs(found.value - exact(agent.x)) < 4 * found.value_stderr + 1e-5
    assert abs(found.gradient["x"] - slope(exact, agent.x)) < 4 * found.stderr["x"] + 1e-4
    assert 4 * found.stderr["x"] < 0.1 * abs(slope(exact, agent.x))


def in_a_scan(x, _, key):
    draws = jax.lax.map(lambda key: jp.random.normal(key, x), jax.random.split(key, 3))
    return jax.lax.cond(draws[0] > 0, lambda: draws[1:].sum() > 0, lambda: jp.random.normal(key, 2 * x) > 0)


CASES = {
    "probability": (lambda x, *_: jax.nn.sigmoid(x), special.expit),
    "normal": (lambda x, _, key: jp.random.normal(key, 0.3, x) > 0, lambda x: stats.norm.cdf(0.3 / x)),
    "beta": (lambda x, _, key: jp.random.beta(key, x, 2.0) > 0.3, lambda x: stats.beta.sf(0.3, x, 2)),
    "gamma": (lambda x, _, key: jp.random.loggamma(key, x) > 0, lambda x: stats.gamma.sf(1, x)),
    "dirichlet": (
        lambda x, _, key: jp.random.dirichlet(key, jnp.stack([x, 1, 1]))[0] > 0.3,
        lambda x: stats.beta.sf(0.3, x, 2),
    ),
    "categorical": (lambda x, _, key: jp.random.categorical(key, jnp.stack([1 - x**2, x**2])), np.square),
    "vmap": (
        lambda x, _, key: jax.vmap(lambda key: jp.random.normal(key, x))(jax.random.split(key)).min() > 0,
        lambda x: stats.norm.cdf(x) ** 2,
    ),
    "scan and cond": (
        in_a_scan,
        lambda x: stats.norm.cdf(x) * stats.norm.cdf(2**0.5 * x) + stats.norm.sf(x) * stats.norm.cdf(2 * x),
    ),
    "both ways": (lambda x, _, key: x * (jp.random.normal(key, x) > 0), lambda x: x * stats.norm.cdf(x)),
    "jax's own noise": (lambda x, _, key: x**2 * jax.random.uniform(key), lambda x: x**2 / 2),
}


@pytest.mark.parametrize("case", CASES)
def test_one_episode_has_its_closed_form(case):
    choose, exact = CASES[case]
    assert_gradient(Own(0.6, choose), exact)


def test_a_draw_in_init_counts_for_the_whole_run():
    agent = Own(0.6, lambda x, state, key: state > 0, lambda x, task: jp.random.normal(task.key, x))
    assert_gradient(agent, lambda x: 3 * stats.norm.cdf(x), episodes=3)


def test_a_learning_rate_acts_through_the_state_and_the_actions():
    def learn(rate, preference, steps):
        return preference + rate * (1 - 3 * steps.rewards[0]) * (1 + preference**2)

    def exact(rate, preference=0.0, left=3):
        if not left:
            return 0
        chance, step = special.expit(preference), rate * (1 + preference**2)
        return chance * (1 + exact(rate, preference + step, left - 1)) + (1 - chance) * exact(
            rate, preference - 2 * step, left - 1
        )

    agent = Own(0.6, lambda x, state, key: jax.nn.sigmoid(state), lambda *_: 0.0, learn)
    assert_gradient(agent, exact, episodes=3, runs=2**20)


@dataclass(frozen=True)
class Thompson(jp.agents.Agent):
    alpha: Any

    def init(self, task):
        return self.alpha, jnp.ones(2)

    def policy(self, state, key):
        return jp.random.beta(key, *state).argmax().reshape(1, 1)

    def update(self, state, steps):
        wins, losses = state
        return wins.at[steps.actions].add(steps.rewards), losses.at[steps.actions].add(1 - steps.rewards)


def test_counts_added_to_a_parameter_give_the_built_in_agents_gradient():
    alpha, arms = jnp.array([0.7, 2.0]), jp.envs.bernoulli_bandit([0.7, 0.3])
    own, ours = (
        jp.regret_gradient(KEY, agent, arms, episodes=8, runs=2**16, by="alpha")
        for agent in (Thompson(alpha), jp.agents.PSRL(jp.priors.beta_bernoulli(2, alpha)))
    )
    errors = np.hypot(own.stderr["alpha"], ours.stderr["alpha"])
    assert (abs(own.gradient["alpha"] - ours.gradient["alpha"]) < 4 * errors).all()
    assert (4 * errors < 0.1 * abs(ours.gradient["alpha"])).all()


@dataclass(frozen=True)
class Gap(jp.priors.Prior):
    """Arm 0 is better by a Beta(x, 1) draw."""

    x: Any
    sizes = ARMS.sizes

    def sample(self, key):
        return ARMS.replace(rewards=ARMS.rewards * jp.random.beta(key, self.x, 1.0))

    def mean(self):
        return ARMS

    def update(self, steps):
        return self

    def log_density(self, mdp):
        raise NotImplementedError


def test_a_users_prior_has_a_gradient_as_the_problem():
    found = jax.grad(lambda x: jp.bayes_regret(KEY, Own(1.0, lambda x, *_: x), Gap(x), episodes=1, runs=2**17))(2.0)
    assert found == pytest.approx(1 / 9, abs=2e-3)  # four standard errors


def test_a_value_that_a_function_closes_over_has_one_too():
    def regret(y):
        return jp.bayes_regret(KEY, Own(1.0, lambda *_: y**2), ARMS, episodes=2, runs=8)

    assert jax.grad(regret)(0.5) == pytest.approx(2)


@pytest.mark.parametrize(
    "agent",
    [
        Own(0.6, lambda x, _, key: jax.random.normal(key) + x > 0),
        Own(0.6, lambda x, _, key: (jp.random.normal(key, x, shape=2) + jnp.stack([x, 0])).argmax()),
        Own(0.6, lambda x, _, key: jax.lax.stop_gradient(x) + jax.random.normal(key) > 0),
        Own(0.6, lambda x, _, key: jnp.floor(x + jax.random.uniform(key))),
        Own(0.6, lambda x, _, key: x * (jnp.maximum(jax.random.uniform(key), x) - x == 0)),
        Own(0.6, lambda x, _, key: jp.random.normal(key, jnp.round(x)) > 0),
        Own(0.6, lambda x, state, key: x * (state > 1), lambda *_: 0.0, lambda x, state, steps: state + x),
        Own(0.6, lambda x, _, key: jax.lax.sort((jnp.stack([x, jax.random.uniform(key)]), jnp.arange(2.0)))[1][0]),
    ],
)
def test_a_parameter_that_also_moves_a_jump_is_refused(agent):
    with pytest.raises(ValueError, match=r"Own has no gradient by its x: it moves an argmax.*jp\.tune"):
        jp.regret_gradient(KEY, agent, ARMS, episodes=3, runs=8)


@pytest.mark.parametrize(
    "agent",
    [
        Own(0.5, lambda x, pulls, key: (x - 0.5) / (1 + pulls), lambda *_: 0, lambda x, n, steps: n + steps.actions[0]),
        Own(0.5, lambda x, _, key: jp.random.normal(key, x, 0.0) > 0),
    ],
)
def test_a_parameter_that_moves_something_certain_is_refused(agent):
    with pytest.raises(ValueError, match=r"no gradient by its x where.*nothing random"):
        jp.regret_gradient(KEY, agent, ARMS, episodes=2, runs=8)
