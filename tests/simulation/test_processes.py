"""What only a fresh process can show."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's affinity, signals and terminals")

DIGEST = """
import hashlib, numpy as np, jaxpsrl as jp
rng = np.random.default_rng(0)
dense = jp.make_mdp(rng.dirichlet(np.ones(60), (60, 3)), rng.random((60, 3)), horizon=5)
for problem in dense, jp.priors.dirichlet_normal(130, 2, 4):
    result = jp.simulate(jp.agents.PSRL(), problem, episodes=10, runs=40)
    print(hashlib.sha256(result.to_dataarray().values.tobytes()).hexdigest())
"""


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_one_core_gives_the_same_bits_as_all():
    assert python(f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])" + DIGEST) == python(DIGEST)


def test_importing_changes_no_setting_and_loads_no_plotting():
    code = """
import sys, jax
before = dict(jax.config.values)
import jaxpsrl
print(before.items() <= jax.config.values.items(), {"matplotlib", "dask"} & set(sys.modules))
"""
    assert python(code) == "True set()\n"


def test_memory_does_not_grow_with_runs_or_episodes():
    code = """
import resource, jaxpsrl as jp
for runs, episodes in (1000, 300), (200_000, 2), (200, 10_000):
    jp.simulate(jp.agents.PSRL(), jp.envs.chain(10), episodes=episodes, runs=runs, record=[episodes])
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    small, _, large = map(int, python(code).split())
    assert large - small < 40_000  # KiB; the counts of 200,000 runs alone would take 160,000


def test_a_long_call_shows_a_bar_on_a_terminal_and_stops_on_ctrl_c():
    import pty
    import termios

    code = """
import signal, jaxpsrl as jp
signal.signal(signal.SIGINT, signal.default_int_handler)
jp.simulate(jp.agents.PSRL(), jp.envs.chain(10), episodes=10**8, runs=1000)
"""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with subprocess.Popen([sys.executable, "-c", code], stderr=terminal) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"episodes/s" not in shown:
                shown += os.read(screen, 1024)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            process.kill()
            os.close(screen)
