"""The tasks that an env's config names: one, a list, or one of Meta-World's suites."""

from collections.abc import Mapping
from typing import Any

from fastwam.data.tasks import distinct_tasks
from fastwam.errors import InputError

_SUITES = {"MT10": "MT10_V3", "MT50": "MT50_V3"}


def task_key(env: Mapping[str, Any]) -> str:
    """Return the key that says which task an env is."""
    return next((key for key in ("task", "id") if env.get(key) not in (None, "")), "_target_")


def task_names(env: Mapping[str, Any]) -> list[str]:
    given = env.get(key := task_key(env))
    if not isinstance(given, list):
        return _suite(env) or [str(given)]
    names = [str(name) for name in given]
    if not names:
        raise InputError(f"env.{key} is an empty list.")
    if len(distinct_tasks(names)) < len(names):
        raise InputError(f"env.{key} lists a task twice: {', '.join(names)}.")
    return names


def _suite(env: Mapping[str, Any]) -> list[str]:
    suite = _SUITES.get(str(env.get("task")).upper())
    if suite is None or not str(env.get("_target_")).endswith(".MetaWorldEnv"):
        return []
    from metaworld import env_dict

    return list(getattr(env_dict, suite))
