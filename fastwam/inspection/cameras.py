"""Decodes each video once, to make a small copy of it and to find what is wrong with its camera."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image

from fastwam.data.episodes import Episode, LazyFrames
from fastwam.data.frame_cache import stored_resolution
from fastwam.data.video_source import Resolution, VideoSource, forget_blocks, resize_frame
from fastwam.errors import InputError
from fastwam.inspection.findings import Inspected, Severity
from fastwam.inspection.motion import joints
from fastwam.runs.machine import usable_cores

_THUMBNAIL = (24, 18)  # which averages a codec's noise away
_BLACK = 12  # of 255
_WARM_UP = 2  # black frames that a healthy camera may give
_UNCHANGED = 2  # of 255, the most that a thumbnail's pixel changes in a frozen video
_FROZEN_STEPS = 15
_MOVED = 0.25  # of a joint's range in the episode
_UNUSED = 0.05  # of the busier joints' ranges, within which a joint only trembles
_SWAPPED = 0.5  # of the distance to its own camera's usual look


@dataclass(frozen=True)
class _Look:
    """What the checks need of one video.

    Attributes:
        mean: Its mean thumbnail.
        black: The number of its black frames.
        frozen: The longest stretch of steps in which it stays the same while the robot moves.
    """

    mean: np.ndarray
    black: int
    frozen: range


def add_cameras(inspected: Sequence[Inspected], folder: Path, width: int) -> None:
    """Write each video and its first frame into `folder`, and add the cameras' findings."""
    jobs = [(own, camera) for own in inspected for camera in own.episode.frames]
    if not jobs:
        return
    folder.mkdir()
    with ThreadPoolExecutor(usable_cores()) as pool:
        watch = partial(_watch, folder=folder, width=width)
        seen = dict(zip(jobs, pool.map(watch, range(len(jobs)), jobs), strict=True))
    forget_blocks()
    looks = {job: look for job, look in seen.items() if look is not None}
    for (own, camera), look in looks.items():
        others = [x for (_, name), x in looks.items() if name == camera]
        usually_frozen = np.median([len(x.frozen) for x in others])
        if look.black > _WARM_UP:
            own.add(
                Severity.EXCLUDE, f"The camera {camera} is black for {own.duration(look.black)}."
            )
        elif len(look.frozen) > _FROZEN_STEPS + 2 * usually_frozen * (len(others) > 2):
            when = f"{own.duration(len(look.frozen))} from step {look.frozen.start}"
            own.add(Severity.EXCLUDE, f"The camera {camera} is frozen for {when}.")
    _add_swaps({job: look for job, look in looks.items() if look.black <= _WARM_UP})


def _add_swaps(looks: dict[tuple[Inspected, str], _Look]) -> None:
    cameras = dict.fromkeys(camera for _, camera in looks)
    usual = {
        camera: np.median([x.mean for (_, name), x in looks.items() if name == camera], 0)
        for camera in cameras
    }
    for (own, camera), look in looks.items():
        distances = {name: np.abs(look.mean - mean).mean() for name, mean in usual.items()}
        nearest = min(distances, key=distances.__getitem__)
        if distances[nearest] < _SWAPPED * distances[camera]:
            own.add(
                Severity.EXCLUDE, f"The camera {camera} seems swapped: it looks like {nearest}."
            )


def _watch(number: int, job: tuple[Inspected, str], folder: Path, width: int) -> _Look | None:
    own, camera = job
    try:
        stored_width, stored_height = stored_resolution(own.episode, camera)
        size = (width // 2 * 2, max(round(width * stored_height / stored_width / 2), 1) * 2)
        thumbnails = _copy(own.episode, camera, size, folder / f"{number}.mp4")
    except InputError as error:
        own.add(Severity.EXCLUDE, f"The video of {camera} cannot be read. {error}")
        return None
    own.videos[camera] = f"{folder.name}/{number}"
    black = int((thumbnails.max((1, 2, 3)) < _BLACK).sum())
    return _Look(thumbnails.mean(0), black, _frozen_steps(thumbnails, own.episode))


def _copy(episode: Episode, camera: str, size: Resolution, path: Path) -> np.ndarray:
    """Write the small video, and return each frame's thumbnail."""
    options = ["-preset", "ultrafast", "-threads", "1"]
    encoder = imageio_ffmpeg.write_frames(
        str(path.absolute()),
        size,
        fps=episode.about.fps or 30,
        macro_block_size=1,
        output_params=options,
    )
    thumbnails: list[np.ndarray] = []
    with closing(encoder):
        encoder.send(None)
        for frame in _frames(episode, camera, size):
            image = Image.fromarray(frame)
            if not thumbnails:
                image.save(path.with_suffix(".jpg"))
            thumbnails.append(np.asarray(image.resize(_THUMBNAIL, Image.Resampling.BOX)))
            encoder.send(np.ascontiguousarray(frame))
    return np.stack(thumbnails).astype(np.int16)


def _frames(episode: Episode, camera: str, size: Resolution) -> Iterator[np.ndarray]:
    source = episode.frames.sources[camera] if isinstance(episode.frames, LazyFrames) else None
    if isinstance(source, VideoSource):
        return source.stream(size)
    return (resize_frame(frame, size) for frame in episode.frames[camera])


def _frozen_steps(thumbnails: np.ndarray, episode: Episode) -> range:
    state = joints(episode, "state" if episode.state else "action")[1]
    ranges = np.ptp(state, axis=0)
    least = np.maximum(_MOVED * ranges, _UNUSED * np.quantile(ranges, 0.75))
    stretches, first = [], 0  # each frame's stretch, by the first frame that it is like
    for step, thumbnail in enumerate(thumbnails):
        first = first if np.abs(thumbnail - thumbnails[first]).max() <= _UNCHANGED else step
        stretches.append(first)
    found = (range(start, start + len(list(steps))) for start, steps in groupby(stretches))
    moving = (x for x in found if (np.ptp(state[x.start : x.stop], axis=0) > least).any())
    return max(moving, key=len, default=range(0))
