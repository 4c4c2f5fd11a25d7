"""Meta-World's 50 tasks as well-behaved gymnasium envs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from fastwam.envs.metaworld_shortcuts import take_shortcuts
from fastwam.envs.rendering import Camera, MujocoCamera, find_view, open_camera
from fastwam.envs.types import Frame, Info, Reset, Step
from fastwam.errors import InputError, require_count, suggest

_GOAL = slice(-3, None)
# In upstream's views, an object is a few pixels of a small frame.
_VIEWS = {
    "closeup": {"lookat": (0.0, 0.69, 0.15), "distance": 0.95, "azimuth": 145, "elevation": -28}
}


class MetaWorldEnv(gym.Env[Any, Any]):
    """One Meta-World task, with the goal visible and each episode decided by its seed.

    Args:
        task: Such as `window-open-v3`.
        goal_seed: None draws a fresh goal at each reset. A number picks among the 50 fixed goals
            of upstream's `MT1(task, seed=goal_seed)`.
        horizon: Simulator steps after which an episode is truncated.
        camera: What frames and videos look through: one of upstream's, or our `closeup`.
        resolution: (width, height) of `render`.
        shadows: Draw shadows and reflections, which is several times slower without a GPU.
        render_mode: Frames are drawn on demand, so "rgb_array" costs nothing until then.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 80}

    def __init__(
        self,
        task: str,
        *,
        goal_seed: int | None = None,
        horizon: int = 500,
        camera: str = "closeup",
        resolution: Sequence[int] = (480, 480),
        shadows: bool = False,
        render_mode: str | None = "rgb_array",
    ) -> None:
        import metaworld

        tasks: dict[str, Any] = metaworld.env_dict.ALL_V3_ENVIRONMENTS
        if task not in tasks:
            raise InputError(f"env.task={task} is not a Meta-World task. {suggest(task, tasks)}")
        require_count("env.horizon", horizon)

        # Upstream has no public way to ask for visible, seeded, fresh goals. The version is
        # bounded in pyproject.toml, and a test compares trajectories with upstream's on every task.
        self._sim = sim = tasks[task]()
        self.model, self.dt, self.max_episode_steps = sim.model, float(sim.dt), horizon
        sim._partially_observable = False
        sim._set_task_called = True
        sim.seeded_rand_vec = True
        sim.max_path_length = horizon
        take_shortcuts(sim)
        del sim.sawyer_observation_space
        self._goals = None if goal_seed is None else metaworld.MT1(task, goal_seed).train_tasks

        bounds = sim.sawyer_observation_space
        low, high = bounds.low.astype(np.float32), bounds.high.astype(np.float32)
        low[_GOAL], high[_GOAL] = -np.inf, np.inf  # some tasks start with a goal out of bounds
        self.observation_space = gym.spaces.Box(low, high)
        self.action_space = gym.spaces.Box(-1.0, 1.0, (4,))
        self.render_mode, self.resolution = render_mode, resolution
        self._camera_name = camera
        self._shadows = shadows
        self._camera = open_camera(self, resolution)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        import mujoco

        super().reset(seed=seed)
        if self._goals is not None:
            self._sim.set_task(self._goals[self.np_random.integers(len(self._goals))])
        self._sim.reset_model = self._place_scene
        obs, info = self._sim.reset()
        # Some tasks set a joint last, and would be drawn with window-close's window already shut.
        mujoco.mj_kinematics(self._sim.model, self._sim.data)
        return obs.astype(np.float32), info

    def _place_scene(self) -> None:
        """Stand in for the first of the two `reset_model` calls in upstream's reset.

        This one draws the goal and freezes it: were both to draw, the first observation would show
        the objects where the discarded goal put them. It also leaves out settling the arm, half of
        a reset's time, because the simulator's state is wiped before the second call.
        """
        sim = self._sim
        del sim.reset_model
        sim.np_random = self.np_random
        sim._freeze_rand_vec = self._goals is not None
        sim._reset_hand = partial(sim._reset_hand, steps=0)
        sim.reset_model()
        del sim._reset_hand
        sim._freeze_rand_vec = True

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self._sim.step(np.asarray(action).clip(-1, 1))
        # Python's own floats are far cheaper than NumPy's for a VecEnv to copy or to pickle.
        info = {key: float(value) for key, value in info.items()}
        info["is_success"] = bool(info["success"])
        return obs.astype(np.float32), float(reward), terminated, truncated, info

    def open_camera(self, resolution: Sequence[int], name: str | None = None) -> Camera:
        """Open a further view of the scene."""
        name, model = name or self._camera_name, self._sim.model
        view, upside_down = find_view(model, name, _VIEWS), name.startswith("corner")
        return MujocoCamera(model, self._sim.data, resolution, view, upside_down, self._shadows)

    def render(self) -> Frame:
        return self._camera.capture()

    def close(self) -> None:
        self._camera.close()
        self._sim.close()
