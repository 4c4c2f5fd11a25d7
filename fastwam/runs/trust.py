"""Keeps a stored config from importing code that the user did not ask for."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from fastwam.errors import InputError
from fastwam.runs.files import read_yaml
from fastwam.runs.installation import CONF, cache_folder
from fastwam.runs.secrets import PLACEHOLDER, VARIABLE

log = logging.getLogger(__name__)

_IMPORTING_KEYS = ("_target_", "id")  # gymnasium imports the module in an id like "module:Env-v0"
RELEASED_SACS = {"fastwam.agents.PixelSAC", "fastwam.agents.HindsightSAC"}  # in stored configs


def require_trusted(
    config: Mapping[str, Any],
    source: Path,
    search_path: Iterable[str],
    groups: Iterable[str] | None = None,
) -> None:
    """Refuse a stored config, or just these `groups` of it, if that names unknown code."""
    in_use = config if groups is None else {group: config[group] for group in groups}
    if not is_own(config) and (unknown := untrusted_names(in_use, search_path)):
        raise InputError(
            f"{source} names {', '.join(sorted(unknown))}, and loading it would import that "
            "code. If it is your project's, add that project's --config-dir. If you trust its "
            "author, pass trust=true (trust=True in Python)."
        )


def remember_as_own(config: Mapping[str, Any]) -> None:
    """Note that the user has asked for this very config, if it names code that we do not ship.

    The note is in the user's cache, where no checkpoint from elsewhere can bring one along.
    """
    if untrusted_names(config, ()):
        try:
            _note(config).parent.mkdir(parents=True, exist_ok=True)
            _note(config).touch()
        except OSError as error:
            log.warning("Opening this run will need trust=true: %s", error)


def is_own(config: Mapping[str, Any]) -> bool:
    return _note(config).exists()


def untrusted_names(stored: Any, search_path: Iterable[str]) -> set[str]:
    """Return the names in `stored` that are neither a registered env nor in a trusted config."""
    unknown = set(_names(stored)) - set(gym.registry) - RELEASED_SACS
    for folder in [CONF, *map(Path, search_path)]:
        for file in folder.rglob("*.yaml"):
            # A run's own config vouches for nothing, even where it lies under the search path.
            if unknown and not _is_stored(file):
                unknown -= set(_names(read_yaml(file)))
    return unknown


def _note(config: Mapping[str, Any]) -> Path:
    digest = hashlib.sha256(json.dumps(config, default=str).encode()).hexdigest()
    return cache_folder() / "own_runs" / digest


def _names(node: Any) -> Iterator[str]:
    """Yield all in `node` that could import code, or could hide something that does."""
    if isinstance(node, dict):
        for key, value in node.items():
            if key == "_args_" or (key in _IMPORTING_KEYS and isinstance(value, str)):
                yield str(value)
            else:
                yield from _names(value)
    elif isinstance(node, list):
        for item in node:
            yield from _names(item)
    elif isinstance(node, str):  # a stranger's config could send a variable's value anywhere
        variables = [found[1] for found in PLACEHOLDER.finditer(node)] + VARIABLE.findall(node)
        yield from (f"${{oc.env:{variable}}}" for variable in variables)
        if "${" in node:
            yield node


def _is_stored(file: Path) -> bool:
    return any((file.parent / name).exists() for name in ("checkpoint.json", "provenance.json"))
