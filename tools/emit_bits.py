"""Write the generator's bits to standard output, for a battery of statistical tests.

    python tools/emit_bits.py | dieharder -g 200 -a

The order is the one in which a simulation relies on them: draws, then streams, then episodes, then runs.
"""

import contextlib
import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np

from jaxpsrl.random._stream import run_stream, split

EPISODES, STREAMS, DRAWS = 1024, 4, 256


@jax.jit
def one_run(run):
    def one_episode(number):
        episode = run_stream(jax.random.key(0), run).child(number)
        return jnp.stack([stream.bits((DRAWS,)) for stream in split(episode, STREAMS)])

    return jax.vmap(one_episode)(jnp.arange(EPISODES))


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError):
        for run in itertools.count():
            sys.stdout.buffer.write(np.asarray(one_run(run)).data)
