"""One episode's group of an HDF5 file, in any of the layouts."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import h5py
import numpy as np

from fastwam.data.episodes import Arrays, Description, Episode, LazyFrames
from fastwam.data.readers.checks import (
    checked_rows,
    is_encoded,
    is_picture,
    is_vector,
    reading,
    require_length,
)
from fastwam.data.readers.images import decode_image, is_deep
from fastwam.data.readers.selection import Selection
from fastwam.data.readers.series import Series
from fastwam.data.video_source import Resolution, Stream, VideoSource
from fastwam.errors import InputError

_ACTION_COPIES = ("action", "actions")  # as state, they would hand a policy its own target
_BOOKKEEPING = ("rewards", "dones", "terminations", "truncations", "compress_len", "successes")
_SUCCESSES = ("successes", "infos/is_success", "infos/success")  # ours, and Minari's
_BLOCK_FRAMES = 32  # read at once, unless the file's own chunks are longer

Datasets = dict[str, h5py.Dataset]


@dataclass(frozen=True)
class Layout:
    """Where a writer puts things, and its habits.

    Attributes:
        count: The attribute that declares the number of steps.
        has_final_row: The observations end with the one after the last action.
        observes_after: Each observation was stored after the action in its row.
        upside_down: Frames have OpenGL's rows, from bottom to top.
        encodes_bgr: Encoded frames have red and blue swapped.
        mirrors_env: The observations are just what an env gave, with no bookkeeping among them.
    """

    actions: tuple[str, ...]
    observations: str
    count: str
    dones: str
    has_final_row: bool = False
    observes_after: bool = False
    upside_down: bool = False
    encodes_bgr: bool = False
    mirrors_env: bool = False


@dataclass(frozen=True)
class Group:
    path: Path
    where: str
    node: h5py.Group
    layout: Layout
    selection: Selection
    number: int

    def episode(self) -> Episode:
        node, layout, selection = self.node, self.layout, self.selection
        observed = _datasets(node.get(layout.observations), "state")
        observed = {key: data for key, data in observed.items() if key not in _ACTION_COPIES}
        acted: Datasets = {}
        for name in layout.actions:
            acted |= _datasets(node.get(name), name.removesuffix("s"))
        known = (*layout.actions, *_BOOKKEEPING)
        others = {k: x for k, x in node.items() if k not in known and self._holds_values(k, x)}
        acted = {key: (acted | others)[key] for key in selection.acted(acted, acted | others)}
        if not acted:
            raise InputError(
                f"{self.where} has no actions. It has: {', '.join(node) or 'nothing'}."
            )
        stored = int(node.attrs.get(layout.count, len(next(iter(acted.values())))))
        rows = stored + layout.has_final_row

        values = {key: data for key, data in observed.items() if self._holds_values(key, data)}
        is_all = layout.mirrors_env and not (selection.version > 2 and selection.state_keys)
        seen = list(values) if is_all else selection.observed(values)
        state = self._arrays({key: values[key] for key in seen}, rows)
        if selection.version > 2:
            for key, data in (acted | {key: values[key] for key in seen}).items():
                _require_written(self.where, data, is_needed=key == "action" or seen == [key])
        state |= self._arrays(
            {k: x for k, x in others.items() if k in selection.state_keys}, stored
        )
        # The first action has no observation before it, and the last observation no action after.
        steps = slice(int(layout.observes_after), stored)
        if not (length := stored - steps.start):
            raise InputError(f"{self.where} has no steps.")
        rewards, dones = (self._series(name, stored) for name in ("rewards", layout.dones))
        cameras = {
            k.removeprefix("images.") if layout.encodes_bgr else k: x for k, x in observed.items()
        }
        kinds = {
            key: kind for key, data in cameras.items() if (kind := self._camera_kind(key, data))
        }
        episode = Episode(
            action={key: x[steps] for key, x in self._arrays(acted, stored).items()},
            state={key: x[:length] for key, x in state.items()},
            frames=self._frames(
                {k: cameras[k] for k in kinds if kinds[k] == "colour"}, rows, length
            ),
            reward=None if rewards is None else rewards[steps],
            final_state=self._final_state(state, length),
            terminated=bool(node.attrs.get("terminated", dones is not None and dones[-1])),
            source=self.where,
            number=self.number,
            task=task if isinstance(task := node.attrs.get("task"), str) else None,
            successes=self._successes(length),
            about=Description(
                cameras=kinds,
                other_columns=[k for k in values | others if k not in {*acted, *state}],
            ),
        )
        return self._with_series(episode, stored) if selection.version > 2 else episode

    def _with_series(self, episode: Episode, stored: int) -> Episode:
        """Add the clock, and what further flags say of the episode's success and its end."""

        def find(name: str) -> np.ndarray | None:
            data = self.node.get(name)
            if data is None and name.startswith("timestamp"):
                data = self.node.get(f"{self.layout.observations}/{name}")
            is_numeric = isinstance(data, h5py.Dataset) and data.dtype.kind in "biuf"
            return np.asarray(data) if is_numeric else None

        series, length = Series(self.where, stored, find), episode.length
        is_stated = "terminated" in self.node.attrs
        terminated, may_be_truncated = (episode.terminated, False) if is_stated else series.ending()
        times = series.timestamps()
        flags = series.successes() if episode.successes is None else episode.successes
        return replace(
            episode,
            terminated=terminated,
            may_be_truncated=may_be_truncated,
            timestamps=None if times is None else times[:length],
            successes=None if flags is None else flags[-length:],
        )

    def _successes(self, length: int) -> np.ndarray | None:
        """Minari may also store a flag for the reset, before the first step's."""
        for data in (self.node.get(name) for name in _SUCCESSES):
            is_flags = isinstance(data, h5py.Dataset) and data.dtype.kind in "biuf"
            if is_flags and data.size in (length, length + 1):
                return np.ravel(data)[-length:] > 0
        failed = np.array_equal(self.node.attrs.get("success"), False)
        return np.zeros(length, bool) if failed else None

    def _final_state(self, state: Arrays, length: int) -> Arrays | None:
        if self.layout.has_final_row or self.layout.observes_after:
            is_known = all(len(rows) > length for rows in state.values())
            return {key: rows[length] for key, rows in state.items()} if is_known else None
        after = _datasets(self.node.get("next_obs"), "state")
        if not state or not state.keys() <= after.keys():
            return None
        following = self._arrays({key: after[key] for key in state}, length)
        return {key: rows[-1].copy() for key, rows in following.items()}

    def _arrays(self, datasets: Datasets, length: int) -> Arrays:
        return {k: checked_rows(self.where, x.name, x[()], length) for k, x in datasets.items()}

    def _series(self, name: str, length: int) -> np.ndarray | None:
        found = self._arrays({name: self.node[name]} if name in self.node else {}, length)
        return found[name].reshape(length) if found else None

    def _holds_values(self, key: str, data: h5py.HLObject) -> bool:
        if not isinstance(data, h5py.Dataset) or data.dtype.kind not in "biuf" or not data.shape:
            return False
        shape = data.shape[1:]
        return 0 not in shape and is_vector(shape) and not self._camera_kind(key, data)

    def _camera_kind(self, key: str, data: h5py.Dataset) -> str | None:
        """Return a kind from `Description.cameras`, or None for what is no image."""
        is_ragged = data.dtype.kind == "O" and h5py.check_vlen_dtype(data.dtype) == np.uint8
        is_rgb = data.dtype == np.uint8 and data.ndim == 4 and 3 in (data.shape[1], data.shape[3])
        if is_rgb or self.selection.version == 1 or not data.shape or not len(data):
            return "colour" if is_rgb or is_ragged else None
        first = np.asarray(data[0]) if data.ndim < 3 else np.empty(0, data.dtype)
        if is_ragged or is_encoded(first):
            return "depth" if is_deep(_file(data[0])) else "colour"
        if not is_picture(key, data.shape[1:], first):
            return None
        return "depth" if "depth" in key.lower() else "unread"

    def _frames(self, cameras: Datasets, stored: int, length: int) -> LazyFrames:
        video_source, blame = {}, partial(self.selection.blaming, self.number)
        for key, data in cameras.items():
            require_length(self.where, data.name, len(data), stored)
            name = self.node.name.rpartition("/")[2] or self.number
            is_strict = self.selection.version > 2
            decode = partial(_read_frames, self.path, name, data.name, self.layout, is_strict)
            part = f"{data.name} {self.layout.upside_down} {self.layout.encodes_bgr}"
            video_source[key] = VideoSource(
                length, (self.path,), part + " strict" * is_strict, decode, blame
            )
        return LazyFrames(video_source)


