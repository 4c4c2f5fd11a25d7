"""Finds settings in a plain, resolved config, and builds objects from its nodes."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from fastwam.errors import InputError
from fastwam.runs.secrets import reveal

Config = dict[str, Any]


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting under its dotted key."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def is_under(key: str, prefixes: tuple[str, ...] | list[str]) -> bool:
    return any(key == prefix or key.startswith(f"{prefix}.") for prefix in prefixes)


def require_section(key: str, value: object) -> None:
    if not isinstance(value, dict):
        hint = " To go on with a run, use resume=." if key == "checkpoint" else ""
        given = "null" if value is None else value
        raise InputError(f"{key} is a section: set {key}.NAME, not {key}={given}.{hint}")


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
    revealed = reveal(settings)
    try:
        return instantiate(revealed, _partial_=True, _convert_="all")(*args, **kwargs)
    except InputError as error:
        if str(error).startswith(f"{where}."):
            raise
        raise InputError(f"{where}: {error}") from error
    except InstantiationException as error:
        problem = re.split(r", set env var|:?\n", str(error))[0]  # less Hydra's advice
        raise InputError(f"{where}: {problem}. {root_cause(error)}") from error
    except (TypeError, ValueError, AssertionError) as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{where}: {reason}") from error


def escaped(node: Any) -> Any:
    """Return a resolved node such that OmegaConf takes any `${` in it as text."""
    if isinstance(node, dict):
        return {key: escaped(value) for key, value in node.items()}
    if isinstance(node, list):
        return [escaped(item) for item in node]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", node) if isinstance(node, str) else node


def root_cause(error: BaseException) -> str:
    """Return the failure that Hydra wraps, such as a missing module that a target imports."""
    while (inner := error.__cause__) is not None:
        error = inner
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
