import numpy as np
import pytest

from fastwam.data.videos import read_video_files, video_files
from fastwam.errors import InputError
from tests.toy import write_video


def fade(length, width, height):
    """From black to red, with green bands beside the middle square."""
    frames = np.zeros((length, height, width, 3), np.uint8)
    frames[..., 0] = np.linspace(0, 240, length)[:, None, None]
    margin = (width - height) // 2
    frames[:, :, :margin, 1] = frames[:, :, width - margin :, 1] = 255
    return frames


def test_mixed_sizes_rates_lengths_and_suffixes_give_like_clips(tmp_path):
    write_video(tmp_path / "a.mp4", fade(12, 64, 64), fps=10)
    write_video(tmp_path / "b é.MP4", fade(250, 64, 64), fps=59.94)
    write_video(tmp_path / "-c 100%d.MOV", fade(7, 160, 90), fps=3)
    write_video(tmp_path / "d.Avi", fade(30, 48, 48), fps=25, codec="mpeg4")
    (tmp_path / "._a.mp4").write_text("macOS keeps attributes here")
    (tmp_path / "notes.txt").write_text("not a video")

    videos = read_video_files(video_files(tmp_path), size=16)
    assert videos.names == ["-c 100%d.MOV", "a.mp4", "b é.MP4", "d.Avi"]
    assert [clip.shape for clip in videos.clips] == [(n, 16, 16, 3) for n in (7, 12, 100, 30)]
    for clip in videos.clips:
        colours = clip.mean((1, 2))
        np.testing.assert_allclose(colours[:, 0], np.linspace(0, 240, len(clip)), atol=8)
        assert colours[:, 1].max() < 15  # the wide one is cropped, not squashed


@pytest.mark.parametrize("damage", ["empty", "text", "cut", "one frame", "too long"])
def test_an_unusable_file_is_named(tmp_path, damage):
    noise = np.random.default_rng(0).integers(256, size=(20, 32, 32, 3), dtype=np.uint8)
    good = write_video(tmp_path / "good.mkv", noise).read_bytes()
    bad = tmp_path / "bad.mkv"
    if damage in ("one frame", "too long"):
        write_video(bad, noise[:1]) if damage == "one frame" else write_video(bad, noise, fps=0.02)
    else:
        bad.write_bytes({"empty": b"", "text": b"hello", "cut": good[: len(good) // 2]}[damage])
    with pytest.raises(InputError, match=r"bad\.mkv"):
        read_video_files(video_files(tmp_path), size=16)
