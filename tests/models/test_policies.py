import io

import numpy as np
import pandas as pd
import pytest
from messy import STOCK, numbered

import jaxpsrl as jp
from jaxpsrl.models.policies import checked_policy

MDP = jp.from_table(STOCK, 2, "empty")
BY_STAGE = np.array([[0, 0, 1], [0, 1, 1]])
RANDOM = np.array([[1, 0], [0.25, 0.75], [0, 1]])
CHANCES = pd.DataFrame({"wait": {"full": 1, "low": 0.75}, "order": {"low": 0.25, "empty": 1}})
ACTIONS = pd.DataFrame({"full": "wait", "low": ["wait", "order"], "empty": "order"}, [1, 0])


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (pd.Series({"full": "wait", "low": " wait", "empty": "order"}), BY_STAGE[1:]),
        (pd.Series({"low": "order"}), BY_STAGE[:1]),
        (pd.DataFrame({"Action": ["wait", "order"], "State": ["low", "empty"], "note": 1}), BY_STAGE[1:]),
        (ACTIONS, BY_STAGE),
        (ACTIONS.T, BY_STAGE),
        (ACTIONS.stack(), BY_STAGE),
        (CHANCES, RANDOM[None]),
        (CHANCES.loc[["low"]], RANDOM[None]),
        (CHANCES.stack().rename_axis(["state", "action"]).reset_index(name="probability"), RANDOM[None]),
    ],
)
def test_a_pandas_policy_is_read_by_its_labels(policy, expected):
    np.testing.assert_array_equal(checked_policy("policy", policy, MDP), expected)


def test_a_table_shows_the_names():
    assert jp.policy_table(MDP, BY_STAGE).low.tolist() == ["order", "wait"]
    assert jp.policy_table(jp.priors.dirichlet_normal(like=MDP), RANDOM).loc[(1, "low"), "wait"] == 0.75


@pytest.mark.parametrize("policy", [BY_STAGE, np.array([RANDOM, np.eye(2)[BY_STAGE[0]]])], ids=["actions", "random"])
def test_a_table_is_taken_back_shuffled_or_from_a_file(policy):
    cells = STOCK.map(lambda x: {"empty": (0, 0), "low": (0, 1), "full": (1, 1)}.get(x, x))
    for mdp in jp.from_table(cells, 2, (0, 0)), jp.from_table(numbered(STOCK, 1), 2), MDP:
        table = jp.policy_table(mdp, policy)
        np.testing.assert_array_equal(checked_policy("policy", table.iloc[::-1, ::-1], mdp), policy)
    saved = pd.read_csv(io.StringIO(table.to_csv()), index_col=table.index.names)
    assert jp.evaluate(MDP, saved) == jp.evaluate(MDP, policy)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (pd.Series(["order", "wait", "wait"]), "unknown state 0"),
        (pd.Series({"low": "wiat"}), "unknown action 'wiat'. The nearest is 'wait'"),
        ({"low": [0.5, 0.5]}, "one action for each state"),
        ({"empty": "order"}, "no action for state 'low'"),
        (pd.Series(["wait", "order"], ["low", "low "]), "two entries at state 'low'"),
        (ACTIONS[:1], "no action for stage 0, state 'low'"),
        (ACTIONS.set_axis([1, 2]), "unknown stage 2.*count from 0"),
        (ACTIONS.assign(full="order"), "takes action 'order' at stage 0, state 'full'"),
        (CHANCES / 2, "is 0.5 at state 'empty'"),
    ],
)
def test_a_bad_policy_is_refused_by_name(policy, message):
    with pytest.raises(ValueError, match=message):
        jp.evaluate(MDP, policy)


def test_labels_that_fit_two_readings_are_refused():
    prior, table = jp.priors.dirichlet_normal(2, 2, 2), pd.DataFrame([[0, 1], [0, 1]])
    with pytest.raises(ValueError, match="rename_axis"):
        jp.policy_table(prior, table)
    assert jp.policy_table(prior, table.rename_axis(index="stage")).to_numpy().tolist() == [[0, 1], [0, 1]]
