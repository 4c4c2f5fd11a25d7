"""DeepMind Control's tasks as gymnasium envs."""

import os
from collections.abc import Sequence
from types import ModuleType
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import numpy as np

from fastwam.envs.rendering import Camera, MujocoCamera, find_view, open_camera
from fastwam.envs.types import Frame, Info, Reset, Step
from fastwam.errors import InputError, suggest

_PUBLISHED_NAMES = {"cup-": "ball-in-cup-", "pointmass-": "point-mass-"}


class DMControlEnv(gym.Env[Any, Any]):
    """One task, whose observation's parts lie side by side in one array.

    Args:
        task: The domain and the task, such as `walker-run` or `finger-turn-hard`.
        camera: One of the model's. None is its first.
        resolution: (width, height) of `render`.
        shadows: Draw shadows and reflections, which is several times slower without a GPU.
    """

    metadata = {"render_modes": ["rgb_array"]}
    render_mode = "rgb_array"

    def __init__(
        self,
        task: str,
        *,
        camera: str | None = None,
        resolution: Sequence[int] = (480, 480),
        shadows: bool = False,
    ) -> None:
        suite = _import_suite()
        tasks = {"-".join(pair).replace("_", "-"): pair for pair in suite.ALL_TASKS}
        name = str(task).replace("_", "-")
        for short, whole in _PUBLISHED_NAMES.items():
            name = name.replace(short, whole) if name.startswith(short) else name
        if name not in tasks:
            hint = suggest(name, tasks)
            raise InputError(f"env.task={task} is not a task of DeepMind Control. {hint}")
        # Some tasks draw their model, which must be the same in training and in evaluation.
        self._sim = sim = suite.load(
            *tasks[name], task_kwargs={"random": 0}, environment_kwargs={"flat_observation": True}
        )
        # A task with a terrain would open dm_control's renderer to upload it.
        sim.physics.__class__ = type("Physics", (type(sim.physics),), {"contexts": None})
        self.model, self.data = sim.physics.model.ptr, sim.physics.data.ptr
        self.dt = float(sim.control_timestep())
        self.max_episode_steps = sim._step_limit
        (observed,), acted = sim.observation_spec().values(), sim.action_spec()
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, observed.shape)
        self.action_space = gym.spaces.Box(np.float32(acted.minimum), np.float32(acted.maximum))
        self.resolution, self._camera_name, self._shadows = resolution, camera, shadows
        self._camera = open_camera(self, resolution)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        if seed is not None:
            self._sim.task.random.seed(seed)
        return _observe(self._sim.reset()), {}

    def step(self, action: Any) -> Step:
        step = self._sim.step(action)
        terminated = bool(step.last() and step.discount == 0)
        return _observe(step), float(step.reward), terminated, step.last() and not terminated, {}

    def open_camera(self, resolution: Sequence[int], name: str | None = None) -> Camera:
        """Open a further view of the scene."""
        name = name or self._camera_name or self.model.camera(0).name
        view = find_view(self.model, name)
        return MujocoCamera(self.model, self.data, resolution, view, shadows=self._shadows)

    def render(self) -> Frame:
        return self._camera.capture()

    def close(self) -> None:
        self._camera.close()


def _observe(step: Any) -> np.ndarray:
    (values,) = step.observation.values()
    return np.array(values, np.float32)


def _import_suite() -> ModuleType:
    """Our own camera draws, so dm_control's renderer stays off, and training needs no OpenGL."""
    import mujoco  # noqa: F401  # it reads the same variable

    vars(np).setdefault("in1d", np.isin)  # its quadruped calls this, which NumPy 2.4 has dropped
    try:
        with patch.dict(os.environ, MUJOCO_GL="off"):
            from dm_control import suite
    except ImportError as error:
        raise InputError(f"env=dmc needs `pip install 'fastwam[dmc]'`: {error}") from error
    module: ModuleType = suite
    return module
