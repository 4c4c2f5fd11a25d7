"""Decodes videos and still images to (H, W, 3) uint8 frames."""

import io
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import imageio_ffmpeg
import numpy as np
from PIL import Image

from fastwam.data.footage import Resolution, Stream
from fastwam.data.readers.checks import locate, reading, require_length
from fastwam.errors import InputError


class Clip(NamedTuple):
    """One episode's part of a video that holds many. Times are in seconds."""

    start: float
    end: float
    fps: float
    shared_with: int | None = None  # an episode that is listed with some of the same frames

    def overlaps(self, other: "Clip") -> bool:
        return min(self.end, other.end) - max(self.start, other.start) > 1.5 / self.fps

    def leads_to(self, other: "Clip") -> bool:
        return abs(other.start - self.end) < 1.5 / self.fps


def decode_video(
    path: Path,
    episode: int,
    length: int,
    clip: Clip | None,
    warn: Callable[[str], None],
    resolution: Resolution | None,
) -> Stream:
    """Yield the first `length` frames. A take that was recorded again may leave more."""
    seek = []
    if clip is not None and clip.shared_with is not None:
        raise InputError(
            f"{locate(path, episode)}: its from_timestamp and file_index give it frames that "
            f"episode {clip.shared_with} has too."
        )
    if clip is not None:
        # Both cuts fall between frames, so that a rounded timestamp cannot move them by one.
        start = max(clip.start - 0.25 / clip.fps, 0.0)
        seek = ["-ss", f"{start:.6f}", "-t", f"{clip.end - clip.start - 0.5 / clip.fps:.6f}"]
    count = 0
    with reading(path, episode) as where, closing(_ffmpeg(path, seek, resolution)) as frames:
        for count, frame in enumerate(frames, start=1):
            if count > length:
                warn(f"a video runs on past episode {episode}. Its first {length} frames count.")
                break
            yield frame
    require_length(where, "the video", min(count, length), length)


def probe_video(path: Path) -> dict[str, Any]:
    """Return a video's `size`, as (width, height), and its `duration`."""
    with closing(imageio_ffmpeg.read_frames(str(path.absolute()))) as stream:
        return dict(next(stream))


def _ffmpeg(path: Path, seek: list[str], resolution: Resolution | None) -> Stream:
    """Let ffmpeg scale, which is far faster than taking large frames from it."""
    width, height = resolution or probe_video(path)["size"]
    # These flags come closest to Pillow's bilinear filter, which scales the robot's own frames.
    scale = ["-vf", f"scale={width}:{height}:flags=bilinear+full_chroma_int"] if resolution else []
    as_stored = ["-fps_mode", "passthrough"]  # or ffmpeg repeats frames to fill gaps in time
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *seek, "-i", str(path.absolute())]
    command += [*scale, *as_stored, "-pix_fmt", "rgb24", "-f", "rawvideo", "-"]
    with (
        TemporaryFile() as errors,
        Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=errors) as process,
    ):
        assert process.stdout is not None
        while pixels := process.stdout.read(3 * width * height):
            yield np.frombuffer(pixels, np.uint8).reshape(height, width, 3)
        if process.wait():
            errors.seek(0)
            raise OSError(errors.read().decode(errors="replace"))


def decode_image(file: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"))


def is_deep(file: bytes) -> bool:
    """Say whether an image has over 8 bits a pixel, as depth has. As RGB, it would be all white."""
    return Image.open(io.BytesIO(file)).mode.startswith(("I", "F"))
