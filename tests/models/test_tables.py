import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from messy import STOCK, messy, numbered, with_cell

import jaxpsrl as jp
from jaxpsrl.sweeps.specification import describe

MDP = jp.from_table(STOCK, 4, "empty")


def test_the_value_is_that_of_induction_on_the_rows():
    values = pd.Series({"empty": 0.0, "low": 0.0, "full": 7.0})
    for _ in range(4):
        worth = STOCK.probability * (STOCK.reward + 0.9 * STOCK.next_state.map(values))
        values = worth.groupby([STOCK.state, STOCK.action]).sum().groupby("state").max()
    mdp = jp.from_table(STOCK, 4, {"low": 0.25, "full": 0.75}, discount=0.9, terminal_rewards={"full": 7})
    assert jp.solve(mdp).value == pytest.approx(0.25 * values.low + 0.75 * values.full)


def test_names_come_in_order_and_each_row_is_an_outcome():
    assert (MDP.state_names, MDP.action_names) == (("empty", "low", "full"), ("order", "wait"))
    assert MDP.allowed.tolist() == [[True, False], [True, True], [False, True]]
    assert (MDP.successors[2, 1].tolist(), MDP.move_rewards[2, 1].tolist()) == ([1, 1, 2], [3, 5, 0])


@pytest.mark.parametrize("first", [0, 1, 10])
def test_whole_numbers_are_sorted_wherever_they_start(first):
    mdp = jp.from_table(numbered(STOCK, first)[::-1], 4)
    assert mdp.state_names == (first, first + 1, first + 2)
    assert describe(mdp.replace(setting=MDP.setting)) == describe(MDP)


def test_options_may_set_the_order_and_forbid_more():
    mdp = jp.from_table(STOCK, 4, state_names=["full", "low", "empty"], allowed=[[1, 1], [0, 1], [1, 1]])
    assert (mdp.initial.tolist(), mdp.allowed.tolist()) == ([1, 0, 0], [[False, True], [False, True], [True, False]])


@given(st.data(), st.sampled_from([None, 0, 1]))
def test_a_messy_table_gives_the_same_mdp_and_is_not_changed(data, first):
    clean, initial = (STOCK, "low") if first is None else (numbered(STOCK, first), first + 1)
    frame = data.draw(messy(clean, shuffle=first is not None))
    before = frame.copy()
    assert describe(jp.from_table(frame, 4, initial)) == describe(jp.from_table(clean, 4, initial))
    pd.testing.assert_frame_equal(frame, before)


def test_codes_with_leading_zeros_stay_apart():
    frame = STOCK.replace({"empty": "07", "low": "7", "full": "007"})
    mdp = jp.from_table(frame, 4, "7")
    assert (mdp.state_names, mdp.initial.tolist()) == (("07", 7, "007"), [0, 1, 0])


def test_an_accent_may_be_composed_or_not():
    frame = with_cell(STOCK.replace("wait", "diff\u00e9rer"), 4, "action", "diffe\u0301rer")
    assert jp.from_table(frame, 4, "low").action_names == ("order", "diff\u00e9rer")


def test_a_ring_too_large_to_be_dense():
    state = np.arange(200_000)
    ring = {"state": state, "action": 0, "next_state": np.roll(state, -1), "probability": 1, "reward": state}
    mdp = jp.from_table(pd.DataFrame(ring), 3)
    np.testing.assert_array_equal(mdp.successors.ravel(), ring["next_state"])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (with_cell(STOCK, 3, "next_state", "emtpy"), "Row 3 of the table leads to 'emtpy'.*nearest state is 'empty'"),
        (STOCK[:5], "leads to 'full'.*no action is allowed.*add a row that stays"),
        (with_cell(STOCK, 2, "state", "Low"), "Row 2 of the table has the state 'Low'.*Spell it 'low'"),
        (with_cell(STOCK, 4, "action", " "), "Row 4 of the table has no action"),
        (with_cell(STOCK, 4, "reward", None).set_axis([*"abcdefgh"]), "Row 'e' of the table has no reward"),
        (pd.concat([STOCK, with_cell(STOCK, 1, "state", None)]), r"Row 1 \(position 9\) of the table has no state"),
        (with_cell(STOCK, 1, "probability", "0,25"), "Row 1 of the table has the probability '0,25'.*decimal="),
        (with_cell(STOCK, 1, "probability", 25), "Row 1 of the table has the probability 25"),
        (with_cell(STOCK, 1, "reward", np.inf), "Row 1 of the table has the reward inf"),
        (STOCK.drop(index=4), "0.5 at state 'low', action 'wait', but must be 1. Row 3 "),
        (STOCK.rename(columns={"probability": "prob"}), "no column 'probability'.*nearest that it has is 'prob'"),
        (STOCK.assign(Reward=1), "both 'reward' and 'Reward'"),
        (STOCK.assign(action=[[0]] * 8), "column action of the table must hold names"),
        (STOCK[:0], "no rows"),
    ],
)
def test_a_bad_table_is_refused_with_the_place(frame, message):
    with pytest.raises(ValueError, match=message):
        jp.from_table(frame, 4, "empty")


def test_named_states_need_a_start():
    with pytest.raises(ValueError, match="initial='empty'"):
        jp.from_table(STOCK, 4)
    with pytest.raises(TypeError, match="must be a DataFrame"):
        jp.from_table("stock.csv", 4)
