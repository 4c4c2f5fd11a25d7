"""From an arm's recordings to a second policy: the checks after training, and corrections."""

import os
import socket

import numpy as np
import pytest
from torch.testing import assert_close

from fastwam import load_policy
from fastwam.runs.checkpoint import Checkpoint
from tests import scripted_arm as arm

FRONT, WRIST = arm.CAMERAS
JOB = ["train", "env=none", "algo=bc", "algo.net_arch=[64]", "algo.batch_size=32", "data.path=arm"]
SEEING = [f"algo.frames=[{FRONT}]", "algo.image_size=[36,24]", "encoder=small"]


@pytest.fixture(scope="module")
def recorded(module_cli):
    arm.write(module_cli.cwd / "arm", [arm.record(seed) for seed in range(20)], cameras=[FRONT])
    return module_cli


def test_the_checks_tell_a_working_policy_from_a_broken_one(recorded):
    said = recorded.ok(*JOB, *SEEING, "steps=400", "run_dir=good").stdout
    assert said.count("  ok  ") == 4 and "POOR" not in said
    recorded.ok(*JOB, *SEEING, "steps=1", "run_dir=bad")
    recorded.ok("eval", "checkpoint=bad", "run_dir=scored")
    checks = {x["name"]: x["passed"] for x in recorded.json("scored/result.json")["checks"]}
    assert list(checks) == ["baseline", FRONT, "start", "gripper.pos"]
    assert not (checks["baseline"] or checks[FRONT] or checks["gripper.pos"])

    policy, joints = load_policy(recorded.cwd / "good"), dict.fromkeys(arm.JOINTS, 0.0)
    left, right = (policy.chunk(joints | {"front": arm.draw(np.zeros(3), x)[0]}) for x in (-30, 30))
    assert left[-1, 0] < -3 and right[-1, 0] > 3


def test_a_gripper_that_is_always_closed_is_called_poor(recorded):
    recorded.ok(*JOB, "steps=1", "limits.low={gripper.pos:35}", "limits.speed=inf", "run_dir=shut")
    assert "POOR  gripper.pos" in recorded.ok("eval", "checkpoint=shut").stdout


def test_a_policy_that_relies_on_one_of_its_cameras_is_not_called_poor(cli):
    episodes = [arm.record(seed) for seed in range(10)]
    arm.write(cli.cwd / "arm", [x | {WRIST: np.full_like(x[WRIST], 99)} for x in episodes])
    said = cli.ok(*JOB, *SEEING, "algo.frames=true", "steps=300", "run_dir=run").stdout
    assert f"ok    It uses {FRONT}" in said and f"ok    It hardly uses {WRIST}" in said


def test_fine_tuning_learns_the_persons_steps_and_keeps_the_demonstrations(recorded):
    rollouts = []
    for seed in range(5):
        state = np.linspace((20, 0, 0), (40, -8, 0), 30) + np.random.default_rng(seed).normal(
            0, 0.1, (30, 3)
        )
        is_persons = np.arange(30) >= 15
        action = state + np.where(is_persons[:, None], (0, 4, 0), (0, -4, 0))
        rollouts.append({"action": action, arm.STATE: state, "intervention": is_persons})
    arm.write(recorded.cwd / "corrected", rollouts, cameras=[])
    limits = ["limits.high={elbow_flex.pos:30}", "limits.speed=0.5"]
    recorded.ok(*JOB, *limits, "steps=20", "data.exclude=[3]", "run_dir=first")
    job = ["train", "env=none", "algo=bc", "init=first", "data.path=corrected", "steps=20"]
    assert "a person's corrections, in 5 of 24" in recorded.ok(*job, "run_dir=second").stdout
    used = Checkpoint.open(recorded.cwd / "second").read("episodes.json")["episodes"]
    assert [x["episode"] for x in used if x["data"] == "arm"].count(3) == 0
    assert sorted(x["steps"] for x in used) == [15] * 5 + [40] * 19
    spec = load_policy(recorded.cwd / "second").spec
    assert (spec.action_space.high[1], spec.speed_limits[0].speed) == (30, 0.5)
    assert "in 5 of 24" in recorded.ok(*job, "data.path=[arm,corrected]", "run_dir=third").stdout


def test_two_processes_reach_the_weights_of_one_and_resume(recorded):
    job = [
        *JOB,
        *SEEING,
        "algo=flow",
        "algo.frame_batch_size=7",
        "algo.warmup_steps=0",
        "eval.every=0",
    ]
    job += ["algo.learning_rate=1e-4", "algo.final_rate_share=1"]
    recorded.ok(*job, "steps=8", "run_dir=one")

    def together(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        shared, commands = dict(recorded.environ), []
        for rank in "01":
            group = {
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": str(port),
                "GLOO_SOCKET_IFNAME": "lo",
            }
            recorded.environ = shared | group | {"RANK": rank, "WORLD_SIZE": "2"}
            commands.append(
                recorded.start(*arguments, f"device={os.environ.get('TEST_DEVICE', 'cpu')}")
            )
        recorded.environ = shared
        assert [command.wait().code for command in commands] == [0, 0], commands[0].stderr
        assert not commands[1].stdout
        return commands[0].stdout

    assert "2 processes" in together(*job, "steps=5", "run_dir=two")
    assert "2 processes" in together("train", "resume=two", "steps=8")
    assert "already finished" in together("train", "resume=two")
    one, two = (Checkpoint.open(recorded.cwd / x).read("weights.pt") for x in ("one", "two"))
    assert_close(two, one, rtol=0, atol=2e-5)
