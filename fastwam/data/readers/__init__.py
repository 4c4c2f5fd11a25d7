"""Reads demonstrations in the layouts that other projects write, without those projects."""

import os
from collections.abc import Collection
from pathlib import Path

from fastwam.data.episodes import Demonstrations
from fastwam.data.readers.hub import HubVideos, fetch, is_on_hub
from fastwam.data.readers.selection import Selection
from fastwam.errors import InputError, suggest

_LEROBOT_FILE = "meta/info.json"
_MINARI_FILES = ("data/main_data.hdf5", "main_data.hdf5")
_ZARR_FILES = (".zgroup", "zarr.json", "replay_buffer.zarr/.zgroup", "replay_buffer.zarr/zarr.json")
_ALOHA_FILES = ("episode_*.hdf5", "episode_*.h5")
_UNREAD_FORMATS = {
    "LeRobot's Lance storage format": ("*.lance", "data/*.lance"),
    "the format of LeRobot v1": ("meta_data/info.json",),
    "Minari's Arrow or Parquet format": ("data/metadata.json",),
    "the RLDS format": ("*.tfrecord*", "*/*.tfrecord*"),
}


def load_episodes(
    path: str | os.PathLike[str],
    *,
    exclude: Collection[int] = (),
    state_keys: Collection[str] = (),
    action_keys: Collection[str] = (),
) -> Demonstrations:
    """Read a data set in the layout of LeRobot, robomimic, Minari, ALOHA or Diffusion Policy.

    Actions, states and rewards are read and checked now. Frames are decoded on access.

    Args:
        path: The folder or the file, or `hf://datasets/OWNER/NAME`.
        exclude: The numbers of episodes to leave unread.
        state_keys: The columns to read as state, in place of the layout's usual ones.
        action_keys: The columns to read as the action, in place of the usual ones.
    """
    selection = Selection(exclude=exclude, state_keys=state_keys, action_keys=action_keys)
    episodes = read_episodes(Path(path), selection)
    first = episodes[0]
    known = [*first.state, *first.action, *first.about.other_columns]
    for key in (*state_keys, *action_keys):
        if key not in first.state | first.action:
            raise InputError(f"{first.source} has no column {key}. {suggest(key, known)}")
    return episodes


def read_episodes(path: Path, selection: Selection) -> Demonstrations:
    path, hub = fetch(path) if is_on_hub(path) else (path, HubVideos())
    path = path.expanduser().absolute()  # frames may be read from another working folder
    # The readers are imported here to keep h5py, pyarrow and zarr out of training's start-up.
    if (path / _LEROBOT_FILE).exists():
        from fastwam.data.readers.lerobot import read_lerobot

        episodes = read_lerobot(path, selection, hub)
    elif _find(path, _ZARR_FILES) or (path.is_file() and path.name.endswith(".zarr.zip")):
        from fastwam.data.readers.zarr import read_zarr

        marks = _find(path, _ZARR_FILES)
        episodes = read_zarr(marks[0].parent if marks else path, selection, hub)
    else:
        from fastwam.data.readers.hdf5 import read_aloha, read_hdf5, unsupported

        if not path.is_dir():
            episodes = read_hdf5(path, selection)
        elif minari := _find(path, _MINARI_FILES):
            episodes = read_hdf5(minari[0], selection)
        elif aloha := _find(path, _ALOHA_FILES):
            episodes = read_aloha(path, aloha, selection)
        else:
            known = [name for name, marks in _UNREAD_FORMATS.items() if _find(path, marks)]
            found = f" It seems to be in {known[0]}." if known else ""
            raise InputError(f"{unsupported(path)}{found}")
    if not episodes:
        raise InputError(f"{path} holds no episode, or none that the settings choose.")
    return episodes


def is_data_set(path: Path) -> bool:
    """Say whether `path` is anything but a folder in no layout of `load_episodes`."""
    marks = (_LEROBOT_FILE, *_MINARI_FILES, *_ZARR_FILES, *_ALOHA_FILES)
    return not path.is_dir() or bool(_find(path, marks))


def _find(folder: Path, patterns: Collection[str]) -> list[Path]:
    return [file for pattern in patterns for file in sorted(folder.glob(pattern))]
