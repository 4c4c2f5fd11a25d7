"""Decides whether a request starts a run or continues one, and under which config."""

from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from fastwam.config.nodes import Config, flatten, is_under, transplant
from fastwam.config.request import Request
from fastwam.config.upgrade import upgraded
from fastwam.errors import InputError
from fastwam.runs.files import read_yaml
from fastwam.runs.folder import RunFolder
from fastwam.runs.secrets import PLACEHOLDER, reveal, without_credentials
from fastwam.runs.trust import is_own, require_trusted

# These say how far and where a run goes, not what it is, so a repeated sweep may change them too.
_RUNTIME_KEYS = (
    "steps",
    "eval",
    "checkpoint",
    "video",
    "threads",
    "device",
    "subprocess",
    "objective",
    "tracker",
    "env.real",
    "env.success",
)
MAY_CHANGE = (*_RUNTIME_KEYS, "callbacks", "algo.learning_rate", "data.path", "reward.path")
# These belong to one command, not to the run.
_IGNORED = ("resume", "run_dir", "trust", "normalizer.cache_dir", "wrapper.video_recorder")


@dataclass(frozen=True)
class Plan:
    """The config to run under and, for an existing run, what changes, as `key: (old, new)`."""

    config: Config
    folder: RunFolder | None  # None: a new one under outputs/
    continues: bool = False
    changes: dict[str, tuple[object, object]] = field(default_factory=dict)
    is_own: bool = True  # whether the user typed this config, and did not just trust it


def plan_run(request: Request) -> Plan:
    """Read, but never write, the folder that `request` points at."""
    config = request.config
    if config["resume"] is not None:
        return _plan_resume(request, RunFolder(Path(str(config["resume"])).expanduser()))
    if (run := request.folder) is None:
        return Plan(config, None)
    if request.sweep_dir is not None and run.holds_only_a_refusal():
        return Plan(config, run)
    if request.sweep_dir is None or not (run.config.exists() and run.log.exists()):
        run.require_unused()
        return Plan(config, run)
    changes = _changes(stored := upgraded(read_yaml(run.config)), config)
    if refused := [key for key in changes if not is_under(key, _RUNTIME_KEYS)]:
        if stored["data"]["version"] < config["data"]["version"]:
            raise InputError(
                f"{run.path} began under a release with other defaults. Go on with it by "
                f"resume={run.path}, or choose another hydra.sweep.dir."
            )
        raise InputError(
            f"{run.path} holds a different job ({_describe(changes, refused)}). "
            "Repeat the sweep as it was, or choose another hydra.sweep.dir."
        )
    return Plan(config, run, True, changes)


def _plan_resume(request: Request, run: RunFolder) -> Plan:
    if run.path.resolve().parent.name == "checkpoints":
        run = RunFolder(run.path.resolve().parents[1])
    if not run.config.exists() or not run.log.exists():
        raise InputError(f"resume={run.path} is not a training run's folder.")
    elsewhere = request.config["run_dir"]
    if elsewhere is not None and Path(str(elsewhere)).expanduser().resolve() != run.path.resolve():
        raise InputError("run_dir cannot change on resuming: a run goes on in its own folder.")

    stored = read_yaml(run.config)
    if not request.config["trust"]:
        require_trusted(stored, run.config, request.search_path)
    own, stored = is_own(stored), upgraded(stored)
    config = deepcopy(stored)
    for key in sorted(request.typed, key=len):
        if key == "experiment":
            raise InputError("experiment cannot change on resuming.")
        if not is_under(key, _IGNORED):
            transplant(request.config, config, key)
    changes = _changes(stored, config)
    renewed = [key for key, pair in changes.items() if all(map(_has_placeholder, pair))]
    if refused := [key for key in changes if not is_under(key, [*MAY_CHANGE, *renewed])]:
        raise InputError(
            f"These cannot change on resuming: {_describe(changes, refused)}. "
            f"These can: {', '.join(MAY_CHANGE)}."
        )
    return Plan(config, run, True, changes, own)


def _changes(before: Config, after: Config) -> dict[str, tuple[object, object]]:
    old, new = dict(flatten(before)), dict(flatten(after))
    return {
        key: (without_credentials(old.get(key), key), new.get(key))
        for key in old | new
        if not _is_same(old.get(key), new.get(key)) and not is_under(key, _IGNORED)
    }


def _is_same(old: object, new: object) -> bool:
    """Release 0.1 stored a variable's value where a placeholder now stands."""
    return old == new or (not _has_placeholder(old) and old == reveal(new))


def _has_placeholder(value: object) -> bool:
    return PLACEHOLDER.search(str(value)) is not None


def _describe(changes: dict[str, tuple[object, object]], keys: list[str]) -> str:
    listed = ", ".join(f"{key} from {changes[key][0]} to {changes[key][1]}" for key in keys[:4])
    return listed if len(keys) <= 4 else f"{listed}, and {len(keys) - 4} more"
