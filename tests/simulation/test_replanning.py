"""A user's agent that acts step by step."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean, random_model

import jaxpsrl as jp

MDP = jp.make_mdp(*random_model(0, 3, 2, stages=(4,)), initial=[0.5, 0.25, 0.25], reward_std=1)
TABLE = np.random.default_rng(1).integers(2, size=(4, 3))


@dataclass(frozen=True)
class ByStep(jp.agents.StepAgent):
    table: np.ndarray

    def init(self, task):
        return task.belief()

    def act(self, state, stage, position, key):
        return self.table[stage, position]

    def update(self, state, step):
        return state.update(step)


@dataclass(frozen=True)
class ByEpisode(jp.agents.Agent):
    def init(self, task):
        return task.belief()

    def policy(self, state, key):
        return jnp.asarray(TABLE)

    def update(self, state, trajectory):
        return state.update(trajectory)


def run(agent, keep=("trajectories", "agent_state")):
    return jp.simulate(agent, MDP, episodes=5, runs=2000, keep=keep)


def test_it_meets_the_same_luck_and_the_same_mean_regret_as_a_policy():
    stepped, planned = run(ByStep(TABLE)), run(ByEpisode())
    assert stepped.drop_vars("regret").equals(planned.drop_vars("regret"))
    np.testing.assert_array_equal(*(x.agent_state.transitions.counts for x in (stepped, planned)))
    assert_mean(stepped.regret, planned.regret[0])


@pytest.mark.parametrize("action", [-1, 2])
def test_an_invalid_action_is_an_error(action):
    with pytest.raises(ValueError, match="invalid in episode 1"):
        run(ByStep(np.full_like(TABLE, action)))


def test_it_has_no_policy_to_keep():
    with pytest.raises(ValueError, match="replans at every step"):
        run(ByStep(TABLE), keep="policy")
