"""Transition tables, laid out for the one product that planning needs: the mean of V over the next state."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import UNROLL, combine, rows, settle
from jaxpsrl._record import STATIC, Record

MATRIX_STATES = 24  # from here on, a table that all runs share is faster as a matrix product
UNROLLED_STATES = 112  # above this, LLVM stops vectorising the written-out sum


@dataclass(frozen=True, eq=False)
class Dynamics(Record):
    """One table in the layouts that suit its shape. If it is stage-dependent, each has a leading axis of stages.

    Attributes:
        probabilities: (S, A, K, runs), with a run axis of length 1 if all runs share it.
        successors: (S, A, K), the next state of each column of a sparse table. Otherwise column k is state k.
        matrix: (S', A * S), for a dense shared table.
    """

    probabilities: Array
    successors: Array | None
    matrix: Array | None
    stage_dependent: bool = field(metadata=STATIC)

    @classmethod
    def of(cls, probabilities: Array, successors: Array | None = None) -> "Dynamics":
        *stages, _, _, columns, runs = probabilities.shape
        matrix = None
        if successors is None and runs == 1 and columns >= MATRIX_STATES:
            matrix = settle(settle(probabilities)[..., 0].swapaxes(-1, -3).reshape(*stages, columns, -1))
        return cls(probabilities, successors, matrix, bool(stages))

    def expect(self, values: Array) -> Array:
        """The mean of values (S, runs) after each action in each state, (A, S, runs)."""
        p, runs = self.probabilities, values.shape[1]
        if self.matrix is not None:
            # XLA's fast kernel for one vector needs it on the left.
            product = _matmul(values[:, 0], self.matrix) if runs == 1 else _matmul(self.matrix.T, values)
            return product.reshape(-1, len(p), runs)
        if p.shape[2] > UNROLLED_STATES:
            return (p * values).sum(2).swapaxes(0, 1)

        def term(k: int) -> Array:
            after = values[k] if self.successors is None else rows(values, self.successors[:, :, k].T)
            return p[:, :, k].swapaxes(0, 1) * after

        return combine(jnp.add, [term(k) for k in range(p.shape[2])])

    def mean(self, values: Array) -> Array:
        """`expect` in the MDP's order of axes, (S, A, runs)."""
        return settle(self.expect(values)).swapaxes(0, 1)

    def variance(self, values: Array, mean: Array) -> Array:
        """The variance of values about that mean, (S, A, runs)."""
        return sum_columns(
            lambda p, v, m: p * (v - m) ** 2, self.probabilities, by_column(values, self.successors), mean
        )

    def expect_after(self, pairs: Array, values: Array) -> Array:
        """The mean of one run's values (S,) after each of the pairs, numbered s * A + a. The table must be dense."""
        return (rows(self.probabilities.reshape(-1, len(values)), pairs) * values).sum(1)


def by_column(values: Array, successors: Array | None) -> Array:
    """The value of each column's next state, in a shape that broadcasts against the table."""
    return values[None, None] if successors is None else settle(rows(values, successors))


def sum_columns(term: Callable[..., Array], table: Array, columns: Array, *per_pair: Array) -> Array:
    """The sum over next states of `term(table, columns, *per_pair)`. The first two have that axis, as their third."""
    count = table.shape[2]
    if count > UNROLLED_STATES or (count > UNROLL and math.prod(table.shape[3:]) == 1):
        return settle(term(table, columns, *(x[:, :, None] for x in per_pair)).sum(2))
    return settle(combine(jnp.add, [term(table[:, :, k], columns[:, :, k], *per_pair) for k in range(count)]))


def _matmul(left: Array, right: Array) -> Array:
    # A GPU rounds to TF32 unless asked not to. A CPU never does, and asking can make it 14 times slower.
    return lax.platform_dependent(
        left, right, cpu=jnp.matmul, default=functools.partial(jnp.matmul, precision="highest")
    )
