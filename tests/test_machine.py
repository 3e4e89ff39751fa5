import os
from types import SimpleNamespace

import psutil
import pytest

from jaxpsrl import _machine

GIB = 2**30
NO_LIMIT = 9223372036854771712  # as version 1 writes it


@pytest.fixture(autouse=True)
def _a_machine_of_64_cores_and_256_gib(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=256 * GIB))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(_machine, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(_machine, "CGROUPS", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


CGROUPS = {
    "none": ({}, 256, 64),
    "version 2, no limit": ({"cgroup": "0::/", "memory.max": "max", "cpu.max": "max 100000"}, 256, 64),
    "version 2, container": ({"cgroup": "0::/", "memory.max": 2 * GIB, "cpu.max": "250000 100000"}, 2, 3),
    "more than there is": ({"cgroup": "0::/", "memory.max": 999 * GIB, "cpu.max": "9900000 100000"}, 256, 64),
    "version 2, limits on the job above the task": (
        {
            "cgroup": "0::/slurm/job_7/step_0",
            "slurm/job_7/step_0/memory.max": "max",
            "slurm/job_7/memory.max": 8 * GIB,
            "slurm/job_8/memory.max": GIB,
            "slurm/memory.max": 200 * GIB,
            "slurm/cpu.max": "10000 100000",
        },
        8,
        1,
    ),
    "version 1, container that sees its group at the top": (
        {
            "cgroup": "4:memory:/docker/a:b\n2:cpu,cpuacct:/docker/a:b\n0::/",
            "memory/memory.limit_in_bytes": 4 * GIB,
            "cpu/cpu.cfs_quota_us": 200000,
            "cpu/cpu.cfs_period_us": 50000,
        },
        4,
        4,
    ),
    "version 1, job": (
        {
            "cgroup": "4:memory:/job_7/task_0\n3:cpuset:/other\n2:cpu,cpuacct:/",
            "memory/memory.limit_in_bytes": NO_LIMIT,
            "memory/job_7/memory.limit_in_bytes": 16 * GIB,
            "memory/other/memory.limit_in_bytes": GIB,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
        },
        16,
        64,
    ),
}


@pytest.mark.parametrize(("files", "gib", "cores"), CGROUPS.values(), ids=CGROUPS)
def test_the_tightest_control_group_binds(tmp_path, files, gib, cores):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert (_machine.memory(), _machine.cores()) == (gib * GIB, cores)


@pytest.mark.parametrize(
    ("job", "gib", "cores"),
    [
        ({"MEM_PER_NODE": 32768, "CPUS_ON_NODE": 16, "CPUS_PER_TASK": 4}, 32, 4),
        ({"MEM_PER_CPU": 2048, "CPUS_ON_NODE": 6}, 12, 6),
        ({"MEM_PER_NODE": 0, "CPUS_ON_NODE": 128}, 256, 64),
    ],
    ids=str,
)
def test_a_slurm_job_keeps_to_what_it_was_given(monkeypatch, job, gib, cores):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (_machine.memory(), _machine.cores()) == (gib * GIB, cores)
