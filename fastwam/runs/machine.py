"""How much of the machine this process may use."""

import math
import os
from pathlib import Path

import psutil

from fastwam.errors import InputError

CORES_VARIABLE = "FASTWAM_CORES"
_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """Return the cores that the system and any container allow, or fewer by `$FASTWAM_CORES`."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    quotas = _cgroup_values("", "cpu.max")
    quotas += _cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    limits += [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdecimal()]
    share = os.environ.get(CORES_VARIABLE) or str(limits[0])
    if not share.isdecimal() or not int(share):
        raise InputError(f"{CORES_VARIABLE} must be a whole number from 1 up, not {share}.")
    return min(*limits, int(share))


def available_memory() -> int:
    """Return the bytes that are free, within any limit that a container or SLURM has set."""
    stated = _cgroup_values("", "memory.max") + _cgroup_values("memory", "memory.limit_in_bytes")
    limits = [int(limit) for (limit,) in stated if limit.isdecimal()]
    return min([int(psutil.virtual_memory().available), *limits])


def _cgroup_values(controller: str, *names: str) -> list[list[str]]:
    """Return the words in these files, for this process's control group and each one above it.

    Version 1 of cgroups has a tree for each `controller`. Version 2 has one tree, with no name.
    """
    values = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (_CGROUPS / controller / each for each in (group, *group.parents)):
                if all(os.access(folder / name, os.R_OK) for name in names):
                    values.append(
                        [x for name in names for x in (folder / name).read_text().split()]
                    )
    return values


def require_memory(user: str, needed: int, advice: str = "") -> None:
    if needed > (available := available_memory()):
        sizes = f"{needed / 1e9:,.1f} GB of memory, but {available / 1e9:,.1f} GB is available"
        raise InputError(f"{user} needs {sizes}. {advice}".strip())
