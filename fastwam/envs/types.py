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
