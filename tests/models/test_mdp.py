import jax
import numpy as np
import pytest
from reference import random_model

import jaxpsrl as jp

P, R = random_model(0, 3, 2)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize("states", [3, 10])
@pytest.mark.parametrize("convert", [np.float32, np.float64, np.ndarray.tolist, jax.numpy.asarray])
def test_rows_that_sum_to_one_only_after_rounding_are_accepted(states, convert):
    mdp = jp.make_mdp(convert(np.full((states, 1, states), 1 / states)), convert(np.ones((states, 1))), horizon=4)
    assert jp.solve(mdp).value == pytest.approx(4)


@pytest.mark.parametrize("dtype", [int, bool, np.uint8])
def test_zero_one_arrays_are_accepted(dtype):
    mdp = jp.make_mdp(np.array([[[0, 1]], [[0, 1]]], dtype), np.array([[0], [1]], dtype), horizon=3)
    assert jp.solve(mdp).value == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": changed(P, (2, 1), [0.5, 0.4, 0])}, "sum of transitions is 0.9 at state 2, action 1"),
        ({"transitions": changed(P, (1, 0), [1.1, -0.1, 0])}, "-0.1 at state 1, action 0, next state 1"),
        ({"transitions": changed(P, (1, 1, 2), np.nan)}, "nan at state 1, action 1, next state 2"),
        ({"transitions": changed(P, (1, 1, 2), np.inf)}, "inf at state 1, action 1, next state 2"),
        ({"transitions": P.swapaxes(0, 1)}, r"\(S, A, S'\) or \(H, S, A, S'\).*layout=.action_first"),
        ({"transitions": [[[1.0]], [[0.5, 0.5]]]}, "transitions must be a rectangular array"),
        ({"transitions": P + 0j}, "real numbers"),
        ({"transitions": np.zeros((0, 2, 0))}, "must be laid out"),
        ({"transitions": np.stack([P, P]), "rewards": np.stack([R, R])}, "2 stages, but horizon is 4"),
        ({"rewards": changed(R, (2, 0), np.nan)}, "rewards is nan at state 2, action 0"),
        ({"rewards": changed(R, (0, 1), np.inf)}, "rewards is inf at state 0, action 1"),
        ({"rewards": changed(R, (0, 1), 1e39)}, r"rewards is 1e\+39"),
        ({"rewards": R.T}, r"shape \(2, 3\), but must have shape \(3, 2\) or \(3, 2, 3\)"),
        ({"horizon": 0}, "horizon must be a whole number"),
        ({"horizon": 2.5}, "horizon must be a whole number"),
        ({"horizon": None}, "horizon must be a whole number"),
        ({"initial": 3}, "initial must be a whole number from 0 to 2"),
        ({"initial": -1}, "initial must be a whole number from 0 to 2"),
        ({"initial": [0.5, 0.5]}, "a state or 3 probabilities"),
        ({"initial": [0.5, 0.4, 0]}, "sum of initial is 0.9"),
        ({"reward_std": changed(R, (1, 1), -1)}, "reward_std is -1 at state 1, action 1"),
        ({"reward_std": np.ones(3)}, r"must broadcast to \(3, 2\)"),
        ({"reward_range": (1, 0)}, "inside reward_range"),
        ({"reward_range": (0, np.inf)}, "reward_range is inf"),
        ({"reward_range": 1}, "must be a pair"),
        ({"bernoulli": True, "rewards": changed(R, (1, 0), 1.5)}, "Bernoulli rewards is 1.5 at state 1, action 0"),
        ({"bernoulli": True, "reward_std": 1}, "0 with bernoulli=True"),
    ],
)
def test_invalid_models_are_refused_with_the_place_and_value(changes, message):
    with pytest.raises(ValueError, match=message):
        jp.make_mdp(**{"transitions": P, "rewards": R, "horizon": 4} | changes)


def test_rewards_by_next_state_give_means_and_a_range():
    by_move = np.random.default_rng(1).normal(size=P.shape)
    mdp = jp.make_mdp(P, by_move, horizon=2)
    np.testing.assert_allclose(mdp.rewards, (P * by_move).sum(-1), rtol=1e-6)
    np.testing.assert_allclose(mdp.reward_range, [by_move.min(), by_move.max()], rtol=1e-6)


def test_the_range_of_bernoulli_rewards_does_not_reveal_the_best_mean():
    assert jp.make_mdp(P, R, horizon=2, bernoulli=True).reward_range.tolist() == [0, 1]


def test_a_model_does_not_change_with_the_arrays_it_was_made_from():
    p, r = np.float32(P), np.float32(R)
    mdp = jp.make_mdp(p, r, horizon=2, reward_std=r)
    p[:], r[:] = 0, 0
    for kept, given in (mdp.transitions, P), (mdp.rewards, R), (mdp.reward_std, R):
        np.testing.assert_array_equal(kept, np.float32(given))


def test_a_batch_can_mix_models_from_any_source_and_be_vmapped():
    drawn = jp.priors.dirichlet_normal(3, 2, 4).sample(jax.random.key(0))
    mdps = [jp.make_mdp(P, R, horizon=4), jp.make_mdp(P, P, horizon=4, initial=2), drawn]
    values = jax.vmap(jp.solve)(jp.stack(mdps)).value
    np.testing.assert_allclose(values, [jp.solve(mdp).value for mdp in mdps], rtol=1e-6)


def test_stack_refuses_models_of_different_kinds():
    with pytest.raises(ValueError, match=r"0 has 3 states.*1 has 4 states"):
        jp.stack([jp.envs.chain(3), jp.envs.chain(4)])
    with pytest.raises(ValueError, match=r"Normal.*Bernoulli"):
        jp.stack([jp.make_mdp(P, R, 2), jp.make_mdp(P, R, 2, bernoulli=True)])
    with pytest.raises(ValueError, match="at least one"):
        jp.stack([])


def test_a_model_can_be_built_and_differentiated_under_jax():
    gradient = jax.grad(lambda r: jp.solve(jp.make_mdp(P, r, horizon=4)).value)(np.float32(R))
    assert gradient.sum() == pytest.approx(4)  # expected visits to each pair


@pytest.mark.parametrize("unpaid", [0, -1e9, np.nan])
def test_the_rewards_of_impossible_moves_count_for_nothing(unpaid):
    p = random_model(0, 3, 2, successors=2)[0]
    by_move = 50 + np.random.default_rng(1).random(p.shape)
    mdp = jp.make_mdp(p, np.where(p > 0, by_move, unpaid), horizon=2)
    np.testing.assert_allclose(mdp.reward_range, [by_move[p > 0].min(), by_move[p > 0].max()])
    np.testing.assert_allclose(mdp.exact_rewards(), (p * by_move).sum(-1), rtol=1e-12)


def test_rounded_probabilities_are_normalised():
    mdp = jp.make_mdp(np.full((3, 1, 3), 0.333336), np.zeros((3, 1)), 2, initial=[0.333331] * 3)
    assert (mdp.transitions == np.float32(1 / 3)).all()
    assert (mdp.initial == np.float32(1 / 3)).all()


def test_masked_transitions_are_refused_and_an_empty_mask_is_not():
    for transitions in np.ma.masked_greater(P, 0.5), list(np.ma.masked_greater(P, 0.5)):
        with pytest.raises(ValueError, match="transitions has masked entries"):
            jp.make_mdp(transitions, R, 2)
    np.testing.assert_array_equal(jp.make_mdp(P, np.ma.masked_greater(R, 5), 2).rewards, np.float32(R))
