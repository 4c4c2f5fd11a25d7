"""Envs as people really write them."""

from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv

from fastwam.envs import ArmState, CameraObservation, EpisodeMonitor, GymEnv, VideoRecorder
from fastwam.envs.success import SuccessSignal
from fastwam.errors import InputError
from fastwam.training.envs import EnvFactory
from tests.toy import Counter

RED = np.tile(np.uint8([200, 0, 0]), (20, 30, 1))


def test_an_episodes_last_observation_outlasts_the_reset_of_a_reused_array():
    envs = DummyVecEnv([lambda: EpisodeMonitor(Counter(terminate_at=1))])
    envs.reset()
    obs, _, _, (info,) = envs.step(np.zeros((1, 2)))
    assert (obs[0], info["terminal_observation"]) == ([0], [1])


def observing(obs):
    def space(x):
        return spaces.Box(0, 255, x.shape, x.dtype.type)

    env = gym.wrappers.TransformObservation(Counter(), lambda _: obs, None)
    is_dict = isinstance(obs, dict)
    env.observation_space = (
        spaces.Dict({k: space(x) for k, x in obs.items()}) if is_dict else space(obs)
    )
    return env


@pytest.mark.parametrize(
    ("obs", "keys"),
    [
        (RED, ["image"]),
        (RED.transpose(2, 0, 1), ["image"]),
        ({"image": RED, "joints": np.zeros(2, np.float32)}, ["image"]),
        ({"front": RED, "wrist": RED[:16, :16]}, ["front", "wrist"]),
    ],
)
def test_a_policy_sees_the_envs_own_cameras_and_not_its_render(obs, keys):
    env = ArmState(CameraObservation(observing(obs), (12, 10)), 0)
    seen, _ = env.reset()
    assert seen in env.observation_space
    np.testing.assert_equal(seen, dict.fromkeys(keys, RED[:10, :12]))


def test_a_stored_run_still_gets_the_render_that_it_was_trained_on():
    seen, _ = CameraObservation(observing({"image": RED}), (12, 10), own_cameras=False).reset()
    assert not seen["image"].any()


def test_whole_number_actions_reach_the_env_as_whole_numbers():
    node = {
        "_target_": "tests.toy.Given",
        "actions": "integers",
        "wrappers": [],
        "eval_wrappers": [],
    }
    env = EnvFactory(node, {}, Path()).training_env()
    env.reset(seed=0)
    env.step(np.float32([1.6, -2.4]))
    assert (env.unwrapped.action.tolist(), env.unwrapped.action.dtype) == ([2, -2], np.int64)


UNCHECKED = "+env.kwargs.disable_env_checker=true"  # or gymnasium adds a warning of its own


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (
            ["env.id=Given-v0", "+env.kwargs.actions=unbounded"],
            "finite range, but in dimensions [1]",
        ),
        (["env.id=Given-v0", "+env.kwargs.actions=fixed", "algo=td3", UNCHECKED], "finite range"),
        (["env.id=Given-v0", "+env.kwargs.actions=dict", "algo=ppo"], "which SB3 cannot give"),
        (["env.id=OldApi-v0"], "OldApi.reset must take seed= and options="),
    ],
)
def test_check_and_train_give_the_same_one_message(cli, overrides, cause):
    assert cause in cli.refused("train", "env=gym", *overrides)
    checked = cli.start("check", "env=gym", *overrides).wait()
    assert checked.code == 1 and cause in checked.stdout + checked.stderr
    assert "Traceback" not in checked.stderr


def test_a_registered_env_with_gyms_four_values_is_named():
    env = GymEnv("Given-v0", {"four_values": True})
    env.reset()
    with pytest.raises(
        InputError, match=r"Given.step must return \(observation, reward, terminated"
    ):
        env.step(np.zeros(2, np.float32))


def fail(_):
    raise NotImplementedError


@pytest.mark.parametrize(
    "attributes",
    [
        {"is_success": lambda self, achieved, desired: True},
        {"_check_success": fail},
        {"is_success": property(fail), "wrapped_env": property(fail)},
        {"env": property(lambda self: type(self)())},
        {"__getattr__": lambda self, name: {}[name]},
    ],
)
def test_looking_for_success_breaks_no_env(attributes):
    signal = SuccessSignal(type("Mine", (), attributes)())
    assert [signal.now({}), signal.now({})] == [None, None]


def reporting(value, **env):
    """Return the `info` of a step of a stack whose env gives that as its success."""
    node = {"_target_": "tests.envs.test_untidy_envs.Reporting", "value": value, **env}
    stacks = {"wrappers": ["repeat"], "eval_wrappers": []}
    repeat = {"repeat": {"_target_": "fastwam.envs.ActionRepeat", "repeat": 2}}
    built, _ = EnvFactory(node | stacks, repeat, Path()).stack("wrappers")
    built.reset()
    return built.step(np.zeros(2))[4]


class Reporting(Counter):
    def __init__(self, value):
        super().__init__()
        self._value = value

    def step(self, action):
        return *super().step(action)[:4], {"success": self._value}

    def _check_success(self):
        raise RuntimeError("no sensor")


@pytest.mark.parametrize("value", [{"grasp": True}, [True, False], "False", 0.3, np.nan, None])
def test_a_success_that_is_not_one_flag_is_refused_until_a_setting_decides(value):
    with pytest.raises(InputError, match=r"env\.success=false"):
        reporting(value)
    assert "is_success" not in reporting(value, success=False)


def test_a_setting_names_the_flag_among_several():
    assert reporting({"grasp": 1, "lift": 0}, success="success.grasp")["is_success"] is True
    assert reporting([1, 0], success="success.1")["is_success"] is False
    with pytest.raises(InputError, match="Did you mean grasp"):
        reporting({"grasp": 1}, success="success.grasb")


def test_a_video_has_the_envs_own_shape(tmp_path):
    env = VideoRecorder(Counter(terminate_at=1), tmp_path)
    env.reset()
    env.step(np.zeros(2))
    assert next(imageio_ffmpeg.read_frames(str(env.paths[0])))["size"] == (30, 20)
