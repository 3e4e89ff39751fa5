"""Keeping float32's digits."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxpsrl._compiler import continuous
from jaxpsrl._record import Record


def in_float32[T](tree: T) -> T:
    """With jax_enable_x64, what a user's code computes may be float64. The package's own arithmetic never is."""
    return jax.tree.map(lambda x: x.astype(jnp.float32) if getattr(x, "dtype", None) == jnp.float64 else x, tree)


@dataclass(frozen=True, eq=False)
class Sum(Record):
    """A running float32 sum with Kahan's compensation. A plain one stops growing after 2^24 equal terms."""

    value: Array
    excess: Array

    @classmethod
    def zeros(cls, shape: Sequence[int] = ()) -> Sum:
        return cls.of(jnp.zeros(shape, jnp.float32))

    @classmethod
    def of(cls, value: Array) -> Sum:
        return cls(value, jnp.zeros_like(value))

    @continuous
    def add(self, term: Array) -> Sum:
        owed = term - self.excess
        # Paying back the excess must not make a total of regrets fall, even in its last bit.
        value = jnp.where(term >= 0, jnp.maximum(self.value + owed, self.value), self.value + owed)
        return Sum(value, (value - self.value) - owed)
