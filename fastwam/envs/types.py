"""Short names for the gymnasium types that every wrapper mentions."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

Env = gym.Env[Any, Any]
Wrapper = gym.Wrapper[Any, Any, Any, Any]
Info = dict[str, Any]
Reset = tuple[Any, Info]
Step = tuple[Any, SupportsFloat, bool, bool, Info]
Frame = NDArray[np.uint8]  # (height, width, 3), RGB


def layers_of(env: Env) -> list[Env]:
    """Return `env` and all that it wraps, innermost first."""
    return [*layers_of(env.env), env] if isinstance(env, gym.Wrapper) else [env]
