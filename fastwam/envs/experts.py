"""Meta-World's scripted experts, behind SB3's `predict`."""

import warnings
from typing import Any

import numpy as np

from fastwam.envs.normalize import FLAT_KEY

_OBSERVATION_SIZE = 39


class MetaWorldExpert:
    """Acts on a batch of observations."""

    def __init__(self, task: str) -> None:
        from metaworld.policies import ENV_POLICY_MAP

        scripts: dict[str, Any] = ENV_POLICY_MAP
        self._script = scripts[task]()

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, Any]:
        flat = observation[FLAT_KEY] if isinstance(observation, dict) else observation
        # The newest observation of a stack, and a copy, because the scripts write into it.
        newest = np.array(flat[:, -_OBSERVATION_SIZE:], dtype=np.float64)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=r"Constant\(s\) may be too high")
            actions = np.array([self._script.get_action(obs) for obs in newest])
        return actions.clip(-1, 1).astype(np.float32), state
