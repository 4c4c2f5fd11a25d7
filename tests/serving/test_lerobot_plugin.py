"""LeRobot's own command drives a mock arm. `make test-lerobot` builds LeRobot's environment."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests import scripted_arm as arm
from tests.commands.test_arm import FRONT, JOB, SEEING
from tests.serving.robots import serving

PYTHON = os.environ.get("LEROBOT_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="Run `make test-lerobot` for this.")


def test_lerobot_rollout_takes_the_arm_to_where_its_camera_shows_the_block(cli):
    arm.write(cli.cwd / "arm", [arm.record(seed) for seed in range(20)], cameras=[FRONT])
    cli.ok(*JOB, *SEEING, "steps=400", "data.history=2", "run_dir=run")
    np.save(cli.cwd / "frame.npy", arm.draw(np.zeros(3), -30)[0])
    with serving(cli, "checkpoint=run") as server:
        command = [Path(PYTHON).absolute(), Path(__file__).parent / "lerobot_side/mock_arm.py"]
        command += ["--robot.type=mock_arm", "--robot.frame=frame.npy", "--robot.calibration_dir=."]
        command += ["--policy.type=fastwam_remote", f"--policy.address={server.address}"]
        command += ["--fps=10", "--duration=2", "--task=Grasp", "--play_sounds=false"]
        offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        done = subprocess.run(command, cwd=cli.cwd, env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    sent = [json.loads(line) for line in re.findall("COMMAND (.*)", done.stdout)]
    assert sent[9]["shoulder_pan.pos"] < -2 and sent[9]["elbow_flex.pos"] > 2
    assert abs(sent[9]["gripper.pos"]) < 2
