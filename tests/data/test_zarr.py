import shutil

import numpy as np
import pytest
import zarr

from fastwam.data import load_episodes
from fastwam.errors import InputError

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


def test_a_lost_chunk_does_not_pass_for_zeros_in_silence(tmp_path, caplog):
    path = write_zarr(tmp_path / "a.zarr")
    (path / "data/action/1.0").unlink()
    load_episodes(path)
    assert "data/action lacks 1 of its chunks" in caplog.text
