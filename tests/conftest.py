import os

import matplotlib
from hypothesis import settings

# Most of the suite's time is compilation. These make it a fifth cheaper, here and in subprocesses.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1")
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
