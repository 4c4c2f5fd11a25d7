"""Tells simulators from what may be hardware, and opens hardware only once."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fastwam.envs.types import Env
from fastwam.errors import InputError

# Packages that hold simulators and nothing else. A subclass from elsewhere may drive a robot.
_SIMULATOR_PACKAGES = {
    *("fastwam", "gymnasium", "gymnasium_robotics", "metaworld", "robosuite", "envpool"),
    *(
        "ale_py",
        "envpool",
        "gym_aloha",
        "gym_pusht",
        "gym_xarm",
        "highway_env",
        "minigrid",
        "panda_gym",
    ),
}

_open: list[tuple[Mapping[str, Any], Env, Callable[[], None]]] = []  # at most one, with its `close`


def is_known_simulator(target: str, env: Env) -> bool:
    """Say whether `env`, and the `_target_` or entry point that made it, are a simulator's."""
    maker = getattr(env.unwrapped.spec, "entry_point", None) or target
    origins = (target, getattr(maker, "__module__", maker), type(env.unwrapped).__module__)
    return all(re.split("[.:]", str(origin))[0] in _SIMULATOR_PACKAGES for origin in origins)


def open_hardware(settings: Mapping[str, Any], make: Callable[[], Env]) -> Env:
    """Return the one env that `make` opens. It stays open until `closing_hardware` ends.

    Training, evaluation and videos each put their own wrappers on it, and close those.
    """
    if not _open:
        env = make()
        _open.append((settings, env, env.close))
        env.close = lambda: None  # type: ignore[method-assign]
    opened, env, _ = _open[0]
    if settings != opened:
        raise InputError(
            f"env.real=true opens one env, but this command needs both {opened} and {settings}. "
            "Run a command for each."
        )
    return env


@contextmanager
def closing_hardware() -> Iterator[None]:
    """Close the hardware that a command opens, however the command ends."""
    try:
        yield
    finally:
        if _open:
            _, _, close = _open.pop()
            close()
