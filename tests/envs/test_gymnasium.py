from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from reference import assert_mean

import jaxpsrl as jp
from jaxpsrl.sweeps.specification import describe


def make(name, **options):
    """The newest version, whose number differs between releases of Gymnasium."""
    return gymnasium.make(max(key for key in gymnasium.registry if key.startswith(f"{name}-")), **options)


def test_frozen_lake_is_sparse_and_reads_as_the_whole_table():
    mdp = jp.envs.from_gymnasium(make("FrozenLake"), horizon=100)
    assert mdp.successors.shape == (16, 4, 3)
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


def imported(table, horizon=3, **options):
    return jp.envs.from_gymnasium(SimpleNamespace(P=table), horizon, **{"initial": 0} | options)


STAY = [(1.0, 0, 0.0, False)]


@pytest.mark.parametrize("end", [-1, 2, None, "done"])
def test_a_step_that_terminates_may_name_any_state(end):
    mdp = imported([[[(1, end, 2, True)]], [[(1, 1, 5, False)]]])
    assert (mdp.states, jp.solve(mdp).value) == (3, 2)


@pytest.mark.parametrize("row", [{}, [], {0: [], 1: []}])
def test_a_state_in_which_episodes_end_needs_no_actions(row):
    mdp = imported({1: row, np.int64(0): {1: [(1, 1, 3, True)], 0: [(1, 0, 1, False)]}})
    assert (mdp.states, jp.solve(mdp).value, mdp.reward_range.tolist()) == (2, 5, [0, 3])


def test_only_possible_outcomes_set_the_range_and_each_pays_its_own_reward():
    mdp = imported([[[(0.25, 0, 10, False), (0.75, 0, 14, False), (0, 7, -np.inf, True)]], [[(1, 1, 11, False)]]])
    assert (mdp.rewards.tolist(), mdp.reward_range.tolist()) == ([[13], [11]], [10, 14])
    assert mdp.move_rewards[0, 0].tolist() == [10, 14]


@pytest.mark.parametrize("row", [[[(1, 1, -5, False)]], {0: [(1, 1, -5, False)]}, [[(1, 1, -5, False)], []]])
def test_an_action_that_a_state_does_not_list_is_not_allowed(row):
    mdp = imported([row, [[(1, 1, -3, False)], [(1, 0, -1, False)]]])
    assert mdp.allowed.tolist() == [[True, False], [True, True]]
    assert (jp.solve(mdp).value, mdp.reward_range.tolist()) == (-9, [-5, -1])


def test_only_an_episode_that_has_not_terminated_gets_a_terminal_reward():
    table = [[[(0.5, 0, 0, False), (0.5, 1, 2, True)]], [[(1, 1, 0, True)]]]
    mdp = imported(table, horizon=2, discount=0.5, terminal_rewards=[8, 100])
    assert jp.solve(mdp).value == pytest.approx(0.5 * 2 + 0.25 * 0.5 * 2 + 0.25 * 0.25 * 8)


def test_the_start_comes_from_either_attribute_or_the_argument():
    table = [[[(1, 0, 0, False)]], [[(1, -1, 4, True)]]]
    for name in "initial_state_distrib", "isd":
        env = SimpleNamespace(P=table, **{name: [0.75, 0.25]})
        values = [jp.solve(jp.envs.from_gymnasium(env, 2, initial)).value for initial in (None, 0, 1, [0.5, 0.5])]
        assert values == [1, 0, 4, 2]
    with pytest.raises(ValueError, match="initial="):
        imported(table, initial=None)
    with pytest.raises(ValueError, match="initial must be a whole number from 0 to 1"):
        imported(table, initial=2)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[[(1, 1, 0, False)]], []], "state 1 has no outcome for any action"),
        ([[STAY, [(0, 0, 0, False)]]], "state 0, action 1 has only outcomes of probability 0"),
        ([[STAY, [(1, -1, 0, False)]]], "state 0, action 1 leads to -1"),
        ([[[(1, 1, 0, False)]]], "state 0, action 0 leads to 1"),
        ([[[(1, 0.5, 0, False)]]], "leads to 0.5"),
        ({0: [STAY], 2: [STAY]}, "the state 2. Number"),
        ({(0, 0): [STAY]}, r"the state \(0, 0\)"),
        ([{"left": STAY}], r"P\[0\] has the action 'left'"),
        ([[[(1.5, 0, 0, False), (-0.5, 0, 0, False)]]], "action 0 has the probability -0.5"),
        ([[[(0.9, 0, 0, False)]]], "0.9 at state 0, action 0"),
        ([[[(1, 0, np.nan, False)]]], "action 0 has the reward nan"),
        ([[[(1, 0, 0)]]], "action 0 must be a list of"),
        (np.ones((1, 1, 1)), "action 0 must be a list of"),
        ({}, "no outcomes"),
    ],
)
def test_a_table_that_cannot_be_expressed_is_refused_with_the_place(table, message):
    with pytest.raises(ValueError, match=message):
        imported(table)


