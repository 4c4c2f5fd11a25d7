"""The control for a camera policy: its any-step success when it sees nothing."""

import os
from pathlib import Path
from typing import Any

import gymnasium as gym
from jobs import score

from fastwam.policies.sac import frame_keys
from fastwam.runs.files import read_yaml


class BlackFrames(gym.ObservationWrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._cameras = frame_keys(env.observation_space)

    def observation(self, observation: dict[str, Any]) -> dict[str, Any]:
        return observation | {key: 0 * observation[key] for key in self._cameras}


def on_black_frames(run: Path) -> float:
    paths = [str(Path(__file__).parent.absolute()), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))  # to find this module
    wrappers = ",".join([*read_yaml(run / "config.yaml")["env"]["wrappers"], "black"])
    black = ["+wrapper.black._target_=black_frames.BlackFrames", f"env.wrappers=[{wrappers}]"]
    success: float = score(run / "checkpoints/last", *black, "trust=true")["success_any"]
    return success
