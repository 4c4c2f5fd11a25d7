"""Diffusion Policy's replay buffers: zarr arrays under `data/`, cut by `meta/episode_ends`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore, ZipStore

from fastwam.data.episodes import Demonstrations, Description, Episode, LazyFrames
from fastwam.data.footage import Footage, Resolution, Stream
from fastwam.data.readers.checks import checked_rows, is_vector, locate, parsing, require_length
from fastwam.data.readers.selection import Selection
from fastwam.data.readers.series import SERIES_NAMES, Series, with_frame_rate
from fastwam.errors import InputError

log = logging.getLogger(__name__)

_ENDS, _ACTION, _STATE, _REWARD = "meta/episode_ends", "action", "state", "reward"
_BLOCK_FRAMES = 32  # read at once, unless the array's own chunks are longer


def read_zarr(path: Path, selection: Selection) -> Demonstrations:
    with _opened(path) as root:
        arrays = dict(sorted(root["data"].arrays()))
        spans = _spans(path, root[_ENDS][:])
        for key, array in arrays.items():
            require_length(str(path), f"data/{key}", array.shape[0], spans[-1].stop)
        cameras = {key: _camera_kind(key, x) for key, x in arrays.items() if _is_image(x)}
        numbers = [k for k, x in arrays.items() if k not in cameras and x.dtype.kind in "biuf"]
        acted = selection.acted([_ACTION], numbers)
        if not acted:
            raise InputError(f"{path} has no data/{_ACTION}. It has: {', '.join(arrays)}.")
        rest = [key for key in numbers if key not in (*acted, _REWARD)]
        usual = selection.observed([_STATE] if _STATE in rest else rest)
        seen = [key for key in rest if key in usual or key in selection.state_keys]
        told = [
            key for key in (SERIES_NAMES if selection.version > 2 else [_REWARD]) if key in numbers
        ]
        columns = {key: arrays[key][:] for key in (*acted, *seen, *told)}
        if selection.version < 3 and _REWARD in told:  # the first of several rewards counted
            columns[_REWARD] = columns[_REWARD].reshape(spans[-1].stop, -1)[:, 0]
        for key in (*columns, *cameras):
            if absent := arrays[key].nchunks - arrays[key].nchunks_initialized:
                log.warning(
                    "%s: data/%s lacks %d of its chunks, which read as %s. Is the copy whole?",
                    *(path, key, absent, arrays[key].fill_value),
                )
    about = Description(str(path), cameras=cameras, other_columns=sorted({*rest} - {*seen}))

    def episode(number: int) -> Episode:
        span, where = spans[number], locate(path, number)
        length, blame = span.stop - span.start, partial(selection.blaming, number)
        rows = {k: checked_rows(where, k, columns[k][span], length) for k in (*acted, *seen)}
        series = Series(where, length, {key: columns[key][span] for key in told}.get)
        terminated, may_be_truncated = series.ending()
        frames = {
            key: Footage(length, (path,), f"{key} {span}", partial(_frames, path, key, span), blame)
            for key, kind in cameras.items()
            if kind == "colour"
        }
        return Episode(
            action={key: rows[key] for key in acted},
            state={key: rows[key] for key in seen},
            frames=LazyFrames(frames),
            reward=series.reward(),
            successes=series.successes(),
            terminated=terminated,
            may_be_truncated=may_be_truncated,
            timestamps=series.timestamps(),
            source=where,
            number=number,
            about=about,
        )

    chosen = selection.choose(path, range(len(spans)))
    return Demonstrations(with_frame_rate([selection.blaming(n)(episode)(n) for n in chosen]))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with parsing(str(path)):
        store = LocalStore(path, read_only=True) if path.is_dir() else ZipStore(path, mode="r")
        with store:
            yield zarr.open_group(store, mode="r")


def _spans(path: Path, ends: np.ndarray) -> list[slice]:
    if not ends.size or (np.diff(ends, prepend=0) < 0).any():
        raise InputError(f"{path}: {_ENDS} must list each episode's end, in rising order.")
    return [slice(*span) for span in pairwise([0, *map(int, ends)])]


def _is_image(array: Any) -> bool:
    return array.ndim == 4 or not is_vector(array.shape[1:])


def _camera_kind(key: str, array: Any) -> str:
    if array.ndim == 4 and 3 in (array.shape[1], array.shape[3]) and "depth" not in key.lower():
        return "colour"
    return "depth" if "depth" in key.lower() else "unread"


def _frames(path: Path, key: str, span: slice, resolution: Resolution | None) -> Stream:
    with _opened(path) as root:
        array = root["data"][key]
        # Floats run from 0 to 255, or from 0 to 1.
        scale = 255 if array.dtype.kind == "f" and array[0].max() <= 1 else 1
        step = max(_BLOCK_FRAMES, array.chunks[0])
        for start in range(span.start, span.stop, step):
            block = array[start : min(start + step, span.stop)]
            if block.dtype != np.uint8:
                block = np.rint(block * scale)
                if not 0 <= block.min() <= block.max() <= 255:
                    raise InputError(f"{path}: data/{key} has values outside 0 to {255 // scale}.")
            block = block if block.shape[3] == 3 else block.transpose(0, 2, 3, 1)
            yield from block.astype(np.uint8)
