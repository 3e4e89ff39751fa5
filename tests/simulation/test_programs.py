"""The forms that the loop is compiled in give the same runs."""

import re
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpsrl as jp
from jaxpsrl.agents import OFU, PSRL, UCRL2, WarmStart
from jaxpsrl.simulation import chunks, loop, runner
from jaxpsrl.simulation.batching import all_built_in
from jaxpsrl.simulation.simulate import Request

CHAIN, PRIOR = jp.envs.chain(5), jp.priors.dirichlet_normal(3, 2, 3)


@dataclass(frozen=True)
class Own(PSRL):
    pass


def player(agent, problem, runs=1000):
    request = Request(agent, problem, 10, runs, 0, None, (), None, False)
    return request.player(request.width)


def test_only_the_packages_own_code_becomes_one_kernel():
    log = jp.Trajectory([0], [0], [0.0], [0])
    assert all_built_in((WarmStart(PSRL(jp.priors.mixture([CHAIN])), log), CHAIN))
    for agent in Own(), WarmStart(Own(), log), OFU(jnp.sort), OFU(jax.tree_util.Partial(jnp.sort)):
        assert not all_built_in((agent, CHAIN))


@pytest.mark.parametrize("problem", [PRIOR, jp.priors.beta_bernoulli(3, alpha=0.5)], ids=["mdp", "bandit"])
def test_one_kernel_plays_as_separate_kernels_do(problem):
    whole, separate = (jp.simulate(agent, problem, episodes=30, runs=100) for agent in (PSRL(), Own()))
    assert np.isclose(whole.regret, separate.regret, atol=1e-3).all(1).mean() > 0.95  # rounding may flip a choice


def test_filling_in_order_plans_alike_for_one_run_and_for_many():
    mdp = jp.envs.garnet(14, 2, 14, horizon=4)
    request = Request(UCRL2(scale=0.02), mdp, 100, 8, 0, None, "imagined", None, False)
    first = []
    for width in 1, 8:
        request.width = width
        first.append(request.run(False).imagined)
    assert first[0][:, -1].max() < 3.9
    assert np.isclose(*first, atol=1e-4).all(1).mean() > 0.7


def test_a_device_plays_segments_of_a_constant_length_with_the_same_result(monkeypatch):
    monkeypatch.setattr(chunks, "DEVICE_RUNS", chunks.chunk_width(Own(), CHAIN.sizes, 200))
    expected = jp.simulate(Own(), CHAIN, episodes=107, runs=200)
    monkeypatch.setattr(chunks, "device_bytes", lambda: 2**30)
    monkeypatch.setattr(runner, "SEGMENT_SECONDS", 100)
    lengths, advance = set(), runner.Player._advance
    monkeypatch.setattr(runner.Player, "_advance", lambda *args: lengths.add(args[2]) or advance(*args))
    np.testing.assert_allclose(jp.simulate(Own(), CHAIN, episodes=107, runs=200).regret, expected.regret, atol=1e-4)
    assert lengths == {1, runner.DEVICE_EPISODES}


@pytest.mark.parametrize(("agent", "states"), [(PSRL(), 10), (PSRL(), 130), (UCRL2(), 20)])
def test_on_a_gpu_the_loop_never_needs_the_host(agent, states, monkeypatch):
    """It has no callback and no branch, and every loop compares a counter with a constant."""
    monkeypatch.setattr(chunks, "device_bytes", lambda: 2**34)
    ready = player(agent, jp.priors.dirichlet_normal(states, 2, 3))
    start = jax.jit(loop.start).trace(ready.job, *ready._numbers(range(1)))
    start.lower(lowering_platforms=("cuda",))
    advance, settings = ready._advance(0, ready.room, 1)
    text = advance.trace(agent, *start.out_info, *settings).lower(lowering_platforms=("cuda",)).as_text()
    conditions = re.findall(r"cond \{(.*?)\} do", text, re.DOTALL)
    assert len(conditions) >= 4
    assert all("stablehlo.constant" in condition for condition in conditions)
    assert not re.search("callback|stablehlo.case|stablehlo.if|xla_cpu", text)


@pytest.fixture(scope="module")
def ready():
    return player(PSRL(), CHAIN)


@given(st.integers(1, 3000), st.integers(1, 40))
def test_spans_cover_the_runs_and_share_them_evenly(ready, runs, workers):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "worker_count", lambda: workers)
        spans = list(ready.even_spans(runs))
    assert [run for span in spans for run in span] == list(range(runs))
    assert all(0 < len(span) <= ready.width for span in spans)
    assert len(spans) % workers == 0 or len(spans) == -(-runs // ready.lanes)
