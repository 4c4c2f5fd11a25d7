"""Reads demonstrations in the layouts that other projects write, without those projects."""

import os
from pathlib import Path

from fastwam.data.episodes import Demonstrations
from fastwam.errors import InputError

_LEROBOT_FILE = "meta/info.json"
_MINARI_FILES = ("data/main_data.hdf5", "main_data.hdf5")


def load_episodes(path: str | os.PathLike[str]) -> Demonstrations:
    """Read a LeRobot folder, a Minari folder, or an HDF5 file in robomimic's or Minari's layout.

    Actions, states and rewards are read and checked now. Frames are decoded on access.
    """
    path = Path(path).expanduser().absolute()  # frames may be read from another working folder
    # The readers are imported here to keep h5py and pyarrow out of training's start-up.
    if (path / _LEROBOT_FILE).exists():
        from fastwam.data.readers.lerobot import read_lerobot

        episodes = read_lerobot(path)
    else:
        from fastwam.data.readers.hdf5 import read_hdf5

        episodes = read_hdf5(_minari_file(path) if path.is_dir() else path)
    if not episodes:
        raise InputError(f"{path} holds no episode.")
    return episodes


def is_data_set(path: Path) -> bool:
    """Say whether `path` is anything but a folder in no layout of `load_episodes`."""
    return not path.is_dir() or any(
        (path / name).exists() for name in (_LEROBOT_FILE, *_MINARI_FILES)
    )


def _minari_file(folder: Path) -> Path:
    for name in _MINARI_FILES:
        if (folder / name).exists():
            return folder / name
    raise InputError(
        f"{folder} is not a data set: it has neither LeRobot's meta/info.json nor Minari's "
        f"{_MINARI_FILES[0]}. Give one of those folders, or an HDF5 file."
    )
