import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

# Most of the suite's time is compilation. These make it cheaper, and keep its results, here and in subprocesses.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".cache" / "jax"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
# Two processes that write one entry at once can spoil it. JAX then compiles again, with a warning that fails no test.
os.environ.setdefault("PYTHONWARNINGS", "ignore:Error reading persistent compilation cache entry")
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def _release_programs():
    """JAX keeps the small programs of its own operations, and Linux allows a process only so many memory mappings."""
    import jax  # after the settings above

    yield
    jax.clear_caches()


@pytest.fixture
def keeps_programs(monkeypatch):
    """A process lets go of its programs when it has too many, and earlier tests decide when that is."""
    monkeypatch.setattr("jaxpsrl._compiler.programs.MOST_PROGRAMS", float("inf"))
