"""The memory and cores that this process may use: the machine's, within the limits of its container or Slurm job."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
MIB = 2**20


def memory() -> float:
    """In bytes."""
    limits = [psutil.virtual_memory().total]
    for group in _cgroups("memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    limits.append(MIB * _slurm("MEM_PER_NODE"))
    limits.append(MIB * _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"))
    return float(min(limits))


def cores() -> int:
    """A share of a core counts as one."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [allowed, _slurm("CPUS_PER_TASK"), _slurm("CPUS_ON_NODE")]
    for group in _cgroups("cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match _numbers(group / "cpu.max") or version_1:
            case [quota, period]:
                limits.append(quota / period)
    return math.ceil(min(limits))


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of all above it, since a limit on any of them binds.

    Slurm and systemd set theirs some levels up. A container sees its own group at the top, whatever its path is.
    """
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        if not controllers:  # version 2 has one tree for all controllers
            yield from (CGROUPS / level for level in (group, *group.parents))
        elif controller in controllers.split(","):
            yield from (CGROUPS / controller / level for level in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """Without "max" and -1, which stand for no limit."""
    return [int(word) for word in _text(file).split() if word.isdecimal()]


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:  # a group has the files of one version at most, and other systems than Linux have none
        return ""


def _slurm(name: str) -> float:
    """What the job was given, which not every cluster enforces by control groups. Slurm writes 0 for all there is."""
    return int(os.environ.get(f"SLURM_{name}") or 0) or math.inf
