"""Transition tables, laid out for the one product that planning needs: the mean of V over the next state."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import jax.numpy as jnp
from jax import Array, lax

from jaxpsrl._arrays import UNROLL, add_at, at_stage, combine, in_one_kernel, rows, settle
from jaxpsrl._record import STATIC, Record

MATRIX_STATES = 24  # from here on, a table that all runs share is faster as a matrix product
UNROLLED_STATES = 112  # above this, LLVM stops vectorising the written-out sum
GATHER_COST = 12  # for one run, a listed next state costs as much as so many entries of a matrix
VECTOR = 8  # floats in a vector register


@dataclass(frozen=True, eq=False)
class Dynamics(Record):
    """One table in the layouts that suit its shape. If it is stage-dependent, each has a leading axis of stages.

    Attributes:
        probabilities: (S, A, K, runs), with a run axis of length 1 if all runs share it.
        successors: (S, A, K), the next state of each column of a sparse table. Otherwise column k is state k.
        lists: those two as (K, A * S, runs) and (K, A * S), for a sparse table.
        matrix: (A * S, S'), for one table that is not very sparse. Zeros pad its rows to whole vectors.
    """

    probabilities: Array
    successors: Array | None
    lists: tuple[Array, Array] | None
    matrix: Array | None
    stage_dependent: bool = field(metadata=STATIC)

    @classmethod
    def of(cls, probabilities: Array, successors: Array | None = None) -> "Dynamics":
        *stages, states, _, columns, runs = probabilities.shape
        lists = matrix = None
        if successors is not None:
            lists = _by_column_first(probabilities), _by_column_first(successors[..., None])[..., 0]
            if runs == 1 and not stages and states < GATHER_COST * columns:
                weights, after = lists
                zeros = _padded(jnp.zeros((after.shape[1], states), jnp.float32))
                matrix = add_at(zeros, (lax.broadcasted_iota(jnp.int32, after.shape, 1), after), weights[..., 0])
        elif runs == 1:
            by_action = settle(_padded(probabilities[..., 0].swapaxes(-2, -3)))
            matrix = settle(by_action.reshape(*stages, -1, by_action.shape[-1]))
        return cls(probabilities, successors, lists, matrix, bool(stages))

    def at(self, stage: Array) -> "Dynamics":
        return at_stage(self, stage, self.stage_dependent)

    def expect(self, values: Array) -> Array:
        """The mean of values (S, runs) after each action in each state, (A, S, runs)."""
        p, (states, runs) = self.probabilities, values.shape
        if self.matrix is not None and runs == 1:
            product = _matmul(self.matrix, settle(_padded(values[:, 0])))
        elif self.lists is not None:
            product = settle(combine(jnp.add, [p * rows(values, after) for p, after in zip(*self.lists, strict=True)]))
        elif self.matrix is not None and states >= MATRIX_STATES and not in_one_kernel.value:
            product = _matmul(self.matrix[:, :states], values)  # inside one kernel it would be a scalar loop
        elif states > UNROLLED_STATES:
            product = (p * values).sum(2).swapaxes(0, 1)
        else:
            product = combine(jnp.add, [p[:, :, k].swapaxes(0, 1) * values[k] for k in range(states)])
        return product.reshape(-1, len(p), runs)

    def expect_change(self, values: Array) -> Array:
        """`expect` less the present state's value. Subtracting first keeps the digits, however large the values are."""
        if self.successors is None and values.shape[1] == 1 and len(values) >= MATRIX_STATES:
            return settle(_matmul(self.probabilities[..., 0], settle(values[None] - values[:, None])).swapaxes(0, 1))
        after, here = by_column(values, self.successors), values[:, None]
        return settle(sum_columns(lambda p, v, own: p * (v - own), self.probabilities, after, here).swapaxes(0, 1))

    def mean(self, values: Array) -> Array:
        """`expect` in the MDP's order of axes, (S, A, runs)."""
        return settle(self.expect(values)).swapaxes(0, 1)

    def variance(self, values: Array, mean: Array) -> Array:
        """The variance of values about that mean, (S, A, runs)."""
        return sum_columns(
            lambda p, v, m: p * (v - m) ** 2, self.probabilities, by_column(values, self.successors), mean
        )

    def expect_after(self, pairs: Array, values: Array) -> Array:
        """The mean of one run's values (S,) after each of the pairs, numbered a * S + s. It needs the matrix."""
        assert self.matrix is not None
        return settle((rows(self.matrix, pairs) * settle(_padded(values))).sum(1))


def by_column(values: Array, successors: Array | None) -> Array:
    """The value of each column's next state, in a shape that broadcasts against the table."""
    return values[None, None] if successors is None else settle(rows(values, successors))


def sum_columns(term: Callable[..., Array], table: Array, columns: Array, *per_pair: Array) -> Array:
    """The sum over next states of `term(table, columns, *per_pair)`. The first two have that axis, as their third."""
    count = table.shape[2]
    if count > UNROLLED_STATES or (count > UNROLL and math.prod(table.shape[3:]) == 1):
        return settle(term(table, columns, *(x[:, :, None] for x in per_pair)).sum(2))
    return settle(combine(jnp.add, [term(table[:, :, k], columns[:, :, k], *per_pair) for k in range(count)]))


def _by_column_first(table: Array) -> Array:
    """From (S, A, K, runs) to (K, A * S, runs)."""
    *stages, _, _, columns, runs = table.shape
    return settle(settle(table.swapaxes(-2, -4)).reshape(*stages, columns, -1, runs))


def _padded(x: Array) -> Array:
    """A product would take the ragged end of each row one entry at a time."""
    if x.shape[-1] % VECTOR == 0:
        return x
    zeros = jnp.zeros((*x.shape[:-1], x.shape[-1] + -x.shape[-1] % VECTOR), x.dtype)
    return lax.dynamic_update_slice(settle(zeros), x, (0,) * x.ndim)


def _matmul(left: Array, right: Array) -> Array:
    # A GPU rounds to TF32 unless asked not to. A CPU never does, and asking can make it 14 times slower.
    return lax.platform_dependent(
        left, right, cpu=jnp.matmul, default=functools.partial(jnp.matmul, precision="highest")
    )
