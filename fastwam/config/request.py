"""From Hydra's config to a plain, resolved one."""

import sys
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from hydra import compose
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from fastwam.config.nodes import Config, require_section
from fastwam.config.secrets import hide_variables
from fastwam.errors import InputError, suggest
from fastwam.runs.folder import RunFolder

# Those that are read before a command's settings are checked.
_SECTIONS = ("algo", "data", "normalizer", "residual", "wrapper")


@dataclass(frozen=True)
class Request:
    """What the user asked for, free of Hydra's global state.

    Attributes:
        config: Resolved.
        typed: The keys and groups that the command line names.
        search_path: The folders whose configs the user trusts.
        flags: The command line's `--config-dir`, if any.
        command: The command line.
        sweep_dir: This job's folder, if it belongs to a sweep.
        is_parallel: Whether other jobs of that sweep may run at the same time.
        is_search: Whether that sweep chooses its jobs by their objective.
        recipe_keys: The settings that recipes have changed.
    """

    config: Config
    typed: list[str]
    search_path: list[str]
    flags: list[str]
    command: list[str]
    sweep_dir: str | None
    is_parallel: bool
    is_search: bool
    recipe_keys: tuple[str, ...] = ()

    @classmethod
    def from_hydra(cls, cfg: DictConfig) -> "Request":
        hydra = HydraConfig.get()
        overrides = OverridesParser.create().parse_overrides(list(hydra.overrides.task))
        try:
            _start_schedules(cfg)
            config: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            raise InputError(explain(error)) from error
        for name in (name for name in _SECTIONS if name in config):
            require_section(name, config[name])
        unresolved: Any = OmegaConf.to_container(cfg)
        hide_variables(config, unresolved)
        if not isinstance(config.get("env"), dict | None):
            require_section("env", config["env"])
        if "_target_" in (env := config.get("env") or {}):  # a user's file may name no wrappers
            env.setdefault("eval_wrappers", env.setdefault("wrappers", []))
        sources = hydra.runtime.config_sources
        flags = [f"--config-dir={s.path}" for s in sources if s.provider == "command-line"]
        return cls(
            config=config,
            typed=[override.package or override.key_or_group for override in overrides],
            search_path=[
                source.path if source.schema == "file" else str(resources.files(source.path))
                for source in sources
                if source.provider not in ("hydra", "schema")
            ],
            flags=flags,
            command=[sys.argv[0], *flags, *hydra.overrides.task],
            sweep_dir=hydra.runtime.output_dir if hydra.mode == RunMode.MULTIRUN else None,
            is_parallel=hydra.runtime.choices["hydra/launcher"] != "basic",
            is_search=hydra.runtime.choices["hydra/sweeper"] != "basic",
        )

    @property
    def folder(self) -> RunFolder | None:
        """Where to write. None asks for a new folder under outputs/."""
        path = self.sweep_dir if self.config["run_dir"] is None else self.config["run_dir"]
        return None if path is None else RunFolder(Path(str(path)).expanduser())


def _start_schedules(cfg: DictConfig) -> None:
    """Start each mounted schedule, unless told otherwise, at the value that it replaces."""
    hydra = HydraConfig.get()
    choices = {group: option for group, option in hydra.runtime.choices.items() if option}
    for group in (group for group in choices if group.startswith("schedule@")):
        key = group.removeprefix("schedule@")
        node = OmegaConf.select(cfg, key)
        if not isinstance(node, DictConfig):
            raise InputError(
                f"{key}={node} would replace its schedule. "
                f"Set {key}.start instead, or {key}.initial_value for an adaptive one."
            )
        for start in ("start", "initial_value"):
            if start in node and node[start] is None:
                groups = [f"{g}={choices[g]}" for g in ("env", "algo", "noise") if g in choices]
                node[start] = OmegaConf.select(compose("train", groups), key)
                if not isinstance(node[start], int | float):
                    raise InputError(f"{key} has no number to schedule under {' '.join(groups)}.")


def explain(error: Exception) -> str:
    """Put one of Hydra's or OmegaConf's errors in a line."""
    text = str(error).strip()
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        return f"{group}={option} is unknown. {suggest(option, error.options)}"
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key}= is required."
    inner: BaseException | None = error
    while inner := inner and inner.__context__:
        if isinstance(inner, InputError):  # from a resolver of ours
            return str(inner)
    cause: Any = error.__cause__
    if isinstance(cause, OmegaConfBaseException) and "not in struct" in str(cause):
        parent = cause.parent_node if isinstance(cause.parent_node, DictConfig) else {}
        hint = suggest(cause.key, map(str, parent))
        return f"{cause.full_key} is not a setting. {hint} (A leading + adds a new key.)"
    if isinstance(cause, OmegaConfBaseException):
        return f"{text} {explain(cause)}".strip()
    if isinstance(error, OmegaConfBaseException) and error.full_key:
        return f"{error.full_key}: {text.splitlines()[0]}"
    return text.partition("Config search path:")[0].strip()
