"""HDF5 files: robomimic's `data/demo_N` and Minari's `episode_N`."""

import json
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from fastwam.data.episodes import Arrays, Demonstrations, EnvSettings, Episode, LazyFrames
from fastwam.data.readers.checks import checked_rows, is_vector, reading, require_length
from fastwam.data.readers.images import decode_images
from fastwam.errors import InputError

# Attributes of `data` in the files that `fastwam collect` writes.
FORMAT_VERSION = 1
VERSION_ATTRIBUTE = "fastwam_format_version"
ENV_ATTRIBUTE = "fastwam_env"

_ACTION_COPIES = ("action", "actions")  # as state, they would hand a policy its own target

Datasets = dict[str, h5py.Dataset]


def read_hdf5(path: Path) -> Demonstrations:
    with reading(path), h5py.File(path, "r") as file:
        if isinstance(file.get("data"), h5py.Group):
            root, read = file["data"], _robomimic_episode
        elif any(name.startswith("episode_") for name in file):
            root, read = file, _minari_episode
        else:
            raise InputError(
                f"{path} has neither robomimic's data/demo_N nor Minari's episode_N. "
                f"It has: {', '.join(list(file)[:10]) or 'nothing'}."
            )
        env = _stored_env(path, root)
        episodes = []
        for name in _in_order(name for name in root if isinstance(root[name], h5py.Group)):
            with reading(path, name) as where:
                episodes.append(read(path, where, root[name]))
    return Demonstrations(episodes, [env])


def _stored_env(path: Path, root: h5py.Group) -> EnvSettings | None:
    if VERSION_ATTRIBUTE not in root.attrs:
        return None
    if root.attrs[VERSION_ATTRIBUTE] != FORMAT_VERSION:
        raise InputError(f"{path} has format {root.attrs[VERSION_ATTRIBUTE]}. Upgrade fastwam.")
    return dict(json.loads(root.attrs[ENV_ATTRIBUTE]))


def _in_order(names: Iterable[str]) -> list[str]:
    """Sort demo_2 before demo_10."""
    return sorted(names, key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])


def _robomimic_episode(path: Path, where: str, demo: h5py.Group) -> Episode:
    action, length = _actions(where, demo, demo.attrs.get("num_samples"))
    observed = _datasets(demo.get("obs"), "state")
    observed = {key: data for key, data in observed.items() if key not in _ACTION_COPIES}
    state = _vectors(where, observed, length)
    after = _datasets(demo.get("next_obs"), "state")
    final_state = None
    if state and state.keys() <= after.keys():
        following = _vectors(where, {key: after[key] for key in state}, length)
        final_state = {key: rows[-1].copy() for key, rows in following.items()}
    dones = _series(where, demo, "dones", length)
    return Episode(
        action=action,
        state=state,
        frames=_cameras(path, where, demo, observed, length, stored=length),
        reward=_series(where, demo, "rewards", length),
        final_state=final_state,
        terminated=bool(demo.attrs.get("terminated", dones is not None and dones[-1])),
        source=where,
    )


def _minari_episode(path: Path, where: str, demo: h5py.Group) -> Episode:
    action, length = _actions(where, demo, demo.attrs.get("total_steps"))
    observed = _datasets(demo["observations"], "state")
    visited = _vectors(where, observed, length + 1)
    terminations = _series(where, demo, "terminations", length)
    return Episode(
        action=action,
        state={key: rows[:-1] for key, rows in visited.items()},
        frames=_cameras(path, where, demo, observed, length, stored=length + 1),
        reward=_series(where, demo, "rewards", length),
        final_state={key: rows[-1] for key, rows in visited.items()},
        terminated=bool(terminations is not None and terminations[-1]),
        source=where,
    )


def _actions(where: str, episode: h5py.Group, declared: int | None) -> tuple[Arrays, int]:
    """Return the actions and their number, which the episode may declare."""
    datasets = _datasets(episode.get("actions"), "action")
    if not datasets:
        raise InputError(f"{where} has no actions. It has: {', '.join(episode) or 'nothing'}.")
    length = len(next(iter(datasets.values()))) if declared is None else int(declared)
    return {key: _rows(where, data, length) for key, data in datasets.items()}, length


def _datasets(node: h5py.HLObject | None, name: str, prefix: str = "") -> Datasets:
    """Return the arrays under a group by dotted key, or a lone array under `name`."""
    if not isinstance(node, h5py.Group):
        return {} if node is None else {name: node}
    found: Datasets = {}
    for key, child in node.items():
        found |= _datasets(child, f"{prefix}{key}", f"{prefix}{key}.")
    return found


def _rows(where: str, data: h5py.Dataset, length: int) -> np.ndarray:
    return checked_rows(where, data.name, data[()], length)


def _series(where: str, episode: h5py.Group, name: str, length: int) -> np.ndarray | None:
    return _rows(where, episode[name], length).reshape(length) if name in episode else None


def _vectors(where: str, observed: Datasets, length: int) -> Arrays:
    return {
        key: _rows(where, data, length)
        for key, data in observed.items()
        if data.dtype.kind in "biuf"
        and 0 not in data.shape[1:]
        and is_vector(data.shape[1:])
        and not _is_camera(data)
    }


def _is_camera(data: h5py.Dataset) -> bool:
    if data.dtype.kind == "O":  # Minari's JPEG files
        return bool(h5py.check_vlen_dtype(data.dtype) == np.uint8)
    return data.dtype == np.uint8 and data.ndim == 4 and 3 in (data.shape[1], data.shape[3])


def _cameras(
    path: Path, where: str, episode: h5py.Group, observed: Datasets, length: int, stored: int
) -> LazyFrames:
    name = episode.name.rpartition("/")[2]
    decoders = {}
    for key, data in observed.items():
        if _is_camera(data):
            require_length(where, data.name, len(data), stored)
            decoders[key] = partial(_read_frames, path, name, data.name, length)
    return LazyFrames(decoders)


def _read_frames(path: Path, episode: str, dataset: str, length: int) -> np.ndarray:
    with reading(path, episode), h5py.File(path, "r") as file:
        frames: np.ndarray = file[dataset][:length]
        if frames.dtype.kind == "O":
            return decode_images(encoded.tobytes() for encoded in frames)
    return frames if frames.shape[3] == 3 else np.ascontiguousarray(frames.transpose(0, 2, 3, 1))
