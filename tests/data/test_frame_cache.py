import errno
import io
import math
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from subprocess import PIPE, Popen

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from fastwam.data import Episode, load_episodes
from fastwam.data.cache_space import CacheSpace
from fastwam.data.episodes import LazyFrames
from fastwam.data.frame_cache import frames_digest, with_scaled_frames
from fastwam.data.steps import Steps
from fastwam.data.video_source import VideoSource, resize_frames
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

    def decode(resolution, steps):
        starts.append(resolution)
        for index in steps:
            if index in faults:
                raise faults.pop(index)
            yield np.full((40, 60, 3), index, np.uint8)

    frames = LazyFrames({"top": VideoSource(4, (tmp_path / "video",), "", decode)})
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


def test_the_cache_drops_its_least_recently_used_entries_but_none_in_use(
    counted, cache, monkeypatch
):
    episode, starts, _ = counted
    a, b, c, d = (episode.take(np.array([step])) for step in range(4))
    monkeypatch.setenv("FASTWAM_FRAME_CACHE_GB", str(3.5 * 3 * math.prod(SIZE) / 1e9))
    (running,) = with_scaled_frames([a], ["top"], SIZE)
    for age, each in enumerate((b, c, b)):
        for entry in cache.glob("*.rgb"):  # the file system's clock may be coarse
            os.utime(entry, (entry.stat().st_mtime - 1 - age,) * 2)
        scaled(each)
    scaled(d)
    assert sorted(entry.read_bytes()[0] for entry in cache.glob("*.rgb")) == [0, 1, 3]
    assert (running.frames["top"].shape, len(starts)) == ((1, 20, 30, 3), 4)


def test_another_process_keeps_its_entries_until_it_is_killed(cache):
    code = (
        "import sys, pathlib; from fastwam.data.cache_space import CacheSpace\n"
        "space = CacheSpace(pathlib.Path(sys.argv[1])); claim = space.claim(['theirs'])\n"
        "print(flush=True); input()"
    )
    with Popen([sys.executable, "-c", code, cache], stdin=PIPE, stdout=PIPE) as job:
        job.stdout.readline()
        for name in ("theirs.rgb", "old.rgb", "old.lock", "killed.partial"):
            (cache / name).write_bytes(b"0")
        space = CacheSpace(cache)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("FASTWAM_FRAME_CACHE_GB", "0")
            space.make_room(0)
            assert [file.name for file in cache.iterdir()] == ["theirs.rgb"]
            job.kill()
            job.wait()
            space.make_room(0)
    assert not list(cache.iterdir())


def test_cached_episodes_hold_no_file_open(counted):
    scaled(counted[0])
    before = psutil.Process().num_fds()
    parts = [counted[0].take(np.repeat(1, length)) for length in range(1, 20)]
    kept = [with_scaled_frames([part], ["top"], SIZE)[0] for part in parts]
    assert psutil.Process().num_fds() <= before
    assert kept[2].frames["top"][:, 0, 0, 0].tolist() == [1, 1, 1]


@pytest.mark.parametrize("group_size", [None, 7])
def test_stills_that_share_a_file_are_read_once(tmp_path, monkeypatch, group_size):
    def still(value):
        Image.new("RGB", SIZE, (value, 0, 0)).save(file := io.BytesIO(), "PNG")
        return {"bytes": file.getvalue(), "path": None}

    root = write_lerobot(tmp_path / "a", random_columns([3] * 20), "v3.0", camera="image")
    shutil.rmtree(root / "data")
    rows = {"episode_index": np.arange(60) // 3, "frame_index": 2 - np.arange(60) % 3}
    table = pa.table({**rows, "action": np.zeros(60), CAMERA: [*map(still, range(60))]})
    pq.write_table(table, root / "rows.parquet", row_group_size=group_size)
    episodes = [episode.take(np.array([0, 2])) for episode in load_episodes(root)][::-1]

    groups, read = [], pq.ParquetFile.read_row_group
    monkeypatch.setattr("fastwam.data.frame_cache.usable_cores", lambda: 1)
    monkeypatch.setattr(
        pq.ParquetFile, "read_row_group", lambda f, n, *x: groups.append(n) or read(f, n, *x)
    )
    for episode in with_scaled_frames(episodes, [CAMERA], SIZE):
        first = 3 * episode.number
        assert episode.frames[CAMERA][:, 0, 0, 0].tolist() == [first + 2, first]
    assert sorted(groups) == list(range(9 if group_size else 1))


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
