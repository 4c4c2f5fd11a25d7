"""Action noise from a config."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.noise import (
    ActionNoise,
    NormalActionNoise,
    OrnsteinUhlenbeckActionNoise,
    VectorizedActionNoise,
)

from fastwam.errors import InputError, require_number, suggest

_TYPES: dict[str, tuple[Any, tuple[str, ...]]] = {
    "normal": (NormalActionNoise, ()),
    "ou": (OrnsteinUhlenbeckActionNoise, ("theta", "dt")),
}


def create_noise(config: Mapping[str, Any] | None, action_dim: int) -> ActionNoise | None:
    """Build SB3 action noise, which is added to actions scaled to [-1, 1].

    Args:
        config: `type` (none, normal or ou), `mean` (0) and `std` (1), and for ou `theta` and `dt`.
            `mean` and `std` are numbers, or lists with one per dimension.
        action_dim: The action's size.
    """
    settings = dict(config or {"type": "none"})
    kind = settings.pop("type", None)
    if kind == "none":
        return None
    if kind not in _TYPES:
        raise InputError(f"noise.type={kind} is unknown. {suggest(kind, ['none', *_TYPES])}")

    noise_class, extras = _TYPES[kind]
    mean = _per_dimension("mean", settings.pop("mean", 0.0), action_dim, least=-np.inf)
    std = _per_dimension("std", settings.pop("std", 1.0), action_dim, least=0.0)
    for key, value in settings.items():
        if key not in extras:
            hint = suggest(key, ["mean", "std", *extras])
            raise InputError(f"noise.{key} is not a setting of {kind} noise. {hint}")
        require_number(f"noise.{key}", value, least=0.0)
    noise: ActionNoise = noise_class(mean, std, **settings)
    return noise


def noise_processes(noise: ActionNoise | None) -> list[Any]:
    """Return each env's noise process: SB3 makes a copy per env when learning starts."""
    if isinstance(noise, VectorizedActionNoise):
        return noise.noises
    return [] if noise is None else [noise]


def set_noise_std(noise: ActionNoise | None, std: float) -> None:
    """Change the scale of noise that is in use."""
    for process in noise_processes(noise):
        process._sigma = np.full_like(process._sigma, std)


def _per_dimension(key: str, value: Any, action_dim: int, least: float) -> np.ndarray:
    if np.shape(value) not in ((), (action_dim,)):
        raise InputError(f"noise.{key} is {value}, but the action has {action_dim} dimensions.")
    for item in np.ravel(value).tolist():
        require_number(f"noise.{key}", item, least)
    return np.full(action_dim, value, dtype=np.float64)
