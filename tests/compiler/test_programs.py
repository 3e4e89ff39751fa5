"""The single kernel, what happens without it, and the cache of programs."""

import functools
import gc
import os
import re
import subprocess
import sys
import weakref
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpsrl as jp
from jaxpsrl._compiler import Program, backend, programs, widths
from jaxpsrl.agents import PSRL, UCBVI, UCRL2
from jaxpsrl.simulation import chunks
from jaxpsrl.simulation.simulate import Request

CHAIN = jp.envs.chain(5)

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="Only a CPU compiles one kernel.")


@dataclass(frozen=True)
class Noisy(jp.agents.Agent):
    """With a sort, a scatter and JAX's own draws."""

    def init(self, task):
        return jnp.zeros((task.horizon, task.states, task.actions))

    def policy(self, q, key):
        return jnp.argsort(q + jax.random.normal(key, q.shape))[..., -1]

    def update(self, q, steps):
        return q.at[steps.stages, steps.states, steps.actions].add(steps.rewards)


class Solving(Noisy):
    def policy(self, q, key):
        return super().policy(jnp.linalg.solve(q[0].T @ q[0] + jnp.eye(2), q[0, 0]) + q, key)


def compiled_text(agent, problem, runs):
    """And whether it has a loop over groups of runs, which stays outside the kernel."""
    request = Request(agent, problem, 10, runs, 0, None, (), None, False)
    player = request.player(widths.chunk_width(chunks.load(request.job()), runs))
    advance, settings = player._advance(0, 1, 1)
    world, chunk = chunks.start.jitted().eval_shape(player.job, *player._numbers(range(1)))
    return advance.jitted().lower(player.job, world, chunk, *settings).compile().as_text(), player.lanes < player.width


def loops_outside_kernels(text):
    """How many loops XLA's runtime has to step through itself."""
    bodies = dict(re.findall(r"^(?:ENTRY )?(%\S+) \(.*?\{\n(.*?)^\}", text, re.DOTALL | re.MULTILINE))

    def count(name):
        lines = [line for line in bodies[name].splitlines() if 'xla_cpu_small_call="true"' not in line]
        inner = [callee for line in lines for callee in re.findall(r"(?:body|to_apply)=(%[\w.-]+)", line)]
        return sum(" while(" in line for line in lines) + sum(map(count, inner))

    return count(re.search(r"^ENTRY (%\S+)", text, re.MULTILINE)[1])


@pytest.mark.parametrize(
    ("agent", "problem", "runs"),
    [
        (PSRL(), CHAIN, 1000),
        (PSRL(), jp.envs.chain(100), 1000),
        (PSRL(), jp.priors.beta_bernoulli(3), 1),
        (UCRL2(), jp.envs.garnet(20, 3, 20, 20), 1000),
        (jp.agents.UCFH(), CHAIN, 1000),
        (UCBVI(), jp.envs.deep_sea(5), 1000),
        (jp.agents.BAMCP(simulations=10), CHAIN, 1000),
        (Noisy(), CHAIN, 1000),
    ],
    ids=lambda x: type(x).__name__,
)
def test_the_episode_loop_is_one_kernel(agent, problem, runs):
    text, in_groups = compiled_text(agent, problem, runs)
    assert " while(" in text
    assert loops_outside_kernels(text) == int(in_groups)


KERNELS_TAKEN_APART = """
import sys, jaxpsrl as jp
from jaxpsrl._compiler import scopes

def play(problem, runs, agent=jp.agents.PSRL()):
    jp.simulate(agent, problem, episodes=1, runs=runs)

play(jp.envs.chain(30), 64)
play(jp.envs.chain(100), 64)
play(jp.envs.chain(5), 1, jp.agents.UCFH())
print("Regardless of size:", file=sys.stderr, flush=True)
scopes.LARGE_BYTES = 2**40
play(jp.envs.chain(31), 64)
"""


@pytest.mark.skipif(os.process_cpu_count() < 2, reason="On one core XLA leaves every kernel whole.")
def test_xla_does_not_take_the_kernels_apart():
    """It decides after the program's text is final, and says so only in its log."""
    logged = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "thunk_emitter=1", "JAX_ENABLE_COMPILATION_CACHE": "false"}
    command = [sys.executable, "-c", KERNELS_TAKEN_APART]
    log = subprocess.run(command, env=os.environ | logged, capture_output=True, text=True, check=True).stderr
    usual, provoked = log.split("Regardless of size:")
    assert "as a call thunk" not in usual
    assert "as a call thunk" in provoked


def test_a_loop_over_large_tables_leaves_its_inner_loops_their_own():
    text, in_groups = compiled_text(PSRL(), jp.envs.chain(30), 1000)
    assert loops_outside_kernels(text) == int(in_groups) + 1


def test_what_no_kernel_can_hold_leaves_the_inner_loops_their_own():
    text, in_groups = compiled_text(Solving(), CHAIN, 1000)
    assert loops_outside_kernels(text) > int(in_groups)
    assert 'xla_cpu_small_call="true"' in text


@pytest.mark.parametrize("lost", ["an option", "the passes", "the attributes"])
def test_without_what_xla_does_not_document_the_runs_are_the_same(lost, monkeypatch):
    def regret():
        return jp.simulate(PSRL(), CHAIN, episodes=30, runs=100).regret

    expected, options = regret(), dict(backend.CPU_OPTIONS)
    if lost == "the attributes":
        monkeypatch.setitem(sys.modules, "jax.experimental.xla_metadata", None)
    else:
        options["xla_renamed"] = options.pop(
            "xla_disable_hlo_passes" if lost == "the passes" else "xla_cpu_multi_thread_eigen"
        )
    monkeypatch.setattr(backend, "CPU_OPTIONS", options)
    monkeypatch.setattr(backend, "_probed", functools.cache(backend._probed.__wrapped__))
    monkeypatch.setattr(Program, "_jitted", {})
    assert np.isclose(regret(), expected, atol=1e-3).all(1).mean() > 0.95  # rounding may flip a choice
    assert "xla_renamed" not in backend.options()
    assert (backend.target(True) == "cpu" and backend.has_kernels()) == (lost == "an option")


def test_a_process_keeps_only_so_many_programs(monkeypatch):
    monkeypatch.setattr(programs, "MOST_PROGRAMS", 3)
    monkeypatch.setattr(Program, "_jitted", {})
    monkeypatch.setattr(Program, "_count", 0)
    program = Program(lambda x: x + 1)
    first = weakref.ref(program.jitted())
    for length in range(20):
        assert program(np.zeros(length)).sum() == length
        assert program.jitted()._cache_size() <= 3
    gc.collect()
    assert first() is None
