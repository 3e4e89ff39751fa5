import os

import jax
import matplotlib
import pytest
from hypothesis import settings

# Most of the suite's time is compilation. These make it a fifth cheaper, here and in subprocesses.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1")
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def _release_programs():
    """Each compiled program holds memory mappings, and Linux allows a process only so many."""
    yield
    jax.clear_caches()