def _datasets(node: h5py.HLObject | None, name: str, prefix: str = "") -> Datasets:
    """Return the arrays under a group by dotted key, or a lone array under `name`."""
    if not isinstance(node, h5py.Group):
        return {} if node is None else {name: node}
    found: Datasets = {}
    for key, child in node.items():
        found |= _datasets(child, f"{prefix}{key}", f"{prefix}{key}.")
    return found


def _require_written(where: str, data: h5py.Dataset, is_needed: bool) -> None:
    """A recorder that stops early leaves parts of an array unwritten, which HDF5 reads as zeros.

    An array that is not `is_needed` may be wholly unwritten, as a placeholder.
    """
    if data.is_virtual or data.external or not data.size:
        return
    is_whole = data.id.get_storage_size() > 0
    if is_whole and data.chunks:
        counts = (math.ceil(n / size) for n, size in zip(data.shape, data.chunks, strict=True))
        is_whole, is_needed = data.id.get_num_chunks() >= math.prod(counts), True
    if is_needed and not is_whole:
        raise InputError(
            f"{where}: {data.name} was not written to its end, and would read as zeros."
        )


def _read_frames(
    path: Path,
    name: object,
    key: str,
    layout: Layout,
    is_strict: bool,
    resolution: Resolution | None,
    steps: np.ndarray,
) -> Stream:
    with reading(path, name) as where, h5py.File(path, "r") as file:
        data = file[key]
        if is_strict:
            _require_written(where, data, is_needed=True)
        size = max(_BLOCK_FRAMES, data.chunks[0] if data.chunks else 0)
        for index, own in groupby(steps, lambda step: step // size):
            block = data[index * size : (index + 1) * size]
            for frame in (block[step % size] for step in own):
                if data.ndim < 4:
                    frame = decode_image(_file(frame), is_strict)
                    frame = frame[..., ::-1] if layout.encodes_bgr else frame
                frame = frame if frame.shape[2] == 3 else frame.transpose(1, 2, 0)
                yield frame[::-1] if layout.upside_down else frame


def _file(encoded: bytes | np.ndarray) -> bytes:
    """Decoders pass over the zeros that pad a file."""
    return bytes(encoded) if isinstance(encoded, bytes) else encoded.tobytes()
