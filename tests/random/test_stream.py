import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxpsrl.random._stream import reshuffle, run_stream, split

ROOTS = jax.vmap(run_stream, (None, 0), -1)(jax.random.key(0), jnp.arange(512))
LEFT, RIGHT = split(ROOTS)
WORDS = LEFT.bits((1024,))

NEIGHBOURS = {
    "draws": lambda: (WORDS[::2], WORDS[1::2]),
    "runs": lambda: (WORDS[:, ::2], WORDS[:, 1::2]),
    "siblings": lambda: (WORDS, RIGHT.bits((1024,))),
    "cousins": lambda: (split(LEFT)[1].bits((1024,)), split(RIGHT)[0].bits((1024,))),
    "episodes": lambda: (LEFT.child(jnp.int32(0)).bits((1024,)), LEFT.child(jnp.int32(1)).bits((1024,))),
    "stages": lambda: (reshuffle(WORDS, jnp.int32(0)), reshuffle(WORDS, jnp.int32(1))),
}


@pytest.mark.parametrize("kind", NEIGHBOURS)
@pytest.mark.parametrize("shift", [0, 14, 27])
def test_neighbouring_words_are_independent_and_uniform(kind, shift):
    x, y = (np.asarray(words).ravel() >> shift & 31 for words in NEIGHBOURS[kind]())
    assert stats.chisquare(np.bincount(32 * x + y, minlength=1024)).pvalue > 1e-4


def test_a_run_draws_the_same_alone_as_in_a_chunk():
    alone = split(run_stream(jax.random.key(0), 7))[0]
    np.testing.assert_array_equal(alone.bits((1024,)), WORDS[:, 7])


def test_a_draw_that_would_repeat_itself_is_refused():
    with pytest.raises(ValueError, match=r"fewer than 2\^32"):
        LEFT.bits((2**16, 2**16))
