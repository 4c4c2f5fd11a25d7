"""`lerobot-rollout` with a mock arm, in LeRobot's own environment. It prints each command.

A scripted person moves the leader arm, and presses the keys for one correction.
"""

import json
import threading
import time
from dataclasses import dataclass

import numpy as np
from lerobot.robots import Robot, RobotConfig
from lerobot.rollout.strategies import dagger
from lerobot.scripts.lerobot_rollout import main
from lerobot.teleoperators import Teleoperator, TeleoperatorConfig

JOINTS = ["gripper.pos", "shoulder_pan.pos", "elbow_flex.pos"]  # not in the policy's order


@RobotConfig.register_subclass("mock_arm")
@dataclass
class MockArmConfig(RobotConfig):
    frame: str = ""


class MockArm(Robot):
    config_class, name = MockArmConfig, "mock_arm"
    action_features = dict.fromkeys(JOINTS, float)
    observation_features = action_features | {"front": (32, 48, 3)}
    is_connected = is_calibrated = True

    def __init__(self, config):
        super().__init__(config)
        self.joints, self.frame = dict.fromkeys(JOINTS, 0.0), np.load(config.frame)

    def get_observation(self):
        noise = np.random.default_rng().integers(2, size=self.frame.shape, dtype=np.uint8)
        return self.joints | {"front": self.frame ^ noise}

    def send_action(self, action):
        print("COMMAND", json.dumps(action), flush=True)
        self.joints = dict(action)
        return action

    def connect(self, calibrate=True):
        pass

    calibrate = configure = disconnect = connect


@TeleoperatorConfig.register_subclass("mock_leader")
@dataclass
class MockLeaderConfig(TeleoperatorConfig):
    pass


class MockLeader(Teleoperator):
    config_class, name = MockLeaderConfig, "mock_leader"
    action_features, feedback_features = MockArm.action_features, {}
    is_connected = is_calibrated = True
    steps = 0

    def get_action(self):
        self.steps += 1
        return dict(zip(JOINTS, (0.0, -10 - self.steps / 2, 15 + self.steps / 2), strict=True))

    connect = calibrate = configure = disconnect = send_feedback = MockArm.connect


def press_keys(dispatch, **_):
    def press():
        for key in ("space", "tab", "tab"):
            time.sleep(2)
            dispatch(key)

    threading.Thread(target=press, daemon=True).start()


if __name__ == "__main__":
    dagger.create_key_listener = press_keys
    main()