class Diary(gymnasium.Wrapper):
    def reset(self, **options):
        self.rewards = []
        return self.env.reset(**options)

    def step(self, action):
        state, reward, terminated, truncated, info = super().step(action)
        self.rewards.append(reward)
        return state, reward, terminated, truncated, info | {"steps": len(self.rewards)}


class CountingLake(FrozenLakeEnv):
    steps = 0

    def step(self, action):
        result = super().step(action)
        self.steps += 1
        return result


def test_recorders_and_time_limits_change_nothing():
    wrapped = Diary(wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(make("FrozenLake"), 2)))
    counting, expected = CountingLake(), describe(jp.envs.from_gymnasium(FrozenLakeEnv(), 9))
    for env in wrapped, counting, make("FrozenLake", render_mode="ansi_list"):
        assert describe(jp.envs.from_gymnasium(env, 9)) == expected
    assert counting.steps == 0


class LatePenalty(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        state, reward, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        if self.steps > 10**6:
            reward -= 1
        return state, reward, terminated, truncated, info


class RareSlip(gymnasium.Wrapper):
    def step(self, action):
        if self.np_random.random() < 1e-6:
            action = 0
        return self.env.step(action)


class Teleport(gymnasium.Wrapper):
    def step(self, action):
        self.unwrapped.s = 0
        return self.env.step(action)


class Twice(gymnasium.Wrapper):
    def step(self, action):
        for _ in range(2):
            result = self.env.step(action)
        return result


class CostlyLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, terminated, truncated, info = super().step(action)
        return state, reward - 0.01, terminated, truncated, info


@pytest.mark.parametrize(
    "change",
    [
        lambda env: wrappers.ClipReward(env, 0, 0.5),
        lambda env: wrappers.TransformAction(env, lambda action: 3 - action, env.action_space),
        wrappers.FlattenObservation,
        LatePenalty,
        RareSlip,
        Teleport,
        Twice,
        lambda _: CostlyLake(),
    ],
)
def test_whatever_may_depart_from_the_table_is_refused(change):
    env = change(make("FrozenLake"))
    with pytest.raises(ValueError, match=f"{type(env).__name__} has a step of its own.*table P of its own"):
        jp.envs.from_gymnasium(wrappers.TimeLimit(env, 5), 9)


class Fined(gymnasium.RewardWrapper):
    def __init__(self, env, listed_fine):
        super().__init__(env)
        rows = env.unwrapped.P.values()
        self.P = [[[(p, s, r - listed_fine, end) for p, s, r, end in x] for x in row.values()] for row in rows]

    def reward(self, reward):
        return reward - 0.125


def test_a_wrappers_own_table_is_read_if_the_wrapper_plays_by_it():
    lake = make("FrozenLake", desc=["SFG"], is_slippery=False)
    assert jp.solve(jp.envs.from_gymnasium(Diary(Fined(lake, 0.125)), 9)).value == 0.75
    with pytest.raises(ValueError, match=r"Fined\.step departs from its table: in state 0"):
        jp.envs.from_gymnasium(Fined(lake, 0), 9)


class NearTheGoal(gymnasium.Wrapper):
    def reset(self, **options):
        _, info = self.env.reset(**options)
        self.unwrapped.s = 1
        return 1, info


def test_a_wrapper_that_moves_the_start_must_say_where_to():
    env = NearTheGoal(make("FrozenLake", desc=["SFG"], is_slippery=False))
    with pytest.raises(ValueError, match=r"NearTheGoal has a reset of its own.*initial="):
        jp.envs.from_gymnasium(env, 1)
    assert jp.solve(jp.envs.from_gymnasium(env, 1, initial=1)).value == 1
    env.isd = [0, 1, 0]
    assert jp.solve(jp.envs.from_gymnasium(env, 1)).value == 1


class Corridor(gymnasium.Env):
    def __init__(self, pay):
        self.P, self.isd, self.pay = [{1: [(1, 1, 0, False)]}, [[(1, -1, 1, True)]]], [1, 0], pay

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return self.place, {}

    def step(self, action):
        self.place += 1
        return self.place, self.pay * (self.place == 2), self.place == 2, False, {}


def test_an_environment_of_ones_own_is_checked_against_its_table():
    assert jp.solve(jp.envs.from_gymnasium(Corridor(pay=1), 5)).value == 1
    with pytest.raises(ValueError, match=r"in state 1, action 0 gave \(2, 3, True\)"):
        jp.envs.from_gymnasium(Corridor(pay=3), 5)
