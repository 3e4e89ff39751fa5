"""Random bits from a keyed hash of a counter, for one run or for many at once."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxpsrl._arrays import settle
from jaxpsrl._record import STATIC, Record


@dataclass(frozen=True, eq=False)
class Stream(Record):
    """A 64-bit key for each run. Like a JAX key it is used once: either to draw, or to make other streams.

    Threefry turns a user's key into a stream. After that a hash takes over, because on a CPU Threefry would cost more
    than all the rest of a gamma draw.

    Attributes:
        words: the key, (2,) or (2, runs).
        path: the splits that led here. They become constants of the program, so splitting costs nothing.
    """

    words: Array
    path: tuple[int, ...] = field(default=(), metadata=STATIC)

    @property
    def runs(self) -> tuple[int, ...]:
        return self.words.shape[1:]

    def bits(self, shape: Sequence[int], block: Array | int = 0) -> Array:
        """Random words of shape `shape + runs`. Each block is another draw, up to 2^32 words in all."""
        count = math.prod(shape)
        if count >= 2**32:
            raise ValueError(f"One draw holds fewer than 2^32 numbers, and shape {tuple(shape)} asks for {count:,}.")
        salt = np.frombuffer(hashlib.sha256(bytes(self.path)).digest(), "<u4")
        counter = lax.broadcasted_iota(jnp.uint32, (count, *self.runs), 0)
        first = jnp.asarray(block, jnp.uint32) * np.uint32(count) + salt[0]
        # This is _mix(_mix(i + low) ^ high): the last shift of the inner one undoes the first of the outer.
        words = _shift(_stir(_stir(_shift(counter + first + self.words[0])) ^ _shift(self.words[1] ^ salt[1])))
        return settle(words).reshape(*shape, *self.runs)

    def child(self, number: Array) -> "Stream":
        """An independent stream for each number below 2^31."""
        return Stream(self.bits((2,), number))

    def to_key(self) -> Array:
        """A JAX key for each run, for code that uses `jax.random`."""
        return jax.random.wrap_key_data(jnp.moveaxis(self.bits((2,)), 0, -1), impl="threefry2x32")


Key = Array | Stream


def run_stream(key: Array, run: Array) -> Stream:
    """The root of one run's randomness, from a Threefry key."""
    return Stream(jax.random.key_data(jax.random.fold_in(key, run)))


def as_stream(key: Key) -> Stream:
    return key if isinstance(key, Stream) else Stream(jax.random.bits(key, (2,), jnp.uint32))


def split(stream: Stream, count: int = 2) -> list[Stream]:
    return [stream.replace(path=(*stream.path, i)) for i in range(count)]


def reshuffle(bits: Array, number: Array) -> Array:
    """Other random words for each number, at half the cost of a new draw. Good enough to break ties."""
    return _mix(bits + number.astype(jnp.uint32) * np.uint32(0x9E3779B9))


def _mix(x: Array) -> Array:
    """A permutation of the 32-bit words in which every input bit flips every output bit half of the time."""
    return _shift(_stir(_shift(x)))


def _stir(x: Array) -> Array:
    # The constants are those of Wellons's public-domain "lowbias32".
    x *= np.uint32(0x7FEB352D)
    return (x ^ (x >> 15)) * np.uint32(0x846CA68B)


def _shift(x: Array) -> Array:
    return x ^ (x >> 16)
