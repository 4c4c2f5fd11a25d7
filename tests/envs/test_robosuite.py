"""These run in an environment of their own: `make test-robosuite`."""

import json
import os
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from fastwam import cli
from fastwam.config.data import DataSettings
from fastwam.envs import RobosuiteEnv
from fastwam.envs.checks import check_env as find_faults
from fastwam.errors import InputError
from fastwam.training.robomimic import compare_env_args
from tests.toy import TINY_SAC

pytestmark = pytest.mark.skipif(not find_spec("robosuite"), reason="robosuite is not installed.")


@pytest.mark.filterwarnings("ignore:.*Box observation space", "ignore:.*alternative render modes")
def test_lift_is_a_proper_env_with_upstreams_physics_and_reward(opengl):
    backend = os.environ.get("MUJOCO_GL")
    env = RobosuiteEnv("Lift", horizon=5, resolution=(33, 21))
    assert os.environ.get("MUJOCO_GL") == backend
    check_env(env)

    import robosuite

    options = {"has_offscreen_renderer": False, "use_camera_obs": False, "hard_reset": False}
    upstream = robosuite.make("Lift", "Panda", reward_shaping=True, seed=0, **options)
    env.reset(seed=3)
    episode = np.random.default_rng(np.random.default_rng(3).integers(2**63))
    upstream.rng.bit_generator.state = episode.bit_generator.state
    upstream.reset()
    for step, action in enumerate(np.random.default_rng(0).uniform(-1, 1, (5, 7)), start=1):
        obs, reward, terminated, truncated, info = env.step(action)
        theirs, their_reward, *_ = upstream.step(action)
        state = np.r_[theirs["robot0_proprio-state"], theirs["object-state"]]
        np.testing.assert_allclose(obs, state, rtol=1e-5, atol=1e-6)
        assert (reward, terminated, truncated) == (their_reward, False, step == 5)
        assert info["is_success"] is False


def test_a_seed_decides_the_episode_of_two_arms():
    env = RobosuiteEnv("TwoArmLift", ["Sawyer", "UR5e"], horizon=4)
    verdicts = {finding.topic: finding.verdict for finding in find_faults(env, max_steps=9)}
    assert (verdicts["Seeding"], verdicts["Values"]) == ("ok", "ok")


def test_keys_give_a_dict_with_upright_frames(opengl):
    keys = ["robot0_eef_pos", "object", "frontview_image"]
    obs, _ = RobosuiteEnv("Lift", keys=keys, image_resolution=(48, 40)).reset(seed=0)
    assert [obs[key].shape for key in keys] == [(3,), (10,), (40, 48, 3)]
    redness = obs["frontview_image"].astype(int) @ (2, -1, -1)
    assert np.unravel_index(redness.argmax(), redness.shape)[0] > 20  # the cube, below the arm


def test_a_robomimic_file_is_compared_with_the_simulator(caplog):
    ours = RobosuiteEnv("Lift").env_args
    kwargs = {"robots": ["Panda"], "control_freq": 20, "reward_shaping": False}
    kwargs["controller_configs"] = {"type": "OSC_POSE", "control_delta": True}
    theirs = {"env_name": "Lift", "env_version": "1.4.1", "env_kwargs": kwargs}

    refuse = DataSettings(None, 1).refuse
    compare_env_args("FILE", theirs, ours, False, refuse)
    assert caplog.messages == ["FILE was recorded with robosuite 1.4, but this run has 1.5."]
    with pytest.raises(InputError, match="with sparse rewards, but this run has shaped rewards"):
        compare_env_args("FILE", theirs, ours, True, refuse)
    kwargs["controller_configs"]["control_delta"] = False
    with pytest.raises(InputError, match="absolute targets, but this run has OSC_POSE with rel"):
        compare_env_args("FILE", theirs, ours, False, refuse)


def test_lifts_offset_runs_from_the_gripper_to_the_cube():
    obs, _ = RobosuiteEnv("Lift", keys=["robot0_eef_pos", "object"]).reset(seed=0)
    cube, offset = obs["object"][:3], obs["object"][7:]
    np.testing.assert_allclose(offset, cube - obs["robot0_eef_pos"], atol=1e-6)


def test_the_arms_own_values_end_where_the_objects_begin():
    env = RobosuiteEnv("Lift")
    objects = RobosuiteEnv("Lift", keys=["object"]).reset(seed=0)[0]["object"]
    np.testing.assert_array_equal(env.reset(seed=0)[0][env.arm_dims :], objects)


def test_unknown_names_are_refused():
    with pytest.raises(InputError, match="Did you mean Lift"):
        RobosuiteEnv("Lifts")
    with pytest.raises(InputError, match="Did you mean Panda"):
        RobosuiteEnv("Lift", "Pandas")


def test_a_run_trains_and_films(opengl, tmp_path, monkeypatch):
    short = ["env.horizon=4", "steps=40", "eval.episodes=1", "video.resolution=[64,48]"]
    arguments = ["fastwam", "train", "env=robosuite", *TINY_SAC, *short, f"run_dir={tmp_path}"]
    monkeypatch.setattr(sys, "argv", arguments)
    cli.main()
    assert json.loads((tmp_path / "result.json").read_text())["success_final"] == 0
    assert list(tmp_path.glob("videos/*.mp4"))
