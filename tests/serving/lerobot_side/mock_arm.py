"""`lerobot-rollout` with a mock arm, in LeRobot's own environment. It prints each command."""

import json
from dataclasses import dataclass

import numpy as np
from lerobot.robots import Robot, RobotConfig
from lerobot.scripts.lerobot_rollout import main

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


if __name__ == "__main__":
    main()
