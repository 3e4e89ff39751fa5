import jax

from jaxpsrl._precision import Sum


def test_a_sum_keeps_growing_where_float32_stalls():
    total = jax.lax.fori_loop(0, 1000, lambda _, total: total.add(0.25), Sum.zeros().add(2.0**24))
    assert total.value == 2**24 + 250
