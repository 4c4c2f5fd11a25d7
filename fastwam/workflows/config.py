"""From a command line to a plain, resolved config."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from hydra import compose
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import InstantiationException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from fastwam.errors import InputError, suggest

Config = dict[str, Any]

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_PATH_KEYS = r"run_dir|resume|checkpoint|out|hydra\.sweep\.dir|.*\.(path|stats|cache_dir|encoder)"
_FLAGS_WITH_VALUE = r"-(c|p|i|cp|cn|cd)|--(cfg|package|info|config-(path|name|dir))"  # Hydra's


@dataclass(frozen=True)
class Request:
    """What the user asked for, free of Hydra's global state.

    Attributes:
        config: Resolved.
        typed: The keys and groups that the command line names.
        search_path: The folders whose configs the user trusts.
        command: The command line.
        sweep_dir: This job's folder, if it belongs to a sweep.
    """

    config: Config
    typed: list[str]
    search_path: list[str]
    command: list[str]
    sweep_dir: str | None

    @classmethod
    def from_hydra(cls, cfg: DictConfig) -> "Request":
        hydra = HydraConfig.get()
        overrides = OverridesParser.create().parse_overrides(list(hydra.overrides.task))
        try:
            _start_schedules(cfg)
            config: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            raise InputError(explain(error)) from error
        return cls(
            config=config,
            typed=[override.package or override.key_or_group for override in overrides],
            search_path=[
                source.path if source.schema == "file" else str(resources.files(source.path))
                for source in hydra.runtime.config_sources
                if source.provider not in ("hydra", "schema")
            ],
            command=[sys.argv[0], *hydra.overrides.task],
            sweep_dir=hydra.runtime.output_dir if hydra.mode == RunMode.MULTIRUN else None,
        )


def prepare_overrides(command: str, args: list[str]) -> list[str]:
    """Adjust the command line for Hydra.

    This quotes paths that its grammar refuses, admits keys that only a stored config has, and adds
    our settings for a launcher or a sweeper.
    """
    if command == "report":
        args = _gather_paths("runs", args)
    resuming = any(arg.startswith("resume=") for arg in args)
    replaying = command == "eval" or any(arg.startswith("checkpoint=") for arg in args)
    stored = r"(env|wrapper)\..*" if replaying else r"(env|algo|noise)\..*"
    prepared = []
    for arg in args:
        key, _, value = arg.partition("=")
        if re.fullmatch(_PATH_KEYS, key) and not value.startswith("[") and not _parses(arg):
            arg = f"{key}={quote(value)}"
        if (resuming or replaying) and re.fullmatch(stored, key):
            arg = f"++{arg}"
        prepared.append(arg)
        is_plugin = command == "train" and key in ("hydra/launcher", "hydra/sweeper")
        if is_plugin and (CONF / f"{key}_settings" / f"{value}.yaml").is_file():
            prepared.append(f"+{key}_settings={value}")
    return prepared


def _gather_paths(key: str, args: list[str]) -> list[str]:
    """Turn bare paths into one list under `key`. A folder is a path even if named like `lr=0.1`."""
    paths: list[str] = []
    rest: list[str] = []
    position = 0
    for previous, arg in zip(["", *args], args, strict=False):
        is_folder = os.path.isdir(arg)  # noqa: PTH112  (pathlib raises on a long override)
        is_hydras = re.match(r"-|[+~]*(hydra/)?[\w.]+=", arg) and not is_folder
        if is_hydras or re.fullmatch(_FLAGS_WITH_VALUE, previous):
            rest.append(arg)
        else:
            paths.append(quote(re.sub(r"(\\*)\$\{", r"\1\1\\${", arg)))  # not an interpolation
            position = len(rest)
    if paths:
        rest.insert(position, f"{key}=[{','.join(paths)}]")
    return rest


def quote(text: str) -> str:
    """Quote a value for Hydra's override grammar."""
    return "'" + re.sub(r"(\\*)('|$)", lambda m: 2 * m[1] + (m[2] and "\\'"), text) + "'"


def _parses(override: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([override])
    except OverrideParseException:
        return False
    return True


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


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting under its dotted key."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def is_under(key: str, prefixes: tuple[str, ...] | list[str]) -> bool:
    return any(key == prefix or key.startswith(f"{prefix}.") for prefix in prefixes)


def transplant(source: Config, target: Config, key: str) -> None:
    """Copy the value under a dotted key from one config to another."""
    head, _, rest = key.partition(".")
    if head not in source:
        target.pop(head, None)
    elif rest and isinstance(source[head], dict) and isinstance(target.get(head), dict):
        transplant(source[head], target[head], rest)
    else:
        target[head] = source[head]


def build(where: str, node: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
    """Call `node`'s `_target_`, and blame the config at `where` if it refuses its arguments."""
    settings = {key: value for key, value in node.items() if key not in kwargs}
    try:
        return instantiate(settings, _partial_=True, _convert_="all")(*args, **kwargs)
    except InputError as error:
        if str(error).startswith(f"{where}."):
            raise
        raise InputError(f"{where}: {error}") from error
    except (InstantiationException, TypeError, ValueError, AssertionError) as error:
        raise InputError(f"{where}: {str(error).splitlines()[0]}") from error
