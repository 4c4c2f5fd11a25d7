import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from fastwam.envs import EpisodeMonitor
from fastwam.envs.checks import check_env
from tests.toy import SEEN_POINT, Counter, Point


class Unseeded(gym.RewardWrapper):
    def reward(self, reward):
        return reward + np.random.normal()


class Forgetful(gym.RewardWrapper):
    steps = 0

    def reward(self, reward):
        self.steps += 1
        return self.steps


def findings(env):
    return {finding.topic: finding for finding in check_env(EpisodeMonitor(env), max_steps=30)}


@pytest.mark.parametrize(
    ("env", "topic", "verdict", "words"),
    [
        (Unseeded(Point()), "Seeding", "FAILED", "differ at step 1"),
        (Forgetful(Point()), "Seeding", "FAILED", "differ at step 1"),
        (Counter(), "Seeding", "warning", "the same episode"),
        (Counter(), "Ending", "warning", "past 30 steps"),
        (Counter(), "Success", "warning", "no signal"),
        (Counter(succeed_at=[30]), "Success", "warning", "random actions end in success"),
        (
            Point(fault="reward", fault_at=4),
            "Values",
            "FAILED",
            "reward is NaN or infinite at step 3",
        ),
        (Point(fault="obs", fault_at=4), "Values", "FAILED", "observation is NaN"),
    ],
)
def test_each_fault_is_found(env, topic, verdict, words):
    finding = findings(env)[topic]
    assert finding.verdict == verdict and words in finding.text


def test_the_command_shows_the_stack_a_frame_the_speed_and_the_buffer(cli):
    overrides = ["env.wrappers=[frame_stack]", "algo.buffer_size=100_000", "run_dir=out"]
    lines = cli.ok("check", *SEEN_POINT, *overrides).stdout.splitlines()
    words = [" ".join(line.split()) for line in lines]
    assert "SeenPoint Box(2,) to Box(1,)" in words and "FrameStack Box(6,) to Box(1,)" in words
    assert "Buffer ok 6.4 MB when full, at algo.buffer_size=100000" in words  # 16 floats a step
    found = cli.json("out/result.json")["findings"]
    assert [finding["verdict"] for finding in found] == ["ok"] * 8
    assert Image.open(cli.cwd / "out/frame.png").size == (32, 32)  # the env's own


def test_a_failed_check_fails_the_command(cli):
    assert "failed: Agent" in cli.refused("check", *SEEN_POINT, "algo=dqn")
