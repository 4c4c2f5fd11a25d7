"""Finds the settings that may be secret, and puts `runs.secrets`' placeholders in their place."""

import os
import re
from collections.abc import Iterator
from typing import Any

from fastwam.config.nodes import Config
from fastwam.errors import InputError
from fastwam.runs.secrets import (
    PLACEHOLDER,
    SECRET_PREFIX,
    VARIABLE,
    has_password,
    is_credential,
    placeholder,
)

_BUILT = ("env", "wrapper", "algo", "noise", "callbacks")  # the sections that become objects
_READ_BY_US = ("_target_", "id", "task", "wrappers", "eval_wrappers", "camera", "save_dir")

Keys = tuple[Any, ...]


def move_to_environment(node: Any, keys: Keys) -> Any:
    """Return `node` with each credential that is spelled out in it moved to a variable.

    Hydra prints and stores what it is given, so this comes before Hydra sees a value.
    """
    if isinstance(node, dict):
        return {key: move_to_environment(value, (*keys, key)) for key, value in node.items()}
    if isinstance(node, list):
        return [move_to_environment(item, (*keys, index)) for index, item in enumerate(node)]
    if not isinstance(node, str) or node in ("", "???") or "${" in node or PLACEHOLDER.search(node):
        return node
    if not (_names_credential(keys) or has_password(node)):
        return node
    variable = SECRET_PREFIX + re.sub(r"[^A-Z0-9]+", "_", "_".join(map(str, keys)).upper())
    os.environ[variable] = node
    return f"${{oc.env:{variable}}}"


def hide_variables(config: Config, unresolved: Config) -> None:
    """In the resolved `config`, put placeholders for the variables that may be secret.

    Those are the ones named like credentials, and any text that goes to the user's own env or
    wrapper. A path that exists is no secret.
    """
    hidden: dict[str, str] = {}
    settings = [x for name in _BUILT for x in _interpolated(config, unresolved, (name,))]
    for keys, parent, expression in settings:
        for variable in filter(os.environ.get, VARIABLE.findall(expression)):
            value = os.environ[variable]
            is_text = isinstance(parent[keys[-1]], str) and value in parent[keys[-1]]
            was_moved = variable.startswith(SECRET_PREFIX)
            if was_moved or is_credential(variable) or _names_credential(keys):
                if not is_text:
                    raise InputError(
                        f"{'.'.join(map(str, keys))} would store the credential in {variable}. "
                        f"Pass it on as text, by ${{oc.env:{variable}}} alone."
                    )
                # `token=red` may be no credential at all, but a setting that tells runs apart.
                may_change = not (was_moved and keys[-1] == "token")
                hidden[value] = placeholder(variable, may_change)
            elif is_text and _is_for_users_code(config, keys) and not os.access(value, os.F_OK):
                hidden.setdefault(value, placeholder(variable, may_change=False))
    values = "|".join(map(re.escape, sorted(hidden, key=len, reverse=True)))
    for keys, parent, _ in settings if hidden else ():
        if isinstance(text := parent[keys[-1]], str) and keys[-1] not in _READ_BY_US:
            parent[keys[-1]] = re.sub(values, lambda found: hidden[found[0]], text)


def _interpolated(parent: Any, unresolved: Any, keys: Keys) -> Iterator[tuple[Keys, Any, str]]:
    """Yield the keys, the container and the `${...}` of each interpolated value under `keys`."""
    if isinstance(parent, dict) and keys[-1] not in parent:
        return
    node = parent[keys[-1]]
    expression = unresolved if isinstance(unresolved, str) else unresolved[keys[-1]]
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from _interpolated(node, expression, (*keys, key))
    elif isinstance(expression, str) and "${" in expression:
        yield keys, parent, expression


def _names_credential(keys: Keys) -> bool:
    return is_credential(next((key for key in reversed(keys) if isinstance(key, str)), ""))


def _is_for_users_code(config: Config, keys: Keys) -> bool:
    section, *inner = keys
    node = config[section]
    if section in ("wrapper", "callbacks") and inner[1:]:
        node = node[inner.pop(0)]
    if section in ("algo", "noise") or not inner or inner[0] in _READ_BY_US:
        return False
    is_ours = isinstance(node, dict) and str(node.get("_target_")).startswith("fastwam.")
    return "kwargs" in inner or not is_ours
