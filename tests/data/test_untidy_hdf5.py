"""What robomimic's, LIBERO's and ALOHA's files say about themselves."""

import json

import cv2
import h5py
import numpy as np
import pytest

from fastwam.config.data import DataSettings
from fastwam.data import load_episodes
from fastwam.data.split import hold_out
from fastwam.errors import InputError
from fastwam.training.data import load_data
from fastwam.training.robomimic import as_in_our_lift, compare_env_args
from tests.data.layouts import random_columns, write_hdf5, write_robomimic


def annotate(path, **attributes):
    with h5py.File(path, "r+") as file:
        file["data"].attrs.update(attributes)
    return path


@pytest.fixture
def masked(tmp_path):
    path = write_robomimic(tmp_path / "a.hdf5", random_columns([4] * 6))
    masks = {"train": [0, 2, 3, 5], "valid": [1, 4, 9], "few_train": [2], "few_valid": [4]}
    with h5py.File(path, "r+") as file:
        for name, numbers in masks.items():
            file[f"mask/{name}"] = np.array([f"demo_{n}" for n in numbers], "S")
    return str(path)


def numbers(*groups):
    return [[episode.number for episode in group] for group in groups]


@pytest.mark.parametrize(
    ("settings", "split"),
    [
        ({}, [[0, 2, 3, 5], [1, 4]]),
        ({"mask": "train"}, [[0, 2, 3, 5], [1, 4]]),
        ({"mask": "train", "episodes": 2, "exclude": [4]}, [[0, 2], [1]]),
        ({"mask": "few_train"}, [[2], [4]]),
        ({"mask": "valid"}, [[1], [4]]),
        ({"version": 1}, [[0, 1, 2, 3, 5], [4]]),
    ],
)
def test_the_validation_mask_is_what_is_held_out(masked, settings, split):
    assert numbers(*hold_out(load_data(DataSettings(masked, 1, **settings), True))) == split


def test_validation_episodes_are_not_learned_from_beside_a_simulator(masked):
    assert numbers(load_data(DataSettings(masked, 1), env_tasks=["Lift"])) == [[0, 2, 3, 5]]
    with pytest.raises(InputError, match=r"has no mask trian. Did you mean train"):
        load_data(DataSettings(masked, 1, mask="trian"))


def test_a_demo_goes_by_the_number_in_its_name(masked):
    with h5py.File(masked, "r+") as file:
        del file["data/demo_0"]
        file["data/demo_5/actions"][0] = np.nan
    assert load_data(DataSettings(masked, 1, episodes=[3]))[0].source.endswith("(episode demo_3)")
    with pytest.raises(InputError, match=r"demo_5.*'data.exclude=\[5\]'"):
        load_episodes(masked)
    assert numbers(load_episodes(masked, exclude=[5])) == [[1, 2, 3, 4]]


def test_liberos_frames_are_turned_upright_and_each_action_follows_its_observation(tmp_path):
    frames = np.arange(4 * 8 * 8 * 3).astype(np.uint8).reshape(4, 8, 8, 3)
    steps = np.arange(4.0)[:, None]
    columns = {"actions": steps, "obs/ee_pos": steps + 0.5, "obs/agentview_rgb": frames}
    path = write_robomimic(tmp_path / "a.hdf5", [{**columns, "rewards": [0, 0, 0, 1]}])
    problem = json.dumps({"language_instruction": '"open the drawer"'})
    arguments = json.dumps({"env_kwargs": {"control_freq": 20}})
    annotate(path, macros_image_convention="opengl", problem_info=problem, env_args=arguments)

    (episode,) = load_episodes(path)
    assert episode.state["ee_pos"].ravel().tolist() == [0.5, 1.5, 2.5]
    assert episode.action["action"].ravel().tolist() == [1, 2, 3]
    assert (episode.final_state["ee_pos"], episode.reward.tolist()) == ([3.5], [0, 0, 1])
    np.testing.assert_equal(episode.frames["agentview_rgb"], frames[:3, ::-1])
    assert (episode.task, episode.about.fps) == ("open the drawer", 20)

    (stored,) = load_data(DataSettings(str(path), 1, version=1))
    np.testing.assert_equal(stored.frames["agentview_rgb"], frames)


