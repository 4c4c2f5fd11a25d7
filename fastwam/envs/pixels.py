"""Observations as a real robot has them: a camera's view, and little else."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from fastwam.envs.normalize import FLAT_KEY
from fastwam.envs.rendering import open_training_camera
from fastwam.envs.spaces import describe
from fastwam.envs.types import Env
from fastwam.errors import InputError, require_count


class CameraObservation(gym.ObservationWrapper[Any, Any, Any]):
    """Makes the observation a dict, with a (height, width, 3) frame under `image`.

    An observation that was one array goes under `state`.

    Args:
        env: The env to look at.
        resolution: (width, height).
        camera: A camera's name, or None for the env's usual view.
        draft: Have MuJoCo draw coarse meshes, with no shadows and no smoothing.
    """

    def __init__(
        self,
        env: Env,
        resolution: Sequence[int] = (84, 84),
        camera: str | None = None,
        draft: bool = True,
    ) -> None:
        super().__init__(env)
        self._camera = open_training_camera(env, resolution, camera, draft)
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


class ArmState(gym.ObservationWrapper[Any, Any, Any]):
    """Keeps what a real robot would know: the frames, and the first `dims` values of `state`."""

    def __init__(self, env: Env, dims: int) -> None:
        super().__init__(env)
        require_count("dims", dims, least=0)
        inner = env.observation_space
        parts: dict[str, Any] = dict(inner) if isinstance(inner, spaces.Dict) else {}
        kept = {key: part for key, part in parts.items() if is_image_space(part)}
        if not kept:
            raise InputError(f"The observation {describe(inner)} has no frames. Add the camera.")
        if dims:
            state = parts.get(FLAT_KEY)
            if not isinstance(state, spaces.Box) or len(state.shape) != 1 or state.shape[0] < dims:
                raise InputError(f"dims={dims} is more than `state` has in {describe(inner)}.")
            kept[FLAT_KEY] = spaces.Box(state.low[:dims], state.high[:dims])
        self.dims = dims
        self.observation_space = spaces.Dict(kept)
        self._keys = list(kept)

    def observation(self, observation: Any) -> dict[str, Any]:
        return {
            key: observation[key][: self.dims if key == FLAT_KEY else None] for key in self._keys
        }
