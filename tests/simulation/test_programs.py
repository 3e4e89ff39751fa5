"""The forms that the loop is compiled in give the same runs."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpsrl as jp
from jaxpsrl._compiler import backend, widths
from jaxpsrl.agents import PSRL, UCRL2
from jaxpsrl.simulation import chunks, runner
from jaxpsrl.simulation.simulate import Request

CHAIN = jp.envs.chain(5)


def player(agent, problem, runs=1000):
    request = Request(agent, problem, 10, runs, 0, None, (), None, False)
    return request.player(widths.chunk_width(chunks.load(request.job()), runs))


def test_filling_in_order_plans_alike_for_one_run_and_for_many(monkeypatch):
    mdp, found = jp.envs.garnet(14, 2, 14, horizon=4), []
    for width in 1, 8:
        monkeypatch.setattr(widths, "chunk_width", lambda *_, width=width: width)
        found.append(jp.simulate(UCRL2(scale=0.02), mdp, episodes=100, runs=8, keep="imagined").imagined)
    assert found[0][:, -1].max() < 3.9
    assert np.isclose(*found, atol=1e-4).all(1).mean() > 0.7


def test_a_device_plays_segments_of_a_constant_length_with_the_same_result(monkeypatch):
    expected = jp.simulate(PSRL(), CHAIN, episodes=107, runs=200)
    monkeypatch.setattr(widths, "DEVICE_RUNS", 128)
    monkeypatch.setattr(backend, "device_bytes", lambda: 2**30)
    monkeypatch.setattr(runner, "SEGMENT_SECONDS", 100)
    lengths, advance = set(), runner.Player._advance
    monkeypatch.setattr(runner.Player, "_advance", lambda *args: lengths.add(args[2]) or advance(*args))
    found = jp.simulate(PSRL(), CHAIN, episodes=107, runs=200)
    assert np.isclose(found.regret, expected.regret, atol=1e-3).all(1).mean() > 0.95  # rounding may flip a choice
    assert lengths == {1, runner.DEVICE_EPISODES}


@pytest.mark.parametrize(("agent", "states"), [(PSRL(), 10), (PSRL(), 130), (UCRL2(), 20)])
def test_on_a_gpu_the_loop_never_needs_the_host(agent, states, monkeypatch):
    """It has no callback and no branch, and every loop compares a counter with a constant."""
    monkeypatch.setattr(backend, "device_bytes", lambda: 2**34)
    ready = player(agent, jp.priors.dirichlet_normal(states, 2, 20))
    start = chunks.start.jitted().trace(ready.job, *ready._numbers(range(1)))
    start.lower(lowering_platforms=("cuda",))
    advance, settings = ready._advance(0, ready.room, 1)
    text = advance.jitted().trace(ready.job, *start.out_info, *settings).lower(lowering_platforms=("cuda",)).as_text()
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
