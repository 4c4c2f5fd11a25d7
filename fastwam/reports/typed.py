"""What the user typed to start a run, which names it better than its config does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastwam.reports.text import printable
from fastwam.runs.secrets import without_credentials

_DEFAULTS = {"env": "metaworld", "algo": "sac"}
_NO_METHOD = ("seed", "run_dir", "trust", "video", "checkpoint", "tracker", "env.task", "env.id")


@dataclass(frozen=True)
class Typed:
    """A run that has no record of its command has no `overrides`.

    Attributes:
        overrides: Those that may tell methods or protocols apart, by key.
        recipe_keys: The settings that a recipe chose for the run's task.
    """

    overrides: dict[str, str] = field(default_factory=dict)
    recipe_keys: Sequence[str] = ()

    @classmethod
    def of(cls, provenance: Mapping[str, Any]) -> "Typed":
        if not isinstance(command := provenance.get("command"), list):
            return cls()
        pairs = (printable(str(word)).lstrip("+").partition("=") for word in command[1:])
        overrides = {
            key: without_credentials(value, key)
            for key, _, value in pairs
            if not f"{key}.".startswith(("-", *(f"{name}." for name in _NO_METHOD)))
        }
        return cls(_DEFAULTS | overrides, provenance.get("recipe_keys") or ())


def label_as_typed(variants: Sequence[Typed], group: str) -> list[str] | None:
    """Name each by its choice of `group`, and the overrides that its kin do not all share.

    None means that the commands do not tell them apart.
    """
    if not all(variant.overrides for variant in variants):
        return None
    labels = []
    for own in (variant.overrides for variant in variants):
        kin = [other.overrides for other in variants if other.overrides[group] == own[group]]
        pairs = [
            f"{key.removeprefix(f'{group}.')}={value}"
            for key, value in own.items()
            if any(other.get(key) != value for other in kin)
            and (group != "env" or key.startswith(("env.", "wrapper.", "eval.py")))
        ]
        labels.append(", ".join([own[group], *pairs]))
    return labels if len(set(labels)) == len(labels) else None
