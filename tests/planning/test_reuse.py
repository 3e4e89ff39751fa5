"""Reusing a backup once the relative values stop changing, against backward induction in float64."""

import jax.numpy as jnp
import numpy as np
import pytest
from compiled import jitted_in_runs
from reference import induct, random_model

from jaxpsrl.models import Setting
from jaxpsrl.planning.backup import TOLERANCE, maximise, stages_of
from jaxpsrl.planning.choice import Ties

STATES, HORIZON = 30, 200


@jitted_in_runs
def induction(p, r, spoilt):
    """Backups before the stage `spoilt` are wrong, so only reusing later ones gives the right answer."""

    def backup(values, stage):
        return r + p @ values + 1e3 * (stage.number < spoilt).astype(jnp.float32)

    return maximise(backup, Setting(), HORIZON, stages_of(HORIZON), jnp.zeros(STATES, jnp.float32), Ties(2), TOLERANCE)


def plans(p, r, spoilt):
    found = induction(p, r, np.full(len(p), spoilt))
    return np.float64(found.q).swapaxes(2, 3) + np.float64(found.levels)[..., None, None]


def plan(p, r, spoilt):
    return plans(p[None], r[None], spoilt)[0]


def test_a_run_reuses_the_same_backup_whatever_the_others_do():
    p, r = (
        np.float32(x) for x in zip(*(random_model(0, STATES, 2, successors=n) for n in (STATES, 5, 1)), strict=True)
    )
    np.testing.assert_array_equal(plans(p, r, 0)[0], plans(p[[0, 0, 0]], r[[0, 0, 0]], 0)[0])


@pytest.mark.parametrize(("successors", "spoilt"), [(None, 150), (5, 100), (2, 0), (1, 0)])
@pytest.mark.parametrize("seed", range(5))
def test_q_is_right_to_the_stated_error_over_the_whole_episode(seed, successors, spoilt):
    p, r = map(np.float32, random_model(seed, STATES, 2, successors=successors))
    q, expected = plan(p, r, spoilt), induct(p, r, HORIZON)[0]
    np.testing.assert_allclose(q, expected, atol=TOLERANCE, rtol=0)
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
