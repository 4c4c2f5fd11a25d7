"""A simulated arm with LeRobot's robot interface, and a scripted person who teleoperates it.

The arm is Meta-World's. It takes target positions for its hand, 20 times a second, and must grasp a
puck that only its two cameras show, and lift it to a fixed place.
"""

import numpy as np

from fastwam.envs import MetaWorldEnv
from fastwam.envs.rendering import open_training_camera

FPS, MOST_STEPS = 20, 200
JOINTS = ["x.pos", "y.pos", "z.pos", "gripper.pos"]  # in centimetres, and percent closed
VIEWS = {"front": "closeup", "wrist": "gripperPOV"}
_SIM_STEPS = 4  # for each command
_LIFTED, _UP = np.array([0.0, 75.0, 20.0]), np.array([0.0, 0.0, 1.0])
_NEAR = 7.0  # Meta-World's own tolerance


class Arm:
    def __init__(self) -> None:
        self._env = env = MetaWorldEnv("pick-place-v3", horizon=10**6)
        self._cameras = {
            name: open_training_camera(env, (128, 128), view, draft=True, flat=True)
            for name, view in VIEWS.items()
        }

    def reset(self, seed: int) -> None:
        self._obs, _ = self._env.reset(seed=seed)
        self.command = np.r_[self._mocap, 0.0]

    @property
    def _mocap(self) -> np.ndarray:
        return 100 * self._env._sim.data.mocap_pos[0]

    @property
    def joints(self) -> np.ndarray:
        return 100 * np.r_[self._obs[:3], 1 - self._obs[3]]

    @property
    def puck(self) -> np.ndarray:
        return 100 * self._obs[4:7]

    @property
    def has_succeeded(self) -> bool:
        return bool(np.linalg.norm(self.puck - _LIFTED) < _NEAR)

    def get_observation(self) -> dict[str, np.ndarray]:
        frames = {name: camera.capture() for name, camera in self._cameras.items()}
        return dict(zip(JOINTS, self.joints, strict=True)) | frames

    def send_action(self, action: np.ndarray) -> None:
        self.command = np.array(action)
        for left in range(_SIM_STEPS, 0, -1):
            step = (action[:3] - self._mocap) / left  # Meta-World's unit of action is a centimetre
            self._obs = self._env.step(np.r_[step, action[3] / 50 - 1])[0]


class Person:
    """Steers by Meta-World's script for pick-place, but slowly, with pauses and a wobble."""

    def __init__(self, seed: int) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self._speed, self._pause = rng.uniform(0.5, 0.9), rng.integers(5, 30)
        self._wobble, self._velocity = np.zeros((2, 3))

    def act(self, arm: Arm) -> np.ndarray:
        rng, command = self._rng, arm.command
        self._pause = (
            self._pause - 1 if self._pause else rng.integers(4, 16) * (rng.random() < 0.01)
        )
        if self._pause:
            return command
        aim, closes = self._aim(arm)
        self._wobble = 0.9 * self._wobble + rng.normal(0, 0.15, 3)
        way = 0.25 * (aim + self._wobble - (arm.joints[:3] + command[:3]) / 2)
        way *= self._speed / max(np.linalg.norm(way), self._speed)
        self._velocity = 0.5 * (self._velocity + way)
        return np.r_[command[:3] + self._velocity, np.clip(command[3] + 40 * closes - 20, 0, 100)]

    def sees_a_miss(self, arm: Arm) -> bool:
        """Say whether the hand is coming down beside the puck."""
        *aside, above = arm.joints[:3] - arm.puck
        return bool(above < 8 and np.linalg.norm(aside) > 2)

    def _aim(self, arm: Arm) -> tuple[np.ndarray, bool]:
        (*hand, closed), puck = arm.joints, arm.puck - (0.5, 0, 0)
        aside, above = np.linalg.norm((hand - puck)[:2]), hand[2] - puck[2]
        if aside > 2.5:
            return puck + 10 * _UP, False
        if above > 4.5 and puck[2] < 4:
            return puck + 2 * _UP, False
        return (_LIFTED if closed > 40 else puck) + 2 * _UP, True
