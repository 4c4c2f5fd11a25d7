"""Adds a camera's view to the observation."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from fastwam.envs.normalize import FLAT_KEY
from fastwam.envs.rendering import MujocoCamera, open_camera
from fastwam.envs.types import Env


class CameraObservation(gym.ObservationWrapper[Any, Any, Any]):
    """Makes the observation a dict, with a (height, width, 3) frame under `image`.

    An observation that was one array goes under `state`.

    Args:
        env: The env to look at.
        resolution: (width, height).
        camera: A camera's name, or None for the env's usual view.
    """

    def __init__(
        self, env: Env, resolution: Sequence[int] = (84, 84), camera: str | None = None
    ) -> None:
        super().__init__(env)
        self._camera = open_camera(env, resolution, camera)
        if isinstance(self._camera, MujocoCamera):
            self._camera.antialias = False  # it doubles the cost of a small frame
        width, height = resolution
        inner = env.observation_space
        parts = dict(inner) if isinstance(inner, spaces.Dict) else {FLAT_KEY: inner}
        image = spaces.Box(0, 255, (height, width, 3), np.uint8)
        self.observation_space = spaces.Dict({**parts, "image": image})

    def observation(self, observation: Any) -> dict[str, Any]:
        parts = observation if isinstance(observation, dict) else {FLAT_KEY: observation}
        return {**parts, "image": self._camera.capture()}

    def close(self) -> None:
        self._camera.close()
        self.env.close()
