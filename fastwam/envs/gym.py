"""Any registered gymnasium env, with float32 observations and headless rendering."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation, OrderEnforcing, PassiveEnvChecker, TimeLimit

from fastwam.envs.contract import check_first_calls
from fastwam.envs.rendering import Camera, open_camera
from fastwam.envs.spaces import as_float32, cast
from fastwam.envs.success import SuccessSignal
from fastwam.envs.types import Info, Reset, Step, Wrapper
from fastwam.errors import InputError

_ADDED_BY_MAKE = (OrderEnforcing, PassiveEnvChecker, TimeLimit)


class GymEnv(Wrapper):
    """`gymnasium.make(id, **kwargs)`, adapted. A tuple observation is flattened for SB3."""

    def __init__(self, id: str, kwargs: Mapping[str, Any] | None = None) -> None:
        try:
            env = gym.make(id, **(kwargs or {}))
            if env.render_mode is None and "rgb_array" in env.metadata.get("render_modes", ()):
                env.unwrapped.render_mode = "rgb_array"
        except (gym.error.Error, ImportError, TypeError) as error:
            raise InputError(f"env.id={id} cannot be made: {error}") from error
        own: Any = env
        # These would fail on an older API in their own words.
        while isinstance(own, _ADDED_BY_MAKE):
            own = own.env
        check_first_calls(own)
        if isinstance(env.observation_space, spaces.Tuple):
            env = FlattenObservation(env)
        super().__init__(env)
        self.observation_space = as_float32(env.observation_space)
        self._success = SuccessSignal(env, strict=False)
        self._camera: Camera | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        obs, info = self.env.reset(seed=seed, options=options)
        return cast(self.observation_space, obs), info

    def step(self, action: Any) -> Step:
        if isinstance(self.action_space, spaces.Discrete):
            action = int(action)  # tabular envs use it as a dict key
        obs, reward, terminated, truncated, info = self.env.step(action)
        if (success := self._success.now(info)) is not None:
            info = {**info, "is_success": success}
        return cast(self.observation_space, obs), reward, terminated, truncated, info

    def open_camera(self, resolution: Sequence[int] | None, name: str | None = None) -> Camera:
        """Open a further view of the scene."""
        return open_camera(self.unwrapped, resolution, name)

    def render(self) -> Any:
        sim: Any = self.unwrapped
        if self.render_mode != "rgb_array" or not hasattr(sim, "mujoco_renderer"):
            return self.env.render()
        self._camera = self._camera or self.open_camera((sim.width, sim.height))
        return self._camera.capture()

    def close(self) -> None:
        if self._camera is not None:
            self._camera.close()
        self.env.close()
