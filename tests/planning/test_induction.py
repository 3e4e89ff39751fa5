import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_mean, induct, random_model

import jaxpsrl as jp
from jaxpsrl._compiler import backend, for_each_run, shared


@pytest.mark.parametrize(
    ("states", "actions", "horizon", "staged"),
    [(1, 1, 1, False), (1, 70, 1, False), (4, 3, 5, False), (4, 3, 5, True), (30, 2, 3, True), (70, 3, 4, True)],
)
def test_solve_and_evaluate_match_numpy(states, actions, horizon, staged):
    rng = np.random.default_rng(0)
    p, r = random_model(1, states, actions, (horizon,) * staged)
    initial = rng.dirichlet(np.ones(states))
    mdp = jp.make_mdp(p, r, horizon, initial)
    q, v = induct(p, r, horizon)
    best = jp.solve(mdp)
    np.testing.assert_allclose(best.q, q, rtol=1e-5)
    np.testing.assert_array_equal(best.policy, q.argmax(-1))
    assert best.value == pytest.approx(initial @ v, rel=1e-6)

    choices, mixed = rng.integers(actions, size=(horizon, states)), rng.dirichlet(np.ones(actions), (horizon, states))
    for policy, weights in (choices, np.eye(actions)[choices]), (mixed, mixed):
        assert jp.evaluate(mdp, policy) == pytest.approx(initial @ induct(p, r, horizon, weights)[1], rel=1e-6)


def test_a_long_dense_solve_is_close_to_float64():
    p, r = random_model(2, 64, 4)
    np.testing.assert_allclose(jp.solve(jp.make_mdp(p, r, horizon=100)).q, induct(p, r, 100)[0], rtol=1e-5)


def test_products_keep_full_precision_on_a_gpu(monkeypatch):
    monkeypatch.setattr(backend, "device_bytes", lambda: 2**30)
    mdp = jp.make_mdp(*random_model(2, 64, 4), horizon=100)
    for solve in jp.solve, lambda mdp: for_each_run(jp.solve, shared(mdp)):
        program = jax.jit(lambda mdp, solve=solve: solve(mdp)).trace(mdp).lower(lowering_platforms=("cuda",)).as_text()
        products = [line for line in program.splitlines() if "dot_general" in line]
        assert products
        assert all("HIGHEST" in line for line in products)


@given(st.integers(0, 2**32), st.floats(-1e4, 1e4), st.floats(1e-2, 1e3))
def test_no_policy_beats_the_solution_at_any_shift_or_scale(seed, shift, scale):
    p, r = random_model(seed, 4, 3)
    mdp = jp.make_mdp(p, shift + scale * r, horizon=5)
    best, slack = jp.solve(mdp), 1e-5 * (abs(shift) + scale)
    assert best.value == pytest.approx(5 * shift + scale * induct(p, r, 5)[1][0], abs=slack)
    assert jp.evaluate(mdp, best.policy) == pytest.approx(float(best.value), abs=slack)
    assert jp.evaluate(mdp, np.random.default_rng(seed).integers(3, size=(5, 4))) <= best.value + slack


@pytest.mark.parametrize("actions", [3, 40])
def test_ties_are_uniform_and_independent_between_stages_and_states(actions):
    p, _ = random_model(3, 2, actions + 1)
    # Every action but the last is worth the same, though rounding makes their values differ.
    mdp = jp.make_mdp(p, np.tile(np.r_[np.ones(actions), -1], (2, 1)), horizon=4)
    keys = jax.random.split(jax.random.key(0), 20_000)
    policies = np.asarray(jax.vmap(functools.partial(jp.solve, mdp))(keys).policy)
    assert_mean(policies[:, 0, 0, None] == np.arange(actions), 1 / actions)
    assert_mean(policies[:, 0, 0] == policies[:, 1, 0], 1 / actions)
    assert_mean(policies[:, 0, 0] == policies[:, 0, 1], 1 / actions)
    assert policies.max() == actions - 1


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (np.zeros((2, 3)), r"shape \(2, 3\), but must be \(3, 3\) actions or \(3, 3, 2\) probabilities"),
        (np.diag([0, 2, 0]), "policy is 2 at stage 1, state 1"),
        (np.full((3, 3), 0.5), "an action from 0 to 1"),
        (np.full((3, 3, 2), 0.4), "sum of policy is 0.8 at stage 0, state 0"),
    ],
)
def test_invalid_policies_are_refused(policy, message):
    with pytest.raises(ValueError, match=message):
        jp.evaluate(jp.envs.chain(3), policy)


def test_a_batch_is_pointed_to_vmap():
    with pytest.raises(ValueError, match=r"jax.vmap\(solve\)"):
        jp.solve(jp.stack([jp.envs.chain(3)] * 2))
