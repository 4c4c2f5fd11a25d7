"""How many actions an env takes in a simulated second."""

from typing import Any

import gymnasium as gym

from fastwam.envs.types import Env
from fastwam.envs.wrappers import ActionRepeat


def control_rate(env: Env) -> float | None:
    """Return None for an env that does not say. Its `render_fps` is often another number."""
    layer: Any = env
    repeat = 1
    while isinstance(layer, gym.Wrapper):
        repeat *= max(round(layer.repeat), 1) if isinstance(layer, ActionRepeat) else 1
        layer = layer.env
    if isinstance(rate := getattr(layer, "control_hz", None), int | float) and rate > 0:
        return rate / repeat
    seconds = getattr(layer, "dt", None)
    return 1 / (seconds * repeat) if isinstance(seconds, float) and seconds > 0 else None
