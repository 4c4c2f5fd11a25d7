"""Diffusion Policy's replay buffers: zarr arrays under `data/`, cut by `meta/episode_ends`."""

from dataclasses import replace
from functools import cache, partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore, ZipStore

from fastwam.data.episodes import Demonstrations, Description, Episode, LazyFrames
from fastwam.data.readers.checks import (
    checked_rows,
    is_picture,
    is_vector,
    locate,
    parsing,
    require_length,
)
from fastwam.data.readers.hub import HubVideos
from fastwam.data.readers.selection import Selection
from fastwam.data.readers.series import SERIES_NAMES, Series, with_frame_rate
from fastwam.data.readers.video import EpisodeVideo
from fastwam.data.readers.zarr_chunks import ChunkFiles
from fastwam.data.video_source import Resolution, Stream, VideoSource, shared_block
from fastwam.errors import InputError

REAL_ROBOT_BUFFER = "replay_buffer.zarr"  # beside it lie videos/EPISODE/CAMERA.mp4
_ENDS, _ACTION, _STATE, _REWARD = "meta/episode_ends", "action", "state", "reward"
_BLOCK_FRAMES = 32  # read at once, unless the array's own chunks are longer


def read_zarr(path: Path, selection: Selection, hub: HubVideos) -> Demonstrations:
    with parsing(str(path)):
        buffer = _Buffer(path, selection)
        chosen = list(selection.choose(path, range(len(buffer.spans))))
        if selection.version > 2:
            buffer.require_chunks(chosen)
    episodes = with_frame_rate([selection.blaming(n)(buffer.episode)(n) for n in chosen])
    if path.name == REAL_ROBOT_BUFFER and selection.version > 2 and episodes:
        episodes = _with_videos(episodes, path.parent / "videos", selection, hub)
    return Demonstrations(episodes)


