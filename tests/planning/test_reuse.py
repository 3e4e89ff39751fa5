"""Reusing a backup once the relative values stop changing, against backward induction in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import induct, random_model

from jaxpsrl.planning.backup import REUSE_ERROR, bellman, maximise, stages_of
from jaxpsrl.planning.choice import Ties
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.simulation.programs import CPU_OPTIONS, as_one_kernel

STATES, HORIZON = 30, 200

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="Only a CPU compiles one kernel.")


@jax.jit(compiler_options=CPU_OPTIONS)
def induction(p, r, spoilt):
    """Backups before the stage `spoilt` are wrong, so only reusing later ones gives the right answer."""

    def whole():
        exact = bellman(Dynamics.of(p[..., None]), r.T[..., None], HORIZON)

        def backup(values, stage):
            return exact(values, stage) + 1e3 * (stage.number < spoilt).astype(jnp.float32)

        return maximise(backup, stages_of(HORIZON), jnp.zeros((STATES, 1), jnp.float32), 2, Ties(), HORIZON)

    return as_one_kernel(whole)


def plan(p, r, spoilt):
    found = induction(p, r, spoilt)
    return np.float64(found.q)[..., 0].swapaxes(1, 2) + np.float64(found.levels)[..., None]


@pytest.mark.parametrize(("successors", "spoilt"), [(None, 150), (5, 100), (2, 0), (1, 0)])
@pytest.mark.parametrize("seed", range(5))
def test_q_is_right_to_the_stated_error_over_the_whole_episode(seed, successors, spoilt):
    p, r = map(np.float32, random_model(seed, STATES, 2, successors=successors))
    q, expected = plan(p, r, spoilt), induct(p, r, HORIZON)[0]
    np.testing.assert_allclose(q, expected, atol=REUSE_ERROR, rtol=0)
    chosen = induct(p, r, HORIZON, np.eye(2)[q.argmax(-1)])[1]
    np.testing.assert_allclose(chosen, expected[0].max(-1), rtol=1e-6)


def test_a_slow_drift_is_not_taken_for_a_steady_state():
    """State 0 takes a lump and then earns a little less for ever. Only with 100 stages left is that a mistake."""
    p, r = np.repeat(np.eye(STATES, dtype=np.float32)[:, None], 2, 1), np.ones((STATES, 2), np.float32)
    p[0], r[0], r[1] = np.eye(STATES)[1:3], (1.0001, 1), 1 - 1e-6
    assert plan(p, r, 0)[[0, -20], 0].argmax(-1).tolist() == [1, 0]


def test_tiny_values_keep_spreading_beside_large_ones():
    """A reward of 1e-20 at the end of a corridor, and one of 1 that leads nowhere."""
    p, r = np.zeros((STATES, 2, STATES), np.float32), np.zeros((STATES, 2), np.float32)
    p[:, 0, 0] = p[:2, 1, 0] = p[np.arange(2, STATES), 1, np.minimum(np.arange(3, STATES + 1), STATES - 1)] = 1
    r[1], r[-1, 1] = 1, 1e-20
    np.testing.assert_allclose(plan(p, r, 0), induct(p, r, HORIZON)[0], rtol=1e-4)