def test_small_flat_or_encoded_images_are_not_state(tmp_path):
    depth = cv2.imencode(".png", np.full((8, 8), 900, np.uint16))[1]
    images = {
        "obs/wrist": np.zeros((2, 16, 16, 3), np.float32),
        "obs/front_depth": np.zeros((2, 16, 16)),
        "obs/grey": np.zeros((2, 16, 16), np.uint8),
        "obs/packed": np.stack([depth, depth]),
    }
    values = {"obs/pose": np.zeros((2, 4, 4)), "obs/gripper_depth": np.zeros((2, 1))}
    path = write_robomimic(tmp_path / "a.hdf5", [{"actions": np.ones((2, 1)), **images, **values}])
    (episode,) = load_episodes(path)
    assert (set(episode.state), dict(episode.frames)) == ({"pose", "gripper_depth"}, {})
    kinds = {"wrist": "unread", "front_depth": "depth", "grey": "unread", "packed": "depth"}
    assert episode.about.cameras == kinds


@pytest.mark.parametrize("compress", [False, True])
def test_alohas_folder_has_an_episode_in_each_file(tmp_path, compress):
    frame = np.tile(np.uint8([200, 100, 0]), (16, 24, 1))
    stored = np.pad(cv2.imencode(".jpg", frame)[1], (0, 50)) if compress else frame
    for number in (10, 2):
        arrays = {"action": np.full((3, 14), number), "base_action": np.zeros((3, 2))}
        arrays |= {"observations/qpos": np.ones((3, 14)), "compress_len": np.ones((1, 3))}
        arrays["observations/images/cam_high"] = np.stack([stored] * 3)
        write_hdf5(tmp_path / f"episode_{number}.hdf5", arrays)
    first, second = load_episodes(tmp_path)
    assert (first.number, second.number, second.action["action"][0, 0]) == (2, 10, 10)
    assert first.sizes == {"action": {"action": 14, "base_action": 2}, "state": {"qpos": 14}}
    np.testing.assert_allclose(first.frames["cam_high"], [frame] * 3, atol=3)
    assert load_episodes(tmp_path / "episode_10.hdf5")[0].number == 10


@pytest.mark.parametrize("name", ["a.npz", "a.pkl", "a.parquet", "a.tfrecord-00000"])
def test_another_format_is_refused_with_those_that_are_read(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK and so on")
    with pytest.raises(InputError, match=r"supported format.*LeRobot.*robomimic.*Minari.*ALOHA"):
        load_episodes(tmp_path / name)


REFUSE = DataSettings(None, 1).refuse
OLD = {"type": "OSC_POSE", "control_delta": True}
NEW = {"type": "BASIC", "body_parts": {"right": {"type": "OSC_POSE", "input_type": "delta"}}}


def env_args(name="Lift", **changes):
    kwargs = {"robots": ["Panda"], "controller_configs": NEW, "control_freq": 20}
    return {"env_name": name, "env_kwargs": kwargs | {"reward_shaping": True} | changes}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"control_freq": 10}, "the control rate 10, but this run has 20"),
        (
            {"controller_configs": OLD | {"control_delta": False}},
            "absolute .* has OSC_POSE with rel",
        ),
        ({"controller_configs": {"type": "JOINT_VELOCITY"}}, "JOINT_VELOCITY"),
        (
            {"reward_shaping": False},
            "sparse rewards, but this run has shaped rewards. env.reward_shaping",
        ),
    ],
)
def test_another_meaning_of_actions_or_rewards_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        compare_env_args("a.hdf5", env_args(**changes), env_args(), True, REFUSE)


def test_another_task_is_refused():
    with pytest.raises(InputError, match="recorded with the task Can, but this run has Lift"):
        compare_env_args("a.hdf5", env_args("Can"), env_args(), False, REFUSE)


def test_another_version_is_mentioned_and_imitation_needs_no_reward(caplog):
    theirs = env_args(robots="Panda", controller_configs=OLD, reward_shaping=False)
    compare_env_args("a.hdf5", theirs, env_args() | {"env_version": "1.5.2"}, False, REFUSE)
    assert caplog.messages == [
        "a.hdf5 was recorded with robosuite 1.4 or older, but this run has 1.5."
    ]


@pytest.mark.parametrize("has_gripper", [False, True])
@pytest.mark.parametrize(("version", "sign"), [("1.4.1", -1), ("1.5.1", 1)])
def test_lifts_offset_always_ends_as_cube_minus_gripper(tmp_path, version, sign, has_gripper):
    cube, gripper = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
    columns = {
        "actions": cube,
        "obs/object": np.hstack([cube, np.ones((4, 4)), sign * (cube - gripper)]),
    }
    columns |= {"obs/robot0_eef_pos": gripper} if has_gripper else {}
    arguments = json.dumps(env_args() | {"env_version": version})
    (episode,) = load_episodes(
        annotate(write_robomimic(tmp_path / "a.hdf5", [columns]), env_args=arguments)
    )
    np.testing.assert_allclose(as_in_our_lift(episode).state["object"][:, 7:], cube - gripper)
