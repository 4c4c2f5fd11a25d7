"""Each step gets its own frame, and a damaged frame is never given out."""

import io
import subprocess

import h5py
import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

from fastwam.data import load_episodes
from fastwam.data.readers import read_episodes
from fastwam.data.readers.selection import Selection
from fastwam.errors import InputError
from tests.data.layouts import (
    CAMERA,
    FPS,
    random_columns,
    shade,
    write_lerobot,
    write_robomimic,
    write_video,
)

NOISE = np.random.default_rng(0).integers(256, size=(12, 64, 64, 3), dtype=np.uint8)


def filmed(root, rows, frames, fps=FPS, start=0.0):
    """Write an episode whose timestamps are those of `rows`, and a video of so many frames."""
    times = start + np.array(rows) / FPS
    write_lerobot(root, [{"action": times, "timestamp": times}])
    write_video(root / f"videos/{CAMERA}/chunk-000/episode_000000.mp4", range(frames), fps=fps)
    return root


def encode(path, frames, options):
    path.parent.mkdir(parents=True)
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "64x64", "-r", str(FPS), "-i", "-"]
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *source, *options, "-pix_fmt", "yuv420p", path]
    subprocess.run(command, input=frames.tobytes(), capture_output=True, check=True)
    return path


def numbers(episode):
    colours = np.array([shade(frame) for frame in range(16)], float)
    return [np.abs(colours - x.mean((0, 1))).sum(1).argmin() for x in episode.frames[CAMERA]]


@pytest.mark.parametrize(
    ("rows", "video", "expected"),
    [
        ([5, 6, 7], {"frames": 12}, [5, 6, 7]),
        ([0, 1, 4, 5], {"frames": 6}, [0, 1, 4, 5]),
        ([0, 1, 2, 3], {"frames": 12, "fps": 90}, [0, 3, 6, 9]),
        ([1, 2, 3], {"frames": 3}, [0, 1, 2]),  # GR00T stamps each step at its end
        (range(6), {"frames": 6, "fps": 25}, [0, 1, 2, 3, 4, 5]),  # ffmpeg's default rate
        ([0, 1, 2], {"frames": 3, "start": 1.7e9}, [0, 1, 2]),
    ],
)
def test_a_row_gets_the_frame_at_its_timestamp(tmp_path, rows, video, expected):
    assert numbers(load_episodes(filmed(tmp_path, rows, **video))[0]) == expected
    assert numbers(read_episodes(tmp_path, Selection(version=2))[0]) == list(range(len(rows)))


@pytest.mark.parametrize("fps", [10, 90])
def test_a_video_with_no_frame_near_a_timestamp_is_refused(tmp_path, fps):
    (episode,) = load_episodes(filmed(tmp_path, range(6), frames=8, fps=fps))
    with pytest.raises(InputError, match=r"8 frames for 6 steps, and none at .* timestamp"):
        episode.frames[CAMERA]


def test_a_packed_videos_timestamps_count_from_the_episodes_start(tmp_path):
    episodes = [{"action": x, "timestamp": np.array(x) / FPS} for x in (range(6), [0, 1, 2, 3, 4])]
    write_lerobot(
        tmp_path, [{k: list(x) for k, x in e.items()} for e in episodes], "v3.0", codec="libx264"
    )
    second = load_episodes(tmp_path)[1]
    assert numbers(second.take(np.array([1, 1, 3, 4])).take(np.array([0, 1, 2]))) == [7, 7, 9]


@pytest.mark.parametrize(
    "options",
    [
        ["-c:v", "mpeg4", "-bf", "2", "-g", "6", "-q:v", "1"],
        ["-c:v", "libx264", "-x264-params", "open-gop=1:keyint=6:b-adapt=0:scenecut=0"],
    ],
)
def test_an_episode_may_begin_just_before_a_keyframe_of_an_open_gop(tmp_path, options):
    write_lerobot(tmp_path, random_columns([5, 2, 9]), "v3.0")
    frames = np.array([np.tile(shade(frame), (64, 64, 1)) for frame in range(16)])
    encode(tmp_path / f"videos/{CAMERA}/chunk-000/file-000.mp4", frames, options)
    assert [n for episode in load_episodes(tmp_path) for n in numbers(episode)] == list(range(16))


@pytest.mark.parametrize("codec", [["libx264", "-coder", "0"], ["libaom-av1", "-cpu-used", "8"]])
def test_a_video_that_the_decoder_paints_over_is_refused(tmp_path, codec):
    write_lerobot(tmp_path, [{"action": np.zeros(len(NOISE))}])
    video = tmp_path / f"videos/{CAMERA}/chunk-000/episode_000000.mp4"
    whole = encode(video, NOISE, ["-c:v", *codec]).read_bytes()
    assert len(load_episodes(tmp_path)[0].frames[CAMERA]) == len(NOISE)
    middle = len(whole) // 2
    video.write_bytes(whole[:middle] + bytes(64) + whole[middle + 64 :])
    with pytest.raises(InputError, match=r"\.mp4 \(episode 0\) is damaged.*data.exclude=\[0\]"):
        load_episodes(tmp_path)[0].frames[CAMERA]
    if codec[0] == "libx264":  # a run that an earlier release began on it still resumes
        assert len(read_episodes(tmp_path, Selection(version=2))[0].frames[CAMERA]) == len(NOISE)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_an_image_that_was_cut_and_padded_is_refused(tmp_path, kind):
    Image.fromarray(NOISE[0]).save(file := io.BytesIO(), kind)
    files = np.tile(np.frombuffer(file.getvalue() + bytes(9000), np.uint8), (2, 1))
    files[1, file.tell() - 200 :] = 0
    path = write_robomimic(tmp_path / "a.hdf5", [{"actions": [0], "obs/top": [x]} for x in files])
    first, second = load_episodes(path)
    assert first.frames["top"].shape == (1, 64, 64, 3)
    with pytest.raises(InputError, match=r"demo_1\) is damaged"):
        second.frames["top"]


@pytest.mark.parametrize(("key", "shape"), [("actions", (4, 2)), ("obs/top", (4, 8, 8, 3))])
def test_what_a_recorder_never_wrote_is_not_read_as_zeros(tmp_path, key, shape):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        demo = file.create_group("data/demo_0")
        demo.create_dataset(key, shape, np.uint8, chunks=(1, *shape[1:]))[:3] = 7
        demo.require_dataset("actions", (4, 2), np.uint8)[:3] = 1
    with pytest.raises(InputError, match=f"{key} was not written to its end"):
        load_episodes(tmp_path / "a.hdf5")[0].frames["top"]
