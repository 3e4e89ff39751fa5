"""Running test code in the form that `simulate` gives it."""

import jax
import jax.numpy as jnp

from jaxpsrl._compiler import Program, cheap, for_each_run, widened


def in_runs(function, *batches):
    """As `jax.vmap(function)(*batches)`, through the compiler."""
    return jitted_in_runs(function)(*batches)


def jitted_in_runs(function):
    @Program
    def program(*batches):
        arrays = jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), batches)
        outputs = widened(for_each_run(function, *arrays), jax.tree.leaves(arrays)[0].shape[-1])
        return jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), outputs)

    return program


def keys(count, seed=0):
    """Cheap keys, as agents get them."""
    return jax.random.split(cheap(jax.random.key(seed)), count)
