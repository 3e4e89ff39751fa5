import jax.numpy as jnp
import numpy as np
from compiled import jitted_in_runs
from hypothesis import given
from hypothesis import strategies as st

from jaxpsrl.random import _draws
from jaxpsrl.random._categorical import edges, outcome

WEIGHTS = st.lists(st.sampled_from([0, 1e-9, 3e-8, 1e-4, 0.3, 1, 1]), min_size=6, max_size=6).filter(any)


@jitted_in_runs
def outcomes(p, word):
    return outcome(edges(p), (), word)


@given(WEIGHTS)
def test_each_outcome_owns_its_share_of_the_words(weights):
    p = np.float32(np.array(weights) / sum(weights))
    ends = np.asarray(edges(jnp.asarray(p)), np.int64)
    owned = np.diff(ends, prepend=0)
    np.testing.assert_allclose(owned / 2**32, p, rtol=5e-7, atol=2**-33)
    assert not owned[p == 0].any()

    words = np.clip(np.r_[0, ends - 1, ends, 2**31 - 1, 2**31, 2**32 - 1], 0, 2**32 - 1)
    expected = np.searchsorted(ends, np.minimum(words, 2**32 - 2), side="right")
    np.testing.assert_array_equal(outcomes(np.tile(p, (len(words), 1)), np.uint32(words)), expected)
    assert p[expected].all()


def test_a_rare_bernoulli_reward_is_paid_by_its_share_of_the_words(monkeypatch):
    monkeypatch.setattr(_draws, "bits", lambda key, shape: np.r_[0:999, 2**32 - 1].astype(np.uint32))
    noise = _draws.reward_noise(None, (), bernoulli=True)
    assert [int((noise < mean).sum()) for mean in (0, 1e-9, 1e-7, 1)] == [0, 4, 429, 1000]
