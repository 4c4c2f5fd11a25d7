import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

from fastwam.data import load_episodes
from fastwam.data.readers import read_episodes
from fastwam.data.readers.selection import Selection
from fastwam.errors import InputError
from tests.data.layouts import shade, write_video

FRAMES = np.random.default_rng(0).integers(0, 256, (7, 8, 12, 3), np.uint8)


def write_zarr(path, version=2, ends=(3, 7), **arrays):
    root, steps = zarr.open_group(path, mode="w", zarr_format=version), np.arange(1.0, 8)[:, None]
    root.create_array("meta/episode_ends", data=np.array(ends))
    for key, values in ({"action": steps, "state": -steps, "keypoint": steps} | arrays).items():
        root.create_array(f"data/{key}", data=values, chunks=(2, *values.shape[1:]))
    return path


@pytest.mark.parametrize(
    ("version", "zipped", "stored"),
    [(2, False, FRAMES.astype(np.float32)), (3, False, FRAMES / 255), (2, True, FRAMES)],
)
def test_a_replay_buffer_is_cut_into_its_episodes(tmp_path, version, zipped, stored):
    path = write_zarr(tmp_path / "a.zarr", version, img=stored)
    _, second = load_episodes(shutil.make_archive(path, "zip", path) if zipped else path)
    assert second.action["action"].ravel().tolist() == [4, 5, 6, 7]
    assert list(second.state) == ["state"]
    assert second.about.other_columns == ["keypoint"]
    np.testing.assert_array_equal(second.frames["img"], FRAMES[3:])


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ({"ends": (3, 9)}, "data/action has 7 steps, but should have 9"),
        ({"ends": (7, 3)}, "in rising order"),
        ({"ends": (3, 3, 7)}, r"episode 1\) has no steps.*data.exclude=\[1\]"),
        ({"state": np.full((7, 1), np.nan)}, "state is NaN"),
    ],
)
def test_a_flawed_buffer_is_refused(tmp_path, flaw, cause):
    with pytest.raises(InputError, match=cause):
        load_episodes(write_zarr(tmp_path / "a.zarr", **flaw))


def test_a_real_robots_clock_and_stages_are_not_observations(tmp_path):
    steps = np.arange(1.0, 8)[:, None]
    clock = 1.7e9 + np.array([0, 0.1, 0.2, 600, 600.1, 600.3, 600.4])
    arrays = {"robot_eef_pose": steps, "timestamp": clock, "stage": np.arange(7) // 4}
    arrays |= {"robot0_demo_end_pose": steps, "abs_action": steps, "next_keypoint": steps}
    path = write_zarr(tmp_path / "replay_buffer.zarr", **arrays)
    shutil.rmtree(path / "data/state")
    for number in (0, 1):
        write_video(tmp_path / f"videos/{number}/0.mp4", range(14))

    _, second = load_episodes(tmp_path)
    assert (list(second.state), second.about.fps) == (["keypoint", "robot_eef_pose"], 10)
    np.testing.assert_array_equal(second.timestamps, clock[3:])
    colours = second.frames["camera_0"].mean((1, 2))
    np.testing.assert_allclose(colours, [shade(frame) for frame in (0, 3, 9, 12)], atol=5)
    assert "stage" in load_episodes(path, state_keys=["stage", "keypoint"])[0].state
    stored = read_episodes(path, Selection(version=2))[0]
    assert (set(stored.state), dict(stored.frames)) == ({*arrays, "keypoint"}, {})


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("zipped", [False, True])
def test_a_lost_chunk_is_refused_with_the_episodes_that_lay_in_it(tmp_path, version, zipped):
    path = write_zarr(tmp_path / "a.zarr", version, ends=(3, 5, 7))
    (path / "data/action" / {2: "1.0", 3: "c/1/0"}[version]).unlink()
    path = Path(shutil.make_archive(path, "zip", path)) if zipped else path
    with pytest.raises(InputError, match=r"data/action lacks chunks.*'data.exclude=\[0,1\]'"):
        load_episodes(path)
    assert load_episodes(path, exclude=[0, 1])[0].action["action"].ravel().tolist() == [6, 7]
    assert len(read_episodes(path, Selection(version=2))) == 3  # as a stored run began


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("action", [5, 0, 0, 0, 3, 4, 5]),  # a pause
        ("reward", [0, 0, 0, 0, 0, 0, 10]),
        ("keypoint", [1, 1, 0, 0, 1, 1, 1]),  # a flag
        ("keypoint", [0] * 7),
    ],
)
def test_a_chunk_that_zarr_had_no_need_to_write_is_not_missed(tmp_path, key, values):
    path = write_zarr(tmp_path / "a.zarr", ends=(7,), **{key: np.float32(values)[:, None]})
    assert not (path / f"data/{key}/1.0").exists()
    (episode,) = load_episodes(path, state_keys=["state", "keypoint"])
    found = episode.action | episode.state | {"reward": episode.reward}
    assert found[key].ravel().tolist() == values


def test_an_array_without_any_chunk_is_never_learned_from(tmp_path):
    path = write_zarr(tmp_path / "a.zarr", state=np.zeros((7, 2)), pose=np.zeros((7, 2)))
    with pytest.raises(InputError, match="data/state lacks chunks"):
        load_episodes(path)
    shutil.rmtree(path / "data/state")
    assert list(load_episodes(path)[0].state) == ["keypoint"]


def test_lost_frames_are_refused_when_they_are_used(tmp_path):
    path = write_zarr(tmp_path / "a.zarr", img=FRAMES)
    (path / "data/img/2.0.0.0").unlink()
    first, second = load_episodes(path)
    np.testing.assert_array_equal(first.frames["img"], FRAMES[:3])
    with pytest.raises(InputError, match=r"data/img lacks chunks.*'data.exclude=\[1\]'"):
        second.frames["img"]
