"""Transition tables, laid out for the one product that planning needs: the mean of V over the next state."""

import functools
from dataclasses import dataclass, field

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import combine, rows, settle
from jaxpsrl._record import STATIC, Record

MATRIX_STATES = 24  # from here on, a table that all runs share is faster as a matrix product
UNROLLED_STATES = 112  # above this, LLVM stops vectorising the written-out sum


@dataclass(frozen=True, eq=False)
class Dynamics(Record):
    """One table in the layouts that suit its shape. If it is stage-dependent, each has a leading axis of stages.

    Attributes:
        probabilities: (S, A, K, runs), with a run axis of length 1 if all runs share it.
        successors: (S, A, K), the next state of each column of a sparse shared table. Otherwise column k is state k.
        matrix: (S', A * S), for a dense shared table.
    """

    probabilities: Array
    successors: Array | None
    matrix: Array | None
    stage_dependent: bool = field(metadata=STATIC)

    @classmethod
    def of(cls, probabilities: Array, successors: Array | None = None) -> "Dynamics":
        *stages, states, _, _, runs = probabilities.shape
        matrix = None
        if successors is None and runs == 1 and states >= MATRIX_STATES:
            matrix = settle(settle(probabilities)[..., 0].swapaxes(-1, -3).reshape(*stages, states, -1))
        return cls(probabilities, successors, matrix, bool(stages))

    def expect(self, values: Array) -> Array:
        """The mean of values (S, runs) after each action in each state, (A, S, runs)."""
        p, (states, runs) = self.probabilities, values.shape
        if self.matrix is not None:
            # XLA's fast kernel for one vector needs it on the left.
            product = _matmul(values[:, 0], self.matrix) if runs == 1 else _matmul(self.matrix.T, values)
            return product.reshape(-1, states, runs)
        if p.shape[2] > UNROLLED_STATES:
            return (p * values).sum(2).swapaxes(0, 1)

        def term(k: int) -> Array:
            after = values[k] if self.successors is None else rows(values, self.successors[:, :, k].T)
            return p[:, :, k].swapaxes(0, 1) * after

        return combine(jnp.add, [term(k) for k in range(p.shape[2])])

    def expect_after(self, pairs: Array, values: Array) -> Array:
        """The mean of one run's values (S,) after each of the pairs, numbered s * A + a. The table must be dense."""
        return (rows(self.probabilities.reshape(-1, len(values)), pairs) * values).sum(1)


def _matmul(left: Array, right: Array) -> Array:
    # A GPU rounds to TF32 unless asked not to. A CPU never does, and asking can make it 14 times slower.
    return lax.platform_dependent(
        left, right, cpu=jnp.matmul, default=functools.partial(jnp.matmul, precision="highest")
    )
