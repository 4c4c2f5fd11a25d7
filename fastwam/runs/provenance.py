"""Which code ran, where, and how it was asked for."""

import platform
import tomllib
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from fastwam.runs.machine import usable_cores
from fastwam.version import __version__

_ROOT = Path(__file__).resolve().parents[2]


@cache
def checkout_state(root: Path = _ROOT) -> tuple[str | None, bool | None]:
    """Return the commit of fastwam's own checkout and whether it is dirty, or two Nones."""
    project = root / "pyproject.toml"
    if not (root / ".git").exists() or not project.is_file():
        return None, None
    if tomllib.loads(project.read_text("utf-8")).get("project", {}).get("name") != "fastwam":
        return None, None  # fastwam was copied into somebody else's repository
    try:
        import git
    except ImportError:  # GitPython raises this where there is no git program
        return None, None
    try:
        with git.Repo(root) as repo:
            return repo.head.commit.hexsha, repo.is_dirty()
    except (git.GitError, ValueError):  # no commit yet, or git distrusts the folder's owner
        return None, None


def code_version() -> str:
    """The checkout's commit, or else the package's version."""
    commit, _ = checkout_state()
    return commit[:12] if commit else __version__


@cache
def installed_packages() -> dict[str, str]:
    """Return each one's version. Of two with one name, the first on the path wins."""
    installed = (package.metadata for package in reversed([*metadata.distributions()]))
    versions = {entry["Name"]: entry["Version"] for entry in installed}
    return dict(sorted(versions.items(), key=lambda item: str(item[0]).lower()))


def provenance(command: Sequence[str]) -> dict[str, Any]:
    commit, dirty = checkout_state()
    return {
        "version": __version__,
        "commit": commit,
        "dirty": dirty,
        "command": list(command),
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "python": platform.python_version(),
        "packages": installed_packages(),
        "hardware": hardware(),
    }


def hardware() -> dict[str, Any]:
    import torch

    cpu = torch.cpu.get_capabilities()
    # Asking for a GPU's name starts CUDA, which fails on an old driver even for a run on the CPU.
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    return {
        "platform": platform.platform(),
        "cpu": cpu["cpu_name"],
        "cores": usable_cores(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
        "gpus": [torch.cuda.get_device_name(index) for index in gpus],
    }
