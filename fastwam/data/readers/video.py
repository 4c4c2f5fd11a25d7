"""Gives each of an episode's steps its frame of a video, through ffmpeg."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, run
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import imageio_ffmpeg
import numpy as np

from fastwam.data.readers.checks import DamageError, reading
from fastwam.data.readers.hub import HubVideos
from fastwam.data.video_source import Blame, Resolution, Stream, VideoSource, fingerprint
from fastwam.errors import InputError

_KEYFRAME, _DISCARDED = 1, 4  # a packet's flags. An edit list discards packets.
_MARGIN = 1e-3  # seconds around a frame's time, for rounding
_STRICT = ("-xerror", "-strict:v", "strict")  # or the AV1 decoder notices little damage
_HARMLESS = "mmco: unref short failure"  # H.264 says so after seeking into an open GOP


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


@dataclass(frozen=True, eq=False)
class EpisodeVideo:
    """One camera's video of an episode of `length` steps.

    Attributes:
        times: Each step's, in seconds from the episode's start in the video. Without them, or
            without `fps`, the steps get the first frames in turn.
        is_strict: Refuse frames that the decoder has had to paint over.
    """

    path: Path
    episode: int
    length: int
    clip: Clip | None = None
    times: np.ndarray | None = None
    fps: float | None = None
    is_strict: bool = True

    def video_source(self, blame: Blame, hub: HubVideos) -> VideoSource:
        part = str(self.clip)
        if self.is_strict:
            part += f" {self.fps} {self.times is not None and fingerprint(self.times)}"
        return VideoSource(self.length, (self.path,), part, self._decode, blame, hub.download)

    def _decode(self, resolution: Resolution | None, steps: np.ndarray) -> Stream:
        with reading(self.path, self.episode) as where:
            facts = self.path.stat()
            shown, keyframes = _frame_times(self.path, (facts.st_size, facts.st_mtime_ns))
            wanted = self._frames_of_steps(where, shown)[steps]
            start, end = shown[wanted[[0, -1]]]
            # Left to itself, ffmpeg may seek to the keyframe after a B-frame, and lose that frame.
            seek = keyframes[keyframes <= start].max(initial=0)
            span = f"{start - seek - _MARGIN:.6f},{end - seek + _MARGIN:.6f}"
            filters = f"select='between(t,{span})'" if wanted[0] else "null"
            width, height = resolution or probe_video(self.path)["size"]
            if resolution:  # the flags come closest to Pillow, which scales a robot's frames
                filters += f",scale={width}:{height}:flags=bilinear+full_chroma_int"
            options = ["-noaccurate_seek", "-ss", f"{seek:.6f}"] if seek else []
            counts = np.bincount(wanted - wanted[0])
            frames = read_frames(
                self.path, (width, height), filters, options, len(counts), self.is_strict
            )
            with closing(frames):
                for frame, count in zip(frames, counts, strict=True):
                    yield from [frame] * count

    def _frames_of_steps(self, where: str, shown: np.ndarray) -> np.ndarray:
        """Return the number of each step's frame, among those that are `shown` at these times."""
        first, clip = 0, self.clip
        if clip is not None:
            if clip.shared_with is not None:
                raise InputError(
                    f"{where}: its from_timestamp and file_index give it frames that episode "
                    f"{clip.shared_with} has too."
                )
            # Both cuts fall between frames, so that a rounded timestamp cannot move them by one.
            first, end = np.searchsorted(shown, np.array([clip.start, clip.end]) - 0.25 / clip.fps)
            shown = shown[first:end] - clip.start
        in_turn = first + np.arange(self.length)
        counted = f"the video has {len(shown)} frames for {self.length} steps"
        if self.times is None or self.fps is None or not len(shown):
            if len(shown) < self.length:
                raise InputError(f"{where}: {counted}.")
            return in_turn

        nearest = np.searchsorted((shown[1:] + shown[:-1]) / 2, self.times)
        misses = np.abs(shown[nearest] - self.times) * self.fps  # in steps
        if len(shown) == self.length and misses.max() > 0.25:
            return in_turn  # each step wrote a frame, and only the two clocks disagree
        if (is_far := misses > 0.501).any():
            raise InputError(
                f"{where}: {counted}, and none at step {is_far.argmax()}'s timestamp of "
                f"{self.times[is_far.argmax()]:.3f} s. The nearest is at "
                f"{shown[nearest[is_far.argmax()]]:.3f} s."
            )
        return np.asarray(first + nearest)


def probe_video(path: Path) -> dict[str, Any]:
    """Return a video's `size`, as (width, height), and its `duration`."""
    with closing(imageio_ffmpeg.read_frames(str(path.absolute()))) as stream:
        return dict(next(stream))


def read_frames(
    path: Path,
    resolution: Resolution,
    filters: str,
    input_options: Sequence[str],
    count: int | None = None,
    is_strict: bool = True,
) -> Stream:
    """Yield `count` frames, or all. ffmpeg scales far faster than it hands over large frames.

    Damage raises an error only after the last frame, so use none of them before that.
    """
    width, height = resolution
    # Each frame is passed on once, and under a time of its own, or ffmpeg complains of it.
    output = ["-vf", f"{filters},setpts=N/TB", "-fps_mode", "passthrough"]
    output += [] if count is None else ["-frames:v", str(count)]
    output += ["-pix_fmt", "rgb24", "-f", "rawvideo"]
    command = _command(path, [*(_STRICT if is_strict else ()), *input_options], output)
    with (
        TemporaryFile() as errors,
        Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=errors) as process,
    ):
        assert process.stdout is not None
        found = 0
        while pixels := process.stdout.read(3 * width * height):
            found += 1
            yield np.frombuffer(pixels, np.uint8).reshape(height, width, 3)
        has_failed = process.wait() or found < (count or 0)
        errors.seek(0)
        lines = errors.read().decode(errors="replace").splitlines()
    complaint = next((line for line in lines if _HARMLESS not in line), "")
    if has_failed or (is_strict and complaint):
        raise DamageError(complaint or f"{found} of {count} frames could be decoded")


@lru_cache(16)  # a packed video serves many episodes
def _frame_times(path: Path, stamp: object) -> tuple[np.ndarray, np.ndarray]:
    """Return the seconds at which the frames are shown, and the keyframes', without decoding."""
    command = _command(path, [], ["-an", "-sn", "-dn", "-c", "copy", "-f", "framecrc"])
    done = run(command, stdin=DEVNULL, capture_output=True, errors="replace", check=False)
    if done.returncode:
        raise OSError(done.stderr)
    tick, times, keyframes = 0.0, [], []
    for line in done.stdout.splitlines():
        if line.startswith("#tb"):
            tick = float(Fraction(line.partition(":")[2]))
        elif not line.startswith("#"):
            _, dts, pts, *rest = (field.strip() for field in line.split(","))
            flags = next((int(x[2:], 16) for x in rest if x.startswith("F=")), _KEYFRAME)
            if not flags & _DISCARDED:
                times.append(tick * max(int(dts), int(pts)))  # an absent time is the least integer
                keyframes += times[-1:] if flags & _KEYFRAME else []
    return np.sort(times), np.array(keyframes)


def _command(path: Path, before: Sequence[str], after: Sequence[str]) -> list[str]:
    """Return an ffmpeg command that writes to its standard output."""
    ffmpeg = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "repeat+error"]
    return [*ffmpeg, *before, "-i", str(path.absolute()), *after, "-"]
