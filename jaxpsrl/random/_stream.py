"""Random bits from a keyed hash of a counter, for one run or for many at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxpsrl._arrays import settle
from jaxpsrl._record import Record


@dataclass(frozen=True, eq=False)
class Stream(Record):
    """A 64-bit key for each run. Like a JAX key it is used once: either to draw or to make children.

    Draws have the shape asked for followed by `runs`. Threefry turns a user's key into a stream; after that a hash
    takes over, because on a CPU Threefry would cost more than all the rest of a gamma draw.
    """

    low: Array
    high: Array

    @property
    def runs(self) -> tuple[int, ...]:
        return self.low.shape

    def child(self, number: Array | int) -> "Stream":
        """An independent stream for each number below 2^31."""
        counter = 2 * jnp.asarray(number, jnp.uint32)
        return Stream(_hash(self.low, self.high, counter), _hash(self.low, self.high, counter + 1))

    def bits(self, shape: Sequence[int]) -> Array:
        count = math.prod(shape)
        if count >= 2**32:
            raise ValueError(f"One draw holds fewer than 2^32 numbers, and shape {tuple(shape)} asks for {count:,}.")
        low, high = (settle(word, count * word.size) for word in (self.low, self.high))
        counter = jnp.arange(count, dtype=jnp.uint32).reshape(*shape, *[1] * len(self.runs))
        return settle(_hash(low, high, counter))

    def to_key(self) -> Array:
        """A JAX key for each run, for code that uses `jax.random`."""
        return jax.random.wrap_key_data(jnp.stack([self.low, self.high], axis=-1), impl="threefry2x32")


Key = Array | Stream
K = TypeVar("K", Array, Stream)


def as_stream(key: Key) -> Stream:
    return key if isinstance(key, Stream) else Stream(*jax.random.bits(key, (2,), jnp.uint32))


def split(key: K, count: int = 2) -> list[K]:
    """Independent keys of the kind given."""
    if isinstance(key, Stream):
        return [key.child(i) for i in range(count)]
    return list(jax.random.split(key, count))


def _hash(low: Array, high: Array, counter: Array) -> Array:
    return _mix(_mix(counter + low) ^ high)


def _mix(x: Array) -> Array:
    """A permutation of the 32-bit words in which every input bit flips every output bit half of the time."""
    # The constants are those of Wellons's public-domain "lowbias32".
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)
