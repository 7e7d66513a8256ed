"""The cores and the memory that a helper may use. A container sees all of its node's, whatever its limits."""

import contextlib
import functools
import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_MAX_BUFFER_BYTES = 40 << 20  # With the interpreter and the libraries, that stays within 128 MiB.
_BYTES_PER_CORE = 5 << 20


def buffer_bytes(cgroup: Path = _CGROUP) -> int:
    """For all transfers together."""
    limit = _numbers(cgroup, "memory.max") or _numbers(cgroup, "memory/memory.limit_in_bytes")
    return min([_MAX_BUFFER_BYTES, *(each // 3 for each in limit)])


@functools.cache
def allowed_cores(cgroup: Path = _CGROUP) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if limit := _numbers(cgroup, "cpu.max") or _numbers(cgroup, "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        quota, period = limit
        cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return max(1, min(cores, buffer_bytes(cgroup) // _BYTES_PER_CORE))


def _numbers(cgroup: Path, *files: str) -> list[int]:
    """None if there is no such limit, or if the files are those of the other version of cgroups."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for name in files for word in (cgroup / name).read_text().split()]
    return []
