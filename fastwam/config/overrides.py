"""Adjusts a command line before Hydra reads it."""

import json
import os
import re
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Transformer
from hydra.errors import HydraException

from fastwam.config.nodes import escaped
from fastwam.config.secrets import move_to_environment
from fastwam.runs.installation import CONF

_PATH_KEYS = (
    r"\+*(run_dir|resume|init|checkpoint|out|runs|hydra\.sweep\.dir"
    r"|.*\.(path|stats|cache_dir|save_dir|encoder|weights))"
)
_KEYS_OF_EVERY_ENV = ("env.real", "env.success")  # a user's own env file need not list them
_FLAGS_WITH_VALUE = r"-(c|p|i|cp|cn|cd)|--(cfg|package|info|config-(path|name|dir))"  # Hydra's
_QUOTED = r"""\s*('(\\.|[^'])*'|"(\\.|[^"])*")\s*"""
# One element of a list or a sweep, and one key or value of a dict.
_ELEMENT = re.compile(rf"{_QUOTED}|(\$\{{[^}}]*\}}|[^\[\],])+")
_ENTRY = re.compile(rf"{_QUOTED}|(\$\{{[^}}]*\}}|[^\[\]{{}},:])+")


def is_sweep(args: list[str]) -> bool:
    return any(re.fullmatch("-m|--multirun|hydra.mode=MULTIRUN", arg) for arg in args)


def prepare_overrides(command: str, args: list[str]) -> list[str]:
    """Return `args` as Hydra needs them.

    This quotes text that its grammar would refuse or misread, admits keys that only a stored config
    has, moves credentials out of sight, and adds our settings for a launcher or a sweeper.
    """
    if command == "report":
        args = _gather_paths("runs", args)
    resuming = any(arg.startswith("resume=") for arg in args)
    replaying = command == "eval" or any(arg.startswith("checkpoint=") for arg in args)
    stored = r"(env|wrapper)\..*" if replaying else r"(env|algo|noise|callbacks)\..*"
    prepared = []
    for previous, arg in zip(["", *args], args, strict=False):
        key, _, value = arg.partition("=")
        if not value or arg.startswith("-") or re.fullmatch(_FLAGS_WITH_VALUE, previous):
            prepared.append(arg)
            continue
        is_stored = (resuming or replaying) and re.fullmatch(stored, key)
        forced = "++" if is_stored or key in _KEYS_OF_EVERY_ENV else ""
        may_sweep = is_sweep(args) and key != "hydra.sweep.dir"
        spelled = _without_credentials(key, _spell(key, value, may_sweep))
        prepared.append(f"{forced}{key}={spelled}")
        is_plugin = command == "train" and key in ("hydra/launcher", "hydra/sweeper")
        if is_plugin and (CONF / f"{key}_settings" / f"{value}.yaml").is_file():
            prepared.append(f"+{key}_settings={value}")
    return prepared


def quote(text: str) -> str:
    """Quote a value for Hydra's override grammar."""
    return "'" + re.sub(r"(\\*)('|$)", lambda m: 2 * m[1] + (m[2] and "\\'"), text) + "'"


def _spell(key: str, value: str, may_sweep: bool) -> str:
    """Keep a path such as `2026_01` from being a number, and `é` from being a syntax error."""
    is_path = re.fullmatch(_PATH_KEYS, key) is not None

    def spell(part: str, may_sweep: bool = False) -> str:
        is_fine = _is_text(part, may_sweep) or (part.isascii() and not is_path)
        return part if is_fine else quote(part)

    is_list = value.startswith("[") and value.endswith("]")
    is_dict = value.startswith("{") and not is_path
    if not _is_text(value, may_sweep) and (is_list or is_dict or (may_sweep and "," in value)):
        parts = _ENTRY if is_dict else _ELEMENT
        return parts.sub(lambda found: found[0].strip() and spell(found[0].strip()), value)
    return spell(value, may_sweep)


def _without_credentials(key: str, value: str) -> str:
    try:
        (override,) = OverridesParser.create().parse_overrides([f"key={value}"])
    except HydraException:
        return value  # Hydra says what is wrong with it
    is_choice = override.is_choice_sweep()
    if key.startswith("hydra") or (override.is_sweep_override() and not is_choice):
        return value
    given = list(override.sweep_iterator(Transformer.encode)) if is_choice else override.value()
    if (moved := move_to_environment(given, tuple(key.lstrip("+~").split(".")))) == given:
        return value
    return ",".join(map(_written, moved)) if is_choice else _written(moved)


def _written(value: Any) -> str:
    """Write a parsed value in Hydra's override grammar again."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    return quote(value) if isinstance(value, str) else json.dumps(value)


def _is_text(value: str, may_sweep: bool) -> bool:
    """Say whether Hydra reads `value` as text or null, or as a list or a sweep of those."""

    def is_text(read: Any) -> bool:
        return all(map(is_text, read)) if isinstance(read, list) else isinstance(read, str | None)

    try:
        (override,) = OverridesParser.create().parse_overrides([f"key={value}"])
    except HydraException:
        return False
    if override.is_choice_sweep():
        return may_sweep and is_text(list(override.sweep_iterator()))
    return is_text(override.value())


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
            paths.append(quote(escaped(arg)))
            position = len(rest)
    if paths:
        rest.insert(position, f"{key}=[{','.join(paths)}]")
    return rest
