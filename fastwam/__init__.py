"""Train robot policies with Stable-Baselines3, configured by Hydra."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from fastwam.version import __version__

if TYPE_CHECKING:
    from fastwam.policies.policy import Policy

__all__ = ["__version__", "load_policy"]


def load_policy(
    path: str | os.PathLike[str], *, device: str = "cpu", trust: bool = False
) -> "Policy":
    """Load a checkpoint as a policy from raw observations to actions in the env's units.

    Args:
        path: A checkpoint folder, or a run folder, which means its `best`, or else its `last`.
        device: Where the network runs.
        trust: Import whatever the stored config names. By default only the shipped configs'
            classes are accepted, and those of your own runs.
    """
    from fastwam.policies.stored import read_policy  # here, so that `import fastwam` stays light
    from fastwam.runs.checkpoint import Checkpoint

    return read_policy(Checkpoint.open(Path(path).expanduser()), device, trust)
