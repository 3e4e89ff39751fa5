"""Write the generator's bits to standard output, for a battery of statistical tests.

    python tools/emit_bits.py | dieharder -g 200 -a

The order is the one in which a simulation relies on them: draws, then the keys of one split, then episodes, then runs.
"""

import contextlib
import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np

from jaxpsrl._compiler.keys import run_key

EPISODES, KEYS, DRAWS = 1024, 4, 256


@jax.jit
def one_run(run):
    def one_episode(number):
        episode = jax.random.fold_in(run_key(jax.random.key(0), run), number)
        return jax.vmap(lambda key: jax.random.bits(key, (DRAWS,), jnp.uint32))(jax.random.split(episode, KEYS))

    return jax.vmap(one_episode)(jnp.arange(EPISODES))


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError):
        for run in itertools.count():
            sys.stdout.buffer.write(np.asarray(one_run(run)).data)
