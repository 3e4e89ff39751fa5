import gymnasium
import numpy as np
import pytest
from reference import assert_mean

import jaxpsrl as jp


def make(name, **options):
    """The newest version, whose number differs between releases of Gymnasium."""
    return gymnasium.make(max(key for key in gymnasium.registry if key.startswith(f"{name}-")), **options)


def test_frozen_lake_merges_a_successor_that_is_listed_twice():
    mdp = jp.envs.from_gymnasium(make("FrozenLake"), horizon=100)
    assert mdp.states == 16
    assert mdp.transitions[0, 0, np.array([0, 4])].tolist() == pytest.approx([2 / 3, 1 / 3])


def test_cliff_walking_stops_paying_at_the_goal():
    mdp = jp.envs.from_gymnasium(make("CliffWalking"), horizon=50)
    assert (mdp.states, jp.solve(mdp).value, mdp.reward_range.tolist()) == (49, -13, [-100, 0])


@pytest.mark.parametrize(
    ("name", "options"), [("FrozenLake", {}), ("CliffWalking", {"is_slippery": True}), ("Taxi", {})]
)
def test_the_optimal_policy_earns_its_value_in_the_real_environment(name, options):
    env, horizon = make(name, **options), 40
    best = jp.solve(jp.envs.from_gymnasium(env, horizon))
    policy, totals = np.asarray(best.policy), np.zeros(1000)
    for episode in range(len(totals)):
        state, _ = env.reset(seed=episode)
        for actions in policy:
            state, reward, ended, _, _ = env.step(int(actions[state]))
            totals[episode] += reward
            if ended:
                break
    assert_mean(totals, best.value)


def test_environments_with_no_faithful_table_are_refused():
    with pytest.raises(ValueError, match="CartPoleEnv has no table"):
        jp.envs.from_gymnasium(make("CartPole"), 10)
    with pytest.raises(ValueError, match="fickle_passenger"):
        jp.envs.from_gymnasium(make("Taxi", fickle_passenger=True), 10)
