import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from fastwam.data import Episode, load_episodes
from fastwam.data.episodes import LazyFrames
from fastwam.data.footage import Footage, resize_frames
from fastwam.data.frame_cache import frames_digest, with_scaled_frames
from fastwam.data.steps import Steps
from fastwam.errors import InputError
from tests.data.layouts import CAMERA, random_columns, write_lerobot, write_video

SIZE = (30, 20)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTWAM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/frames"


@pytest.fixture
def counted(tmp_path):
    """An episode whose decoder notes each start, and fails at the frame in `faults`."""
    starts, faults = [], {}

    def decode(resolution):
        starts.append(resolution)
        for index in range(4):
            if index in faults:
                raise faults.pop(index)
            yield np.full((40, 60, 3), index, np.uint8)

    frames = LazyFrames({"top": Footage(4, (tmp_path / "video",), "", decode)})
    return Episode({"a": np.zeros((4, 1))}, {}, frames), starts, faults


def scaled(episode):
    return with_scaled_frames([episode], ["top"], SIZE)[0].frames["top"]


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_cached_frames_are_those_that_a_robots_would_be_scaled_to(tmp_path, version):
    episodes = load_episodes(
        write_lerobot(tmp_path / "a", random_columns(), version, codec="libx264")
    )
    for episode, cached in zip(episodes, with_scaled_frames(episodes, [CAMERA], SIZE), strict=True):
        assert cached.frames[CAMERA].shape == (episode.length, 20, 30, 3)
        expected = resize_frames(episode.frames[CAMERA], SIZE)
        np.testing.assert_allclose(cached.frames[CAMERA].astype(int), expected, atol=3)


def test_a_changed_video_is_decoded_again(tmp_path):
    root = write_lerobot(tmp_path / "a", random_columns([5]), codec="libx264")

    def digest():
        return frames_digest(with_scaled_frames(load_episodes(root), [CAMERA], SIZE)[0], CAMERA)

    before = digest()
    assert digest() == before
    write_video(next(root.rglob("*.mp4")), range(3, 8))
    assert digest() != before


def test_runs_that_start_together_decode_once(counted):
    episode, starts, _ = counted
    with ThreadPoolExecutor(4) as pool:
        for frames in pool.map(scaled, [episode] * 4):
            assert frames[:, 0, 0, 0].tolist() == [0, 1, 2, 3]
    assert starts == [SIZE]


def test_what_a_kill_or_a_full_disk_left_is_never_used(counted, cache):
    episode, starts, faults = counted
    faults[2] = OSError(errno.ENOSPC, "No space left on device")
    with pytest.raises(InputError, match=r"cannot be cached in .*No space left.*FASTWAM_CACHE"):
        scaled(episode)
    assert not [file for file in cache.iterdir() if file.stat().st_size]

    scaled(episode)
    (entry,) = cache.glob("*.rgb")
    os.truncate(entry, 100)
    entry.with_suffix(".partial").write_bytes(b"left by a kill")
    assert scaled(episode)[:, 0, 0, 0].tolist() == [0, 1, 2, 3]
    assert len(starts) == 3
    assert not list(cache.glob("*.partial"))


def test_a_cache_that_cannot_be_written_costs_only_the_sharing(counted, cache, caplog):
    cache.parent.touch()  # a file, where the folder should be
    assert scaled(counted[0])[:, 0, 0, 0].tolist() == [0, 1, 2, 3]
    assert "for this run alone" in caplog.text


def test_too_little_disk_is_refused_before_any_decoding(counted, tmp_path):
    episode, starts, _ = counted
    length = shutil.disk_usage(tmp_path).total
    long = replace(episode.frames.sources["top"], length=length)
    with pytest.raises(InputError, match=rf"needs {length:,} frames, which take .* GB is free"):
        scaled(replace(episode, frames=LazyFrames({"top": long})))
    assert not starts


def test_windows_never_reach_into_another_episode():
    def episode(values):
        rows = np.float32(values)[:, None]
        return Episode({"a": rows}, {"s": -rows}, {"top": np.uint8(values)[:, None, None, None]})

    steps, rows = Steps([episode([1, 2, 3]), episode([4, 5])]), np.array([3, 2, 1, 4])
    assert steps.chunks(rows, 3)["a"][..., 0].tolist() == [[4, 5, 5], [3] * 3, [2, 3, 3], [5] * 3]
    seen, expected = (
        steps.observations(rows, 3, ["top"]),
        [[4] * 3, [1, 2, 3], [1, 1, 2], [4, 4, 5]],
    )
    assert (-seen["s"][..., 0]).tolist() == seen["top"][..., 0, 0, 0].tolist() == expected