class _Buffer:
    """It keeps the store open, as opening an archive reads the names of all its chunks."""

    def __init__(self, path: Path, selection: Selection) -> None:
        self._path, self._selection, self._is_strict = path, selection, selection.version > 2
        store = LocalStore(path, read_only=True) if path.is_dir() else ZipStore(path, mode="r")
        root: Any = zarr.open_group(store, mode="r")
        self._arrays = arrays = dict(sorted(root["data"].arrays()))
        self._files, self._scale = ChunkFiles(path), cache(self._find_scale)
        self.spans = _spans(path, root[_ENDS][:])
        for key, array in arrays.items():
            require_length(str(path), f"data/{key}", array.shape[0], self.spans[-1].stop)

        cameras = {key: _camera_kind(key, x) for key, x in arrays.items() if self._is_image(key)}
        numbers = [k for k, x in arrays.items() if k not in cameras and x.dtype.kind in "biuf"]
        self._acted = selection.acted([_ACTION], numbers)
        if not self._acted:
            raise InputError(f"{path} has no data/{_ACTION}. It has: {', '.join(arrays)}.")
        rest = [key for key in numbers if key not in (*self._acted, _REWARD)]
        usual = selection.observed([_STATE] if _STATE in rest else rest)
        self._seen = [key for key in rest if key in usual or key in selection.state_keys]
        if self._is_strict and not selection.state_keys:
            self._seen = [key for key in self._seen if not self._is_blank(key)] or self._seen
        series = SERIES_NAMES if self._is_strict else [_REWARD]
        self._series = [key for key in series if key in numbers]
        self._columns = {key: arrays[key][:] for key in (*self._acted, *self._seen, *self._series)}
        if not self._is_strict and _REWARD in numbers:  # the first of several rewards counted
            self._columns[_REWARD] = self._columns[_REWARD].reshape(self.spans[-1].stop, -1)[:, 0]
        others = sorted({*rest} - {*self._seen})
        self._about = Description(str(path), cameras=cameras, other_columns=others)

    def require_chunks(self, chosen: list[int]) -> None:
        """Refuse the chosen episodes whose numbers seem to have lain in chunks that are lost."""
        for key, values in self._columns.items():
            is_state = key in self._seen and (self._seen == [key] or self._is_blank(key))
            is_needed = key in self._acted or is_state
            lost = self._files.lost_steps(self._arrays[key], values, self.spans, is_needed)
            if numbers := [number for number in chosen if lost[self.spans[number]].any()]:
                with self._selection.blaming(*numbers):
                    raise self._lost(key)

    def episode(self, number: int) -> Episode:
        span, where, columns = self.spans[number], locate(self._path, number), self._columns
        length, blame = span.stop - span.start, partial(self._selection.blaming, number)
        series = Series(where, length, {key: columns[key][span] for key in self._series}.get)
        action = {k: checked_rows(where, k, columns[k][span], length) for k in self._acted}
        terminated, may_be_truncated = series.ending()
        frames = {}
        for key in (key for key, kind in self._about.cameras.items() if kind == "colour"):
            part = f"{key} {span}" + " strict" * self._is_strict
            decode = partial(self._decode, key, span.start)
            frames[key] = VideoSource(length, (self._path,), part, decode, blame)
        return Episode(
            action=action,
            state={k: checked_rows(where, k, columns[k][span], length) for k in self._seen},
            frames=LazyFrames(frames),
            reward=series.reward(),
            successes=series.successes(),
            terminated=terminated,
            may_be_truncated=may_be_truncated,
            timestamps=series.timestamps(),
            source=where,
            number=number,
            about=self._about,
        )

    def _is_blank(self, key: str) -> bool:
        """Say whether a vector has no chunk at all. Lost or zero, it tells nothing."""
        array = self._arrays[key]
        return array.size > array.shape[0] and self._files.has_none(array)

    def _is_image(self, key: str) -> bool:
        array = self._arrays[key]
        is_small = self._is_strict and is_picture(key, array.shape[1:], np.empty(0, array.dtype))
        return array.ndim == 4 or not is_vector(array.shape[1:]) or is_small

    def _decode(
        self, key: str, start: int, resolution: Resolution | None, steps: np.ndarray
    ) -> Stream:
        array, rows = self._arrays[key], start + steps
        size = array.chunks[0] * max(_BLOCK_FRAMES // array.chunks[0], 1)
        with parsing(str(self._path)):
            if self._is_strict and self._files.absent(array, range(rows[0], rows[-1] + 1)):
                raise self._lost(key)
            for index, own in groupby(rows, lambda row: row // size):
                block = shared_block(self._read_block, key, int(index), size)
                for frame in (block[row % size] for row in own):
                    frame = frame if frame.dtype == np.uint8 else self._as_bytes(key, frame)
                    yield frame if frame.shape[2] == 3 else frame.transpose(1, 2, 0)

    def _read_block(self, key: str, index: int, size: int) -> np.ndarray:
        return np.asarray(self._arrays[key][index * size : (index + 1) * size])

    def _as_bytes(self, key: str, frame: np.ndarray) -> np.ndarray:
        frame = np.rint(frame * (scale := self._scale(key)))
        if not 0 <= frame.min() <= frame.max() <= 255:
            raise InputError(f"{self._path}: data/{key} has values outside 0 to {255 // scale}.")
        return np.asarray(frame, np.uint8)

    def _find_scale(self, key: str) -> int:
        """Floats run from 0 to 255, or from 0 to 1. A black frame does not tell which."""
        array = self._arrays[key]
        peaks = (array[row].max() for row in (0, array.shape[0] // 2, -1))
        return 255 if array.dtype.kind == "f" and next(filter(None, peaks), 0) <= 1 else 1

    def _lost(self, key: str) -> InputError:
        return InputError(
            f"{self._path}: data/{key} lacks chunks, whose values would all read as "
            f"{self._arrays[key].fill_value or 0}. Copy the data set again or, if those are the "
            "true values, save the array with zarr's write_empty_chunks."
        )


def _with_videos(
    episodes: list[Episode], folder: Path, selection: Selection, hub: HubVideos
) -> list[Episode]:
    """Add a real robot's cameras, under the names that Diffusion Policy gives them."""
    found = {file.stem for file in hub.under(folder) if file.stem.isdecimal()}
    about = episodes[0].about
    files = {f"camera_{name}": f"{name}.mp4" for name in sorted(found, key=int)}
    files = {key: name for key, name in files.items() if key not in about.cameras}
    if not files or about.fps is None:  # the videos are faster than the steps
        return episodes
    about = replace(about, cameras=about.cameras | dict.fromkeys(files, "colour"))

    def filmed(episode: Episode) -> Episode:
        number, clock, length = episode.number, episode.timestamps, episode.length
        assert number is not None and isinstance(episode.frames, LazyFrames)
        times = None if clock is None else clock - clock[0]
        sources = dict(episode.frames.sources)
        for key, name in files.items():
            video = EpisodeVideo(
                folder / str(number) / name, number, length, None, times, about.fps
            )
            sources[key] = video.video_source(partial(selection.blaming, number), hub)
        return replace(episode, frames=LazyFrames(sources), about=about)

    return list(map(filmed, episodes))


def _spans(path: Path, ends: np.ndarray) -> list[slice]:
    if not ends.size or (np.diff(ends, prepend=0) < 0).any():
        raise InputError(f"{path}: {_ENDS} must list each episode's end, in rising order.")
    return [slice(*span) for span in pairwise([0, *map(int, ends)])]


def _camera_kind(key: str, array: Any) -> str:
    if array.ndim == 4 and 3 in (array.shape[1], array.shape[3]) and "depth" not in key.lower():
        return "colour"
    return "depth" if "depth" in key.lower() else "unread"
