"""Reusing a backup once the values grow evenly, against backward induction in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import induct, random_model

from jaxpsrl.planning.backup import bellman, maximise
from jaxpsrl.planning.choice import TIE_TOLERANCE
from jaxpsrl.planning.dynamics import Dynamics
from jaxpsrl.simulation.programs import CPU_OPTIONS, as_one_kernel

STATES, HORIZON = 30, 200


@jax.jit(compiler_options=CPU_OPTIONS)
def plan(p, r, spoilt):
    """Backups before the stage `spoilt` are wrong, so only reusing later ones gives the right answer."""

    def whole():
        backup = bellman(Dynamics.of(p[..., None]), r.T[..., None], HORIZON)
        shape = HORIZON, 2, STATES, 1
        return maximise(lambda v, h: backup(v, h) + jnp.where(h < spoilt, 1e3, 0), shape, None, steady=True)

    return as_one_kernel(whole)[1][..., 0].swapaxes(1, 2)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="Only a CPU compiles one kernel.")
@pytest.mark.parametrize(("successors", "spoilt"), [(None, 150), (5, 100), (2, 0), (1, 0)])
@pytest.mark.parametrize("seed", range(5))
def test_q_is_right_to_the_stated_error(seed, successors, spoilt):
    p, r = map(np.float32, random_model(seed, STATES, 2, successors=successors))
    q, expected = np.float64(plan(p, r, spoilt)), induct(p, r, HORIZON)[0]
    # Each backup is within the tolerance of the exact one, give or take float32's rounding.
    np.testing.assert_allclose(q[:-1], r + np.einsum("saj,hj->hsa", p, q[1:].max(-1)), rtol=1.5 * TIE_TOLERANCE)
    chosen = induct(p, r, HORIZON, np.eye(2)[q.argmax(-1)])[1]
    np.testing.assert_allclose(chosen, expected[0].max(-1), rtol=1e-6)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="Only a CPU compiles one kernel.")
def test_tiny_values_keep_spreading_beside_large_ones():
    """A reward of 1e-20 at the end of a corridor, and one of 1 that leads nowhere."""
    p, r = np.zeros((STATES, 2, STATES), np.float32), np.zeros((STATES, 2), np.float32)
    p[:, 0, 0] = p[:2, 1, 0] = p[np.arange(2, STATES), 1, np.minimum(np.arange(3, STATES + 1), STATES - 1)] = 1
    r[1], r[-1, 1] = 1, 1e-20
    np.testing.assert_allclose(plan(p, r, 0), induct(p, r, HORIZON)[0], rtol=1e-4)
