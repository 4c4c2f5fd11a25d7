"""How much of the machine this process may use."""

import os
from pathlib import Path

import psutil

from fastwam.errors import InputError

CORES_VARIABLE = "FASTWAM_CORES"
_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Return the cores that the system allows, or fewer if `$FASTWAM_CORES` says so."""
    has_affinity = hasattr(os, "sched_getaffinity")
    allowed = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    share = os.environ.get(CORES_VARIABLE) or str(allowed)
    if not share.isdecimal() or not int(share):
        raise InputError(f"{CORES_VARIABLE} must be a whole number from 1 up, not {share}.")
    return min(allowed, int(share))


def available_memory() -> int:
    """Return the bytes that are free, within any limit that a container or SLURM has set."""
    limits = [psutil.virtual_memory().available]
    if (membership := Path("/proc/self/cgroup")).exists():
        group = _CGROUPS / membership.read_text().strip().rpartition("::/")[2]
        files = (folder / "memory.max" for folder in (group, *group.parents))
        texts = (file.read_text().strip() for file in files if file.exists())
        limits += [int(text) for text in texts if text != "max"]
    return int(min(limits))


def require_memory(user: str, needed: int, advice: str = "") -> None:
    if needed > (available := available_memory()):
        sizes = f"{needed / 1e9:,.1f} GB of memory, but {available / 1e9:,.1f} GB is available"
        raise InputError(f"{user} needs {sizes}. {advice}".strip())
