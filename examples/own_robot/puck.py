"""A puck that is to slide to a goal and stop there, and a metric of its speed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.mujoco import MujocoEnv

from fastwam.envs import MetricWrapper

Observation = dict[str, np.ndarray]

KEYS = ("position", "velocity", "goal")
GOAL_RADIUS = 0.04


class PuckEnv(MujocoEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}

    def __init__(self, spread: float) -> None:
        self.spread = spread
        space = spaces.Dict({key: spaces.Box(-np.inf, np.inf, (2,)) for key in KEYS})
        model = str(Path(__file__).with_suffix(".xml").absolute())
        super().__init__(model, 5, space, render_mode="rgb_array", camera_name="above")

    def reset_model(self) -> Observation:  # type: ignore[override]
        # All randomness comes from np_random, which `reset(seed=)` seeds. Resuming relies on that.
        start, goal = self.np_random.uniform(-self.spread, self.spread, (2, 2))
        self.data.mocap_pos[0, :2] = goal
        self.set_state(start, np.zeros(2))
        return self._observe()

    def step(self, action: np.ndarray) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self.do_simulation(action, self.frame_skip)
        obs = self._observe()
        distance = float(np.linalg.norm(obs["goal"] - obs["position"]))
        return obs, -distance, False, False, {"is_success": distance < GOAL_RADIUS}

    def _observe(self) -> Observation:
        values = (self.data.qpos, self.data.qvel, self.data.mocap_pos[0, :2])
        return {key: x.astype(np.float32) for key, x in zip(KEYS, values, strict=True)}


class Speed(MetricWrapper):
    AGGREGATIONS = {"speed": ("mean", "max")}

    def metrics(self, action: Any, obs: Any, reward: float, done: bool) -> Mapping[str, Any]:
        return {"speed": float(np.linalg.norm(obs["velocity"]))}
