"""Cheap keys: ordinary JAX keys, whose bits come from a keyed hash of a counter. docs/random.md has the method.

On a CPU, Threefry would cost more than all the rest of a gamma draw. A key is two words, which the functions here take
apart, and in any shape, so that the rules can give them many runs' keys at once.
"""

import hashlib
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.random import define_prng_impl

Words = tuple[Array, Array]

MULTIPLIERS = np.uint32(0x915F77F5), np.uint32(0x93D765DD)  # of two congruential generators with the full period
SALTS = np.uint32(0x243F6A88), np.uint32(0x85A308D3), np.uint32(0x13198A2E)


def split(low: Array, high: Array, shape: Sequence[int]) -> Words:
    """A multiplication and an addition for each word. The hash comes later, when a key is used."""
    digest = hashlib.shake_128(b"split").digest(8 * math.prod(shape))
    offsets = np.frombuffer(digest, "<u4").reshape(*shape, 2) | 1
    low, high = (x.reshape(x.shape + (1,) * len(shape)) for x in (low, high))
    return low * MULTIPLIERS[0] + offsets[..., 0], high * MULTIPLIERS[1] + offsets[..., 1]


def fold_in(low: Array, high: Array, number: Array) -> Words:
    number = jnp.asarray(number).astype(jnp.uint32)
    return _hash(low + number, high ^ SALTS[0]), _hash(low + number, high ^ SALTS[1])


def bits(low: Array, high: Array, width: int, shape: Sequence[int]) -> Array:
    if (count := math.prod(shape)) >= 2**32:
        raise ValueError(f"One draw holds fewer than 2^32 numbers, and shape {tuple(shape)} asks for {count:,}.")
    words = _hash(low[..., None] + lax.iota(jnp.uint32, count), high[..., None]).reshape(*low.shape, *shape)
    if width == 64:
        return words.astype(jnp.uint64) << 32 | bits(low, high ^ SALTS[2], 32, shape)
    return words.astype(f"uint{width}")


def reshuffle(words: Array, number: Array) -> Array:
    """Other random words for each number, at half the cost of a new draw. Good enough to break ties."""
    return _shift(_stir(_shift(words + number.astype(jnp.uint32) * np.uint32(0x9E3779B9))))


def _hash(counter: Array, high: Array) -> Array:
    """mix(mix(counter) ^ high). The last shift of the inner mix undoes the first of the outer."""
    return _shift(_stir(_stir(_shift(counter)) ^ _shift(high)))


def _stir(x: Array) -> Array:
    # The constants are those of Wellons's public-domain "lowbias32".
    x *= np.uint32(0x7FEB352D)
    return (x ^ (x >> 15)) * np.uint32(0x846CA68B)


def _shift(x: Array) -> Array:
    return x ^ (x >> 16)


def _seed_data(seed: Array) -> Array:
    return jax.random.bits(jax.random.key(seed, impl="threefry2x32"), (2,), jnp.uint32)


def _split_data(data: Array, shape: Sequence[int], **_: object) -> Array:
    return jnp.stack(split(data[0], data[1], shape), -1)


def _fold_in_data(data: Array, number: Array) -> Array:
    return jnp.stack(fold_in(data[0], data[1], number))


def _bits_of_data(data: Array, width: int, shape: Sequence[int], **_: object) -> Array:
    return bits(data[0], data[1], width, shape)


GENERATOR = define_prng_impl(
    key_shape=(2,),
    seed=_seed_data,
    split=_split_data,
    random_bits=_bits_of_data,
    fold_in=_fold_in_data,  # type: ignore[arg-type]
    name="jaxpsrl",
    tag="mix",
)
KEY_TYPE = jax.eval_shape(lambda: jax.random.key(0, impl=GENERATOR)).dtype


def is_key(x: object) -> bool:
    return jax.dtypes.issubdtype(getattr(x, "dtype", float), jax.dtypes.prng_key)


def from_words(words: Array) -> Array:
    return jax.random.wrap_key_data(words, dtype=KEY_TYPE)


def cheap(key: Array) -> Array:
    """A cheap key that follows from any JAX key."""
    return key if key.dtype == KEY_TYPE else from_words(jax.random.bits(key, (2,), jnp.uint32))


def seed_key(seed: int) -> Array:
    """The root of all that a seed of up to 64 bits draws, whatever JAX's settings are."""
    return jax.random.wrap_key_data(jnp.array(divmod(seed, 2**32), jnp.uint32), impl="threefry2x32")


def run_key(key: Array, run: Array) -> Array:
    """The root of one run's randomness, from a Threefry key."""
    return from_words(jax.random.key_data(jax.random.fold_in(key, run)))


def as_threefry(key: Array) -> Array:
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl="threefry2x32")
