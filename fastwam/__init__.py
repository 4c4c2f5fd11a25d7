"""Train robot policies with Stable-Baselines3, configured by Hydra."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastwam.workflows.checkpoints import AnyPolicy

__all__ = ["__version__", "load_policy"]
__version__ = "0.1.0"


def load_policy(
    path: str | os.PathLike[str], *, device: str = "cpu", trust: bool = False
) -> "AnyPolicy":
    """Load a checkpoint as a policy from raw observations to actions in the env's units.

    Args:
        path: A checkpoint folder, or a run folder, which means its `best`, or else its `last`.
        device: Where the network runs.
        trust: Import whatever the stored config names. By default only the shipped configs'
            classes are accepted.
    """
    from fastwam.workflows import checkpoints  # here, so that `import fastwam` stays light

    return checkpoints.load_policy(path, device=device, trust=trust)
