"""A chunk's internal state as bytes. Only the release that wrote them reads them."""

import functools
import importlib.metadata
import json
import zlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpsrl.simulation.loop import Run


@functools.cache
def release() -> str:
    return importlib.metadata.version("jaxpsrl")


def pack(chunk: Run) -> bytes:
    arrays = [np.asarray(jax.random.key_data(x) if _is_key(x) else x) for x in jax.tree.leaves(chunk)]
    # Counts are mostly zeros, and most of the rest is the same in every run.
    return zlib.compress(b"".join([_header(chunk), *(x.tobytes() for x in arrays)]), level=1)


def unpack(packed: bytes, like: Run) -> Run | None:
    """The state, or None if it is damaged or has other parts or shapes than `like`."""
    try:
        content = zlib.decompress(packed)
    except zlib.error:
        return None
    if not content.startswith(header := _header(like)):
        return None
    offset = len(header)

    def leaf(wanted: Any) -> Any:
        nonlocal offset
        if _is_key(wanted):
            keys = jnp.zeros(wanted.shape, wanted.dtype)
            return jax.random.wrap_key_data(leaf(jax.random.key_data(keys)), impl=jax.random.key_impl(keys))
        array = np.frombuffer(content, wanted.dtype, wanted.size, offset).reshape(wanted.shape).copy()
        offset += array.nbytes
        return array

    return jax.tree.map(leaf, like)


def _header(chunk: Run) -> bytes:
    leaves = [(jax.tree_util.keystr(path), x.shape, str(x.dtype)) for path, x in jax.tree.leaves_with_path(chunk)]
    return json.dumps(leaves).encode()


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
