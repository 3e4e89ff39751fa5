"""Scoring and playing, through agents whose policy is known."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import in_runs, keys
from reference import assert_mean, induct, random_model

import jaxpsrl as jp
from jaxpsrl.simulation.world import World


@dataclass(frozen=True)
class Fixed(jp.agents.Agent):
    choices: Any

    def init(self, task):
        return ()

    def policy(self, state, key):
        # Each run must have a policy of its own, or it would be scored once for all.
        return jnp.where(jax.random.uniform(key) < 2, self.choices, 0)

    def update(self, state, trajectory):
        return state


@pytest.mark.parametrize(
    ("states", "actions", "staged", "successors", "batch"),
    [
        (5, 3, False, None, False),
        (5, 3, True, None, True),
        (2, 40, False, None, False),
        (12, 2, True, 3, False),
        (30, 2, False, None, False),
        (40, 2, False, 5, True),
        (70, 4, True, None, False),
        (120, 2, False, None, True),
        (120, 2, False, 2, False),
    ],
)
def test_regret_is_exact_and_reward_has_the_right_mean_in_every_layout(states, actions, staged, successors, batch):
    rng, horizon = np.random.default_rng(0), 6
    p, _ = random_model(1, states, actions, (horizon,) * staged, successors)
    by_move, initial = rng.normal(size=p.shape), rng.dirichlet(np.ones(states))
    r = (p * by_move).sum(-1)
    mdp = jp.make_mdp(p, by_move, horizon, initial, reward_std=0.1)
    best = initial @ induct(p, r, horizon)[1]
    choices, mixed = rng.integers(actions, size=(horizon, states)), rng.dirichlet(np.ones(actions), (horizon, states))
    for agent, weights in (Fixed(choices), np.eye(actions)[choices]), (Fixed(mixed), mixed):
        result = jp.simulate(agent, jp.stack([mdp]) if batch else mdp, episodes=200, runs=100).squeeze()
        value = initial @ induct(p, r, horizon, weights)[1]
        np.testing.assert_allclose(result.regret / result.episode, best - value, rtol=1e-5)
        assert_mean(result.reward[:, -1] / 200, value)


@pytest.mark.parametrize("mdp", [jp.envs.river_swim(), jp.envs.chain(10), jp.make_mdp(*random_model(0, 30, 3), 20)])
def test_the_optimal_policy_has_exactly_no_regret(mdp):
    assert not jp.simulate(Fixed(jp.solve(mdp).policy), mdp, episodes=20, runs=32).regret.any()


@pytest.mark.parametrize("sparse", [False, True])
def test_steps_follow_the_model_and_impossible_ones_never_happen(sparse):
    p, r = random_model(2, 13, 2, successors=3)
    initial, runs = p[0, 0], 100_000
    mdp = jp.make_mdp(p, r, horizon=2, initial=initial, reward_std=2 * r)
    world = jp.compiled(World.of)(mdp, mdp.short_lists() if sparse else None)
    steps = in_runs(lambda key: world.play(jnp.tile(jnp.array([0.3, 0.7]), (2, 13, 1)), key), keys(runs))
    steps = jax.tree.map(lambda x: np.asarray(x).T, steps)
    s, a, after = steps.states, steps.actions, steps.next_states
    np.testing.assert_array_equal(s[1], after[0])
    assert p[s, a, after].all()
    assert_mean(s[0, :, None] == np.arange(13), initial)
    assert_mean(a.T, 0.7)
    assert_mean((after[1, :, None] == np.arange(13)) - p[s[1], a[1]], 0)
    z = (steps.rewards - r[s, a]) / (2 * r[s, a])
    assert_mean(np.c_[z[0], z[0] ** 2, z[0] * z[1], z[0] * (a[0] - 0.7)], [0, 1, 0, 0])


@pytest.mark.parametrize("bernoulli", [False, True])
def test_a_reward_that_depends_on_the_next_state_is_paid_that_way(bernoulli):
    mdp = jp.make_mdp(np.full((2, 1, 2), 0.5), [[[0, 1]], [[0, 1]]], horizon=1, bernoulli=bernoulli)
    reward = jp.simulate(jp.agents.PSRL(), mdp, episodes=1).reward.values
    assert set(reward.ravel()) == {0, 1}
    assert_mean(reward, 0.5)


def test_regret_summed_over_ten_million_episodes_stays_right():
    bandit = jp.make_mdp([[[1], [1]]], [[0.3, 0.2]], horizon=1)
    result = jp.simulate(Fixed(np.array([[1]])), bandit, episodes=10**7, runs=1)
    np.testing.assert_allclose(result.regret[0], 0.1 * result.episode, rtol=1e-6)
    np.testing.assert_allclose(result.reward[0], 0.2 * result.episode, rtol=1e-6)


@pytest.mark.parametrize("plan", [np.full((3, 3), 2), np.full((3, 3), 0.5), np.full((3, 3, 2), 0.4)])
def test_an_invalid_policy_stops_the_simulation(plan):
    with pytest.raises(ValueError, match=r"Fixed\.policy is invalid in episode 1 of run"):
        jp.simulate(Fixed(plan), jp.envs.chain(3), episodes=5, runs=4)


def test_a_policy_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match=r"policy from Fixed\.policy has shape \(3,\)"):
        jp.simulate(Fixed(np.zeros(3, int)), jp.envs.chain(3), episodes=5, runs=4)
