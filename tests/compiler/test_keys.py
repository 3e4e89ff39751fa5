import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiled import in_runs, keys
from jax.random import fold_in, split
from reference import assert_mean
from scipy import stats

from jaxpsrl._compiler import reshuffle
from jaxpsrl._compiler.keys import run_key

ROOTS = jax.vmap(run_key, (None, 0))(jax.random.key(0), jnp.arange(512))


def words(derive=lambda key: split(key)[0]):
    return jax.vmap(lambda key: jax.random.bits(derive(key), (1024,), jnp.uint32))(ROOTS)


NEIGHBOURS = {
    "draws": lambda: (words()[:, ::2], words()[:, 1::2]),
    "runs": lambda: (words()[::2], words()[1::2]),
    "siblings": lambda: (words(), words(lambda key: split(key)[1])),
    "cousins": lambda: (words(lambda key: split(split(key)[0])[1]), words(lambda key: split(split(key)[1])[0])),
    "generations": lambda: (words(), words(lambda key: split(split(key)[0])[0])),
    "episodes": lambda: (words(lambda key: fold_in(key, 0)), words(lambda key: fold_in(key, 1))),
    "far episodes": lambda: (words(lambda key: fold_in(key, 0)), words(lambda key: fold_in(key, 2**31))),
    "stages": lambda: (reshuffle(words(), jnp.int32(0)), reshuffle(words(), jnp.int32(1))),
}


@pytest.mark.parametrize("kind", NEIGHBOURS)
@pytest.mark.parametrize("shift", [0, 14, 27])
def test_neighbouring_words_are_independent_and_uniform(kind, shift):
    x, y = (np.asarray(words).ravel() >> shift & 31 for words in NEIGHBOURS[kind]())
    assert stats.chisquare(np.bincount(32 * x + y, minlength=1024)).pvalue > 1e-4


@pytest.mark.parametrize("shift", [0, 14, 27])
def test_a_key_that_is_split_again_and_again_stays_random(shift):
    def step(key, _):
        key, other = split(key)
        return key, jax.random.bits(other, (), jnp.uint32)

    drawn = np.asarray(jax.lax.scan(step, ROOTS[0], length=2**18)[1]) >> shift & 31
    assert stats.chisquare(np.bincount(32 * drawn[::2] + drawn[1::2], minlength=1024)).pvalue > 1e-4


def test_jax_random_takes_them_and_the_compiler_keeps_their_meaning():
    def draws(key):
        a, b, c, d, e, f = split(key, 6)
        return (
            jax.random.normal(a),
            jax.random.gamma(b, 2.5),
            jax.random.randint(c, (), 0, 7),
            jax.random.permutation(d, 5)[0],
            jax.random.categorical(e, jnp.log(jnp.array([0.25, 0.75]))),
            jax.vmap(lambda key: jax.random.bits(key, (), jnp.uint8))(split(f, (2, 3))[1])[2],
        )

    ours, plain = (np.stack(x, 1) for x in (in_runs(draws, keys(4096)), jax.jit(jax.vmap(draws))(keys(4096))))
    np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-5)
    assert_mean(ours, [0, 2.5, 3, 2, 0.75, 127.5])


def test_a_draw_that_would_repeat_itself_is_refused():
    with pytest.raises(ValueError, match=r"fewer than 2\^32"):
        jax.random.bits(ROOTS[0], (2**16, 2**16))
