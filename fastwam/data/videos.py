"""Videos of a task as small square frames, from a folder of files or from a data set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fastwam.data.episodes import Episode
from fastwam.data.frame_cache import stored_resolution, with_scaled_frames
from fastwam.data.readers.checks import reading
from fastwam.data.readers.video import probe_video, read_frames
from fastwam.data.video_source import Resolution
from fastwam.errors import InputError

SUFFIXES = (
    ".avi",
    ".gif",
    ".m4v",
    ".mkv",
    ".mov",
    ".mp4",
    ".mpeg",
    ".mpg",
    ".mts",
    ".webm",
    ".wmv",
)
MOST_FRAMES = 100  # kept of each video, evenly spaced
MOST_VIDEOS = 2000
MOST_SECONDS = 600
_LEAST_DRAWN = 96  # pixels. A camera that draws fewer has ragged edges, which the videos lack.


@dataclass(frozen=True)
class Videos:
    """Videos that each run from a task's start to its goal.

    Attributes:
        clips: Each (T, S, S, 3) bytes.
        names: For messages and plots.
        resolution: What the frames were resized from. A camera that is to match them draws at it.
    """

    clips: list[np.ndarray]
    names: list[str]
    resolution: Resolution


def video_files(folder: Path) -> list[Path]:
    """List a folder's videos. Hidden files are left out, as macOS adds one beside each video."""
    files = sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in SUFFIXES)
    if not files:
        raise InputError(f"{folder} is not a folder of videos, with a file for each attempt.")
    return files


def read_video_files(files: Sequence[Path], size: int) -> Videos:
    """Read videos of any size and rate. Each is cropped to the shape that most of them have."""
    _require_few(len(files))
    sizes = [_probe(file) for file in files]
    resolution = _working_resolution(Counter(sizes).most_common(1)[0][0], size)
    clips = [_shrink(str(file), _decode(file, resolution), resolution, size) for file in files]
    return Videos(clips, [file.name for file in files], resolution)


def read_episode_videos(episodes: Sequence[Episode], camera: str, size: int) -> Videos:
    _require_few(len(episodes))
    clips, resolution = [], None
    for _, grouped in groupby(episodes, lambda episode: episode.about.source):
        members = list(grouped)  # pooled sets may differ in their frames' shape
        own = _working_resolution(stored_resolution(members[0], camera), size)
        resolution = resolution or own
        for episode in with_scaled_frames(members, [camera], own):
            clips.append(_shrink(episode.source, episode.frames[camera], resolution, size))
    assert resolution is not None
    return Videos(clips, [f"episode {episode.number}" for episode in episodes], resolution)


def _require_few(count: int) -> None:
    if count > MOST_VIDEOS:
        raise InputError(f"{count:,} videos are over the limit of {MOST_VIDEOS:,}.")


def _working_resolution(original: Resolution, size: int) -> Resolution:
    scale = min(1, max(1.5 * size, _LEAST_DRAWN) / min(original))
    return round(scale * original[0]), round(scale * original[1])


def _probe(file: Path) -> Resolution:
    with reading(file):
        facts = probe_video(file)
    if facts["duration"] > MOST_SECONDS:
        raise InputError(f"{file} is over the limit of {MOST_SECONDS} s. Cut it to one attempt.")
    width, height = facts["size"]
    return width, height


def _decode(file: Path, resolution: Resolution) -> list[np.ndarray]:
    width, height = resolution
    cover = f"scale={width}:{height}:force_original_aspect_ratio=increase:flags=area"
    filters = f"{cover},format=rgb24,crop={width}:{height}"
    with reading(file):
        return list(read_frames(file, resolution, filters, ["-t", str(MOST_SECONDS)]))


def _shrink(
    source: str, frames: np.ndarray | list[np.ndarray], resolution: Resolution, size: int
) -> np.ndarray:
    if len(frames) < 2:
        raise InputError(f"{source} has fewer than two frames.")
    kept = np.linspace(0, len(frames) - 1, min(len(frames), MOST_FRAMES)).round().astype(int)
    images = (ImageOps.fit(Image.fromarray(frames[index]), resolution) for index in kept)
    return np.stack([np.asarray(x.resize((size, size), Image.Resampling.BILINEAR)) for x in images])
