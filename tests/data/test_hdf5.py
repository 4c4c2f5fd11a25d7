import io
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from fastwam.data import Episode, load_episodes
from fastwam.data.writer import Recording, write_recordings
from fastwam.errors import InputError
from tests.data.layouts import random_columns, write_hdf5, write_robomimic

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "demos_format_1.hdf5"
ENV = {"env": {"task": "reach-v3", "wrappers": []}, "wrapper": {}}
RECORDED = Episode(
    action={"action": np.float32([[0.5, -1], [0.25, 1]])},
    state={"state": np.float32([[1, 2, 3], [4, 5, 6]])},
    frames={"image": np.arange(24, dtype=np.uint8).reshape(2, 2, 2, 3)},
    reward=np.float32([0, 10]),
    final_state={"state": np.float32([7, 8, 9])},
)


def assert_is_recorded(episodes):
    (episode,) = episodes
    assert episodes.env == ENV
    for name in ("action", "state", "reward", "final_state", "terminated"):
        np.testing.assert_equal(getattr(episode, name), getattr(RECORDED, name))
    np.testing.assert_equal(dict(episode.frames), RECORDED.frames)


def test_a_file_of_format_1_still_opens():
    assert_is_recorded(load_episodes(FORMAT_1))


def test_what_is_written_is_read_back(tmp_path):
    write_recordings(tmp_path / "a.hdf5", [Recording(RECORDED, 0, True)], "reach-v3", ENV, False)
    assert_is_recorded(load_episodes(tmp_path / "a.hdf5"))


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def recordings():
        yield Recording(RECORDED, 0, True)
        raise KeyboardInterrupt

    (tmp_path / "a.hdf5").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_recordings(tmp_path / "a.hdf5", recordings(), "reach-v3", ENV, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_later_format_is_refused(tmp_path):
    with h5py.File(shutil.copy(FORMAT_1, tmp_path), "r+") as file:
        file["data"].attrs["fastwam_format_version"] = 2
    with pytest.raises(InputError, match=r"format 2\. Upgrade"):
        load_episodes(tmp_path / FORMAT_1.name)


def test_episodes_come_in_numeric_order(tmp_path):
    path = write_robomimic(tmp_path / "a.hdf5", random_columns(range(1, 13)))
    assert [episode.length for episode in load_episodes(path)] == list(range(1, 13))


def test_robomimic_state_leaves_out_images_simulator_states_and_copied_actions(tmp_path):
    actions, pixels = np.ones((4, 2)), np.arange(480).astype(np.uint8).reshape(4, 3, 5, 8)
    columns = {
        "actions": actions,
        "obs/actions": actions,
        "obs/arm/pose": np.zeros((4, 4, 4)),
        "obs/gripper": np.arange(4),
        "obs/depth": np.zeros((4, 40, 40, 1)),
        "obs/wrist": pixels,
        "states/articulation/joints": np.zeros((4, 9)),
        "dones": [0, 0, 0, 1],
    }
    (episode,) = load_episodes(write_robomimic(tmp_path / "a.hdf5", [columns]))
    assert episode.sizes == {"action": {"action": 2}, "state": {"arm.pose": 16, "gripper": 1}}
    np.testing.assert_equal(dict(episode.frames), {"wrist": np.moveaxis(pixels, 1, -1)})
    assert (episode.reward, episode.final_state, episode.terminated) == (None, None, True)


def test_minaris_extra_observation_is_the_final_state(tmp_path):
    (tmp_path / "data").mkdir()
    arrays = {
        "episode_0/actions": [1, 0],
        "episode_0/observations/goal": [[0.0], [1.0], [2.0]],
        "episode_0/rewards": [0.5, 1.0],
        "episode_0/terminations": [False, True],
    }
    jpeg = io.BytesIO()
    Image.new("RGB", (40, 32), (200, 100, 0)).save(jpeg, "JPEG")
    with h5py.File(write_hdf5(tmp_path / "data/main_data.hdf5", arrays), "r+") as file:
        view = file.create_dataset("episode_0/observations/view", (3,), h5py.vlen_dtype(np.uint8))
        for step in range(3):
            view[step] = np.frombuffer(jpeg.getvalue(), np.uint8)

    (episode,) = load_episodes(tmp_path)
    np.testing.assert_equal(episode.action, {"action": [[1], [0]]})
    np.testing.assert_equal(episode.state, {"goal": [[0], [1]]})
    np.testing.assert_equal(episode.final_state, {"goal": [2]})
    np.testing.assert_allclose(
        episode.frames["view"], np.tile((200, 100, 0), (2, 32, 40, 1)), atol=3
    )
    assert episode.terminated


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action": np.full((7, 2), np.nan)}, "actions is NaN or infinite at step 0"),
        ({"observation.state": np.zeros((6, 3))}, "state has 6 steps, but should have 7"),
        ({"obs/image": np.zeros((6, 4, 4, 3), np.uint8)}, "image has 6 steps, but should have 7"),
        ({"observation.state": np.zeros((7, 4))}, "'state': 4.*demo_0.*'state': 3"),
        ({"action": np.zeros((0, 2))}, "has no steps"),
    ],
)
def test_a_bad_episode_is_named(tmp_path, change, message):
    episodes = random_columns()
    episodes[1] |= change
    with pytest.raises(InputError, match=rf"a\.hdf5 \(episode demo_1\).*{message}"):
        load_episodes(write_robomimic(tmp_path / "a.hdf5", episodes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:3000]), "may be truncated"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "Git LFS"),
        (lambda path: path.unlink(), "is missing"),
        (lambda path: write_hdf5(path, {"weights": [1]}), "supported format.* has: weights"),
        (lambda path: write_hdf5(path, {"data/total": 0}), "holds no episode"),
    ],
)
def test_a_bad_file_is_named(tmp_path, damage, message):
    damage(write_robomimic(tmp_path / "a.hdf5", random_columns()))
    with pytest.raises(InputError, match=rf"a\.hdf5 .*{message}"):
        load_episodes(tmp_path / "a.hdf5")


def test_a_folder_of_something_else_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not a data set"):
        load_episodes(tmp_path)


def test_importing_the_package_loads_no_file_format_library():
    code = "import sys, fastwam.data; print({'h5py', 'pyarrow', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
