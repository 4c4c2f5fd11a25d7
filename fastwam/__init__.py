"""Train robot policies with Stable-Baselines3, configured by Hydra."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastwam.errors import InputError, suggest
from fastwam.version import __version__

if TYPE_CHECKING:
    from fastwam.policies.policy import Policy

__all__ = ["__version__", "load_policy"]


def load_policy(
    path: str | os.PathLike[str],
    *,
    device: str = "cpu",
    trust: bool = False,
    task: str | None = None,
    limits: Mapping[str, Any] | None = None,
    check_inputs: bool = True,
) -> "Policy":
    """Load a checkpoint as a policy from raw observations to actions in the env's units.

    Args:
        path: A checkpoint folder, or a run folder, which means its `best`, or else its `last`.
        device: Where the network runs.
        trust: Import whatever the stored config names. By default only the shipped configs'
            classes are accepted, and those of your own runs.
        task: The name of the one to do, for a policy that has several.
        limits: `low`, `high` and `speed`, in place of the stored limits on actions. Each is a
            number, a list with one for each joint, or a dict by the joints' names.
        check_inputs: Refuse observations that seem to be in other units, in another order or from
            another camera than the training data.
    """
    # These are imported here, so that `import fastwam` stays light.
    from fastwam.policies.limits import Limits
    from fastwam.policies.stored import read_policy
    from fastwam.runs.checkpoint import Checkpoint

    for name in limits or ():
        if name not in (known := [field.name for field in fields(Limits)]):
            raise InputError(f"limits has no {name}. {suggest(name, known)}")
    checkpoint = Checkpoint.open(Path(path).expanduser())
    policy = read_policy(checkpoint, device, trust, limits=Limits(**limits or {}))
    policy.check_inputs = check_inputs
    return policy if task is None else policy.for_task(task)
