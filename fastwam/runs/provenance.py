"""Which code ran, where, and how it was asked for."""

import hashlib
import platform
import sys
import tomllib
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from fastwam.runs.machine import usable_cores
from fastwam.runs.repositories import repository_root, repository_state
from fastwam.runs.secrets import redact
from fastwam.version import __version__

_ROOT = Path(__file__).resolve().parents[2]


@cache
def checkout_state(root: Path = _ROOT) -> dict[str, Any]:
    """Return the state of fastwam's own checkout. An installed copy has no commit."""
    project = root / "pyproject.toml"
    settings = tomllib.loads(project.read_text("utf-8")) if project.is_file() else {}
    is_ours = settings.get("project", {}).get("name") == "fastwam" and (root / ".git").exists()
    return (repository_state(root) if is_ours else None) or {"commit": None, "dirty": None}


@cache
def code_version() -> str:
    """The checkout's commit, a hash of the source if that was edited, or the package's version."""
    state = checkout_state()
    if state["dirty"]:
        files = sorted(_ROOT.glob("fastwam/**/*.py"))
        return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]
    return str(state["commit"][:12]) if state["commit"] else __version__


def project_states(config_dirs: Iterable[str]) -> dict[str, Any]:
    """Return the user's repositories: those of the working folder, the configs and the imports."""
    modules = (module for name, module in sys.modules.copy().items() if "." not in name)
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    libraries = (sys.prefix, sys.base_prefix)
    paths = [str(path) for path in (*config_dirs, *files) if path]
    own = [Path(path) for path in paths if not path.startswith(libraries)]
    roots = {root for path in (Path.cwd(), *own) if (root := repository_root(path))}
    roots -= {_ROOT} if checkout_state()["commit"] else set()
    return {str(root): state for root in sorted(roots) if (state := repository_state(root))}


@cache
def installed_packages() -> dict[str, str]:
    """Return each one's version. Of two with one name, the first on the path wins."""
    installed = (package.metadata for package in reversed([*metadata.distributions()]))
    versions = {entry["Name"]: entry["Version"] for entry in installed}
    return dict(sorted(versions.items(), key=lambda item: str(item[0]).lower()))


def provenance(command: Sequence[str], config_dirs: Iterable[str] = ()) -> dict[str, Any]:
    return {
        "version": __version__,
        **checkout_state(),
        "projects": project_states(config_dirs),
        "command": [redact(word) for word in command],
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
