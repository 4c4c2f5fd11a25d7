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


@pytest.fixture(scope="module")
def trained(module_cli):
    arm.write(module_cli.cwd / "arm", [arm.record(seed) for seed in range(20)], cameras=[FRONT])
    module_cli.ok(*JOB, *SEEING, "steps=400", "data.history=2", "run_dir=run")
    np.save(module_cli.cwd / "frame.npy", arm.draw(np.zeros(3), -30)[0])
    return module_cli


def roll_out(cli, *flags):
    """Return the commands that the arm gets."""
    with serving(cli, "checkpoint=run") as server:
        command = [Path(PYTHON).absolute(), Path(__file__).parent / "lerobot_side/mock_arm.py"]
        command += ["--robot.type=mock_arm", "--robot.frame=frame.npy", "--robot.calibration_dir=."]
        command += ["--policy.type=fastwam_remote", f"--policy.address={server.address}"]
        command += ["--play_sounds=false", "--return_to_initial_position=false", *flags]
        offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        done = subprocess.run(command, cwd=cli.cwd, env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in re.findall("COMMAND (.*)", done.stdout)]


def test_the_arm_goes_to_where_its_camera_shows_the_block_at_the_policys_own_rate(trained):
    sent = roll_out(trained, "--fps=30", "--duration=2", "--task=Grasp")
    assert sent[9]["shoulder_pan.pos"] < -2 and sent[9]["elbow_flex.pos"] > 2
    assert abs(sent[9]["gripper.pos"]) < 2
    assert len(sent) <= 2 * arm.FPS + 3


def test_corrections_that_lerobot_records_fine_tune_the_policy(trained):
    flags = ["--fps=10", "--duration=60", "--strategy.type=dagger", "--strategy.num_episodes=1"]
    flags += ["--teleop.type=mock_leader", "--teleop.calibration_dir=."]
    flags += ["--dataset.repo_id=me/rollout_corrections", "--dataset.root=corrections"]
    flags += ["--dataset.single_task=Grasp the block", "--dataset.push_to_hub=false"]
    roll_out(trained, *flags, "--dataset.fps=10", "--strategy.smooth_handover=false")
    job = ["train", "env=none", "algo=bc", "init=run", "data.path=corrections", "steps=5"]
    assert "a person's corrections, in 1 of 21" in trained.ok(*job).stdout
