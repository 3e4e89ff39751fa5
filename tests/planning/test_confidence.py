"""The inner maximisations against SciPy's general solvers."""

import jax
import numpy as np
import pytest
from reference import best_in_intervals, best_in_kl_ball, best_in_l1_ball, random_model

import jaxpsrl as jp
from jaxpsrl.agents import Intervals, KLBall, L1Ball
from jaxpsrl.models.lists import from_lists


def case(states, seed):
    rng = np.random.default_rng(seed)
    p = random_model(seed, states, 2, successors=max(2, states // 2))[0][:4]
    values = rng.normal(size=states).round(seed % 2 + 1)  # with ties
    return rng, p, values, rng.random((len(p), 2))


def maximise(sets, values, listed=None):
    """In the compiled form, where a centre may be stored as lists. The plain form must agree."""

    def run(sets, values):
        if listed is not None:
            sets = sets.replace(centre=from_lists(jax.numpy.take_along_axis(sets.centre, listed, -1), listed))
        return sets.maximise(values)

    inputs = jax.tree.map(jax.numpy.asarray, sets), np.float32(values)
    found = jp.compiled(run)(*inputs)
    np.testing.assert_allclose(jax.jit(run)(*inputs), found, atol=2e-5, rtol=1e-4)
    return found


def each_pair(solver, values, *tables):
    return [[solver(values, *(x[s, a] for x in tables)) for a in range(2)] for s in range(len(tables[0]))]


CASES = pytest.mark.parametrize(("states", "seed"), [(3, 0), (3, 1), (8, 2), (16, 3), (40, 4), (130, 5)])


@CASES
def test_l1_ball(states, seed):
    rng, p, values, r = case(states, seed)
    radius = 2.5 * rng.random(r.shape) ** 2
    radius[0, 0] = 0
    expected = r + each_pair(best_in_l1_ball, values, p, radius)
    np.testing.assert_allclose(maximise(L1Ball(r, p, radius), values), expected, atol=1e-5)
    r, p, radius, expected = (x[np.arange(states) % len(x)] for x in (r, p, radius, expected))  # lists need every state
    listed = np.argsort(p == 0, axis=-1, kind="stable")[..., : max(2, states // 2)]
    np.testing.assert_allclose(maximise(L1Ball(r, p, radius), values, listed), expected, atol=1e-5)


@CASES
def test_intervals(states, seed):
    rng, p, values, r = case(states, seed)
    low, high = p * rng.random(p.shape), np.minimum(1, p + rng.random(p.shape) / states)
    expected = r + each_pair(best_in_intervals, values, low, high)
    np.testing.assert_allclose(maximise(Intervals(r, low, high), values), expected, atol=1e-5)


@pytest.mark.parametrize(("states", "seed"), [(3, 0), (3, 1), (8, 2), (16, 3)])
def test_kl_ball(states, seed):
    rng, p, values, r = case(states, seed)
    radius = 10 ** rng.uniform(-4, 0.5, r.shape)
    expected = r + each_pair(best_in_kl_ball, values, p, radius)
    np.testing.assert_allclose(maximise(KLBall(r, p, radius), values), expected, atol=2e-5)


def test_a_tiny_kl_ball_adds_the_deviation_that_theory_gives():
    p, values = np.array([[[0.25, 0.75]]]), np.array([0.0, 1.0])
    bonus = maximise(KLBall(np.full((1, 1), -0.75), p, np.full((1, 1), 1e-7)), values)
    assert bonus.item() == pytest.approx(np.sqrt(2e-7 * 0.25 * 0.75), rel=0.01)


@pytest.mark.parametrize("kind", [L1Ball, KLBall])
@pytest.mark.parametrize("states", [3, 20])
def test_an_unvisited_pair_leads_to_the_best_state(kind, states):
    assert maximise(kind(np.zeros((1, 1)), np.zeros((1, 1, states)), np.zeros((1, 1))), np.arange(states)) == states - 1
