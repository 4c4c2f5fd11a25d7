"""robosuite's tasks and robots as well-behaved gymnasium envs."""

import logging
import os
from collections.abc import Mapping, Sequence
from importlib import metadata
from types import ModuleType
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from fastwam.envs.rendering import (
    Camera,
    MujocoCamera,
    find_view,
    open_camera,
    open_training_camera,
)
from fastwam.envs.types import Frame, Info, Reset, Step
from fastwam.errors import InputError, require_count, require_extra, suggest

_IMAGE = "_image"
_ALIASES = {"object": "object-state"}  # robomimic's name
_COLLISION_GEOMS = 0  # a group


class RobosuiteEnv(gym.Env[Any, Any]):
    """One robosuite task, with each episode decided by its seed.

    The model is built once, so objects whose size robosuite draws at random keep one size.

    Args:
        task: Such as `Lift`.
        robots: One name, or one for each arm.
        keys: Makes the observation a dict of these, where `agentview_image` is that camera's frame.
            None gives one array: each robot's own state, and then the objects'.
        image_resolution: (width, height) of those frames.
        horizon: Steps after which an episode is truncated.
        reward_shaping: Give the dense reward.
        camera: What `render` and videos look through.
        resolution: (width, height) of `render`.
        shadows: Draw shadows and reflections in those.
        kwargs: For `robosuite.make`, such as `control_freq` or `controller_configs`.
        render_mode: Frames are drawn on demand, so "rgb_array" costs nothing until then.

    Attributes:
        arm_dims: How many values of that one array are the robots' own.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}

    def __init__(
        self,
        task: str,
        robots: str | Sequence[str] = "Panda",
        *,
        keys: Sequence[str] | None = None,
        image_resolution: Sequence[int] = (84, 84),
        horizon: int = 100,
        reward_shaping: bool = True,
        camera: str = "agentview",
        resolution: Sequence[int] = (480, 480),
        shadows: bool = False,
        kwargs: Mapping[str, Any] | None = None,
        render_mode: str | None = "rgb_array",
    ) -> None:
        require_count("env.horizon", horizon)
        if isinstance(keys, str) or (keys is not None and not keys):
            raise InputError(f"env.keys must be null or a list of names, not {keys!r}.")
        self._sim = _make(task, robots, reward_shaping=reward_shaping, **kwargs or {})
        self._horizon, self._camera_name, self._shadows = horizon, camera, shadows
        self.render_mode, self.resolution = render_mode, resolution
        self.env_args, self.control_hz = _env_args(self._sim, task), self._sim.control_freq
        self._camera = open_camera(self, resolution)

        first = self._sim.reset()
        self.model, self.max_episode_steps = self._sim.sim.model._model, horizon
        self._is_flat = keys is None
        self._keys = list(keys or sorted(key for key in first if key.endswith("proprio-state")))
        self.arm_dims = sum(np.size(first[key]) for key in self._keys) if self._is_flat else 0
        self._keys += ["object-state"] * (self._is_flat and "object-state" in first)
        self._eyes = {
            key: open_training_camera(self, image_resolution, key.removesuffix(_IMAGE), True)
            for key in self._keys
            if key.endswith(_IMAGE)
        }
        parts: dict[str, spaces.Space[Any]] = {}
        for key in self._keys:
            if key in self._eyes:
                parts[key] = spaces.Box(0, 255, (*reversed(image_resolution), 3), np.uint8)
            elif (name := _ALIASES.get(key, key)) in first:
                parts[key] = spaces.Box(-np.inf, np.inf, (np.size(first[name]),))
            else:
                raise InputError(f"env.keys lists {key}, which {task} lacks. {suggest(key, first)}")
        keyed = spaces.Dict(list(parts.items()))
        self.observation_space = spaces.flatten_space(keyed) if self._is_flat else keyed
        self.action_space = spaces.Box(*(x.astype(np.float32) for x in self._sim.action_spec))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        # The samplers hold on to the simulator's generator, so it is reseeded in place.
        episode = np.random.default_rng(self.np_random.integers(2**63))
        self._sim.rng.bit_generator.state = episode.bit_generator.state
        for robot in self._sim.robots:  # a gripper integrates its actions, and no reset clears that
            for gripper in robot.gripper.values():
                gripper.current_action = np.zeros(gripper.dof)
        return self._observe(self._sim.reset()), {}

    def step(self, action: Any) -> Step:
        action = np.clip(action, *self._sim.action_spec)
        # With ignore_done, only a task's own rule ends an episode.
        raw, reward, terminated, info = self._sim.step(action)
        info = {**info, "is_success": bool(self._sim._check_success())}
        truncated = self._sim.timestep >= self._horizon
        return self._observe(raw), float(reward), bool(terminated), truncated, info

    def _observe(self, raw: Mapping[str, Any]) -> Any:
        parts = {
            key: self._eyes[key].capture()
            if key in self._eyes
            else np.array(raw[_ALIASES.get(key, key)], np.float32).ravel()
            for key in self._keys
        }
        return np.concatenate(list(parts.values())) if self._is_flat else parts

    def open_camera(self, resolution: Sequence[int], name: str | None = None) -> Camera:
        """Open a further view of the scene."""
        model, data = self._sim.sim.model._model, self._sim.sim.data._data
        view = find_view(model, name or self._camera_name)
        camera = MujocoCamera(model, data, resolution, view, shadows=self._shadows)
        camera.options.geomgroup[_COLLISION_GEOMS] = False
        return camera

    def render(self) -> Frame:
        return self._camera.capture()

    def close(self) -> None:
        for camera in (self._camera, *self._eyes.values()):
            camera.close()
        self._sim.close()


def _make(task: str, robots: str | Sequence[str], **kwargs: Any) -> Any:
    robosuite = _import_robosuite()
    if task not in (tasks := list(robosuite.ALL_ENVIRONMENTS)):
        raise InputError(f"env.task={task} is not a robosuite task. {suggest(task, tasks)}")
    for robot in [robots] if isinstance(robots, str) else robots:
        if robot not in (known := list(robosuite.ALL_ROBOTS)):
            raise InputError(f"env.robots has {robot}, which is unknown. {suggest(robot, known)}")
    return robosuite.make(
        task,
        robots=robots,
        has_offscreen_renderer=False,
        use_camera_obs=False,
        hard_reset=False,  # which would rebuild the model, in a second, at each reset
        ignore_done=True,
        seed=0,
        **kwargs,
    )


def _env_args(sim: Any, task: str) -> dict[str, Any]:
    """Describe the simulator as robomimic's files do theirs."""
    kwargs = {
        "robots": [robot.name for robot in sim.robots],
        "controller_configs": sim.robots[0].composite_controller_config,
        "control_freq": sim.control_freq,
        "reward_shaping": sim.reward_shaping,
    }
    return {"env_name": task, "env_version": metadata.version("robosuite"), "env_kwargs": kwargs}


def _import_robosuite() -> ModuleType:
    """Import it without its advice on optional parts, and without its choice of `MUJOCO_GL`."""
    require_extra("robosuite", "robosuite")
    import mujoco  # noqa: F401  (it reads MUJOCO_GL when first imported)

    logging.getLogger("robosuite_logs").addFilter(_is_error)
    with mock.patch.dict(os.environ):
        import robosuite
    module: ModuleType = robosuite
    return module


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR
