"""Writes episodes as HDF5 in robomimic's layout."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from fastwam.data.episodes import EnvSettings, Episode
from fastwam.data.readers.hdf5 import ENV_ATTRIBUTE, FORMAT_VERSION, VERSION_ATTRIBUTE
from fastwam.runs.files import replacing, require_free_file
from fastwam.runs.signals import stopping_afterwards

_GYM_TYPE = 2  # in robomimic's EnvType


class Recording(NamedTuple):
    """An episode, the seed that replays it, and its any-step success if the env signals one."""

    episode: Episode
    seed: int
    success: bool | None


def write_recordings(
    path: Path, recordings: Iterable[Recording], task: str, env: EnvSettings, overwrite: bool
) -> None:
    """Stream `recordings` to `path`, which appears only once they are all written."""
    require_free_file(path, overwrite)
    arguments = {"env_name": task, "type": _GYM_TYPE, "env_kwargs": env["env"]}
    with replacing(path.parent) as stage, _PatientFile(stage / path.name, "x+") as disk:
        file = None
        try:
            with stopping_afterwards():  # HDF5 does not survive an exception while it writes
                file = h5py.File(disk, "w")
                data = file.create_group("data")
                data.attrs[VERSION_ATTRIBUTE] = FORMAT_VERSION
                data.attrs[ENV_ATTRIBUTE] = json.dumps(env)
                data.attrs["env_args"] = json.dumps(arguments)
            total = 0
            for index, recording in enumerate(recordings):
                with stopping_afterwards():
                    _write(data.create_group(f"demo_{index}"), recording)
                    data.attrs["total"] = total = total + recording.episode.length
                disk.raise_any_error()
        finally:
            with stopping_afterwards():
                if file is not None:
                    file.close()
        disk.raise_any_error()
        require_free_file(path, overwrite)  # another job may have finished meanwhile


class _PatientFile(io.FileIO):
    """Holds a failed write's error back from HDF5, which would crash on closing the file."""

    _error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self._error else super().truncate(size)

    def raise_any_error(self) -> None:
        if self._error is not None:
            raise self._error


def _write(demo: h5py.Group, recording: Recording) -> None:
    episode = recording.episode
    demo.attrs.update(num_samples=episode.length, seed=recording.seed)
    demo.attrs["terminated"] = episode.terminated  # `dones` cannot tell this from a time limit
    if recording.success is not None:
        demo.attrs["success"] = recording.success
    if episode.task is not None:
        demo.attrs["task"] = episode.task
    if episode.successes is not None:
        demo["successes"] = episode.successes
    demo["actions"] = episode.action["action"]
    demo["dones"] = (np.arange(episode.length) == episode.length - 1).astype(np.uint8)
    if episode.reward is not None:
        demo["rewards"] = episode.reward
    for key, rows in episode.state.items():
        demo[f"obs/{key}"] = rows
        if episode.final_state is not None:
            demo[f"next_obs/{key}"] = np.vstack([rows[1:], episode.final_state[key]])
    for key, frames in episode.frames.items():
        one_frame = (1, *frames.shape[1:])
        demo.create_dataset(f"obs/{key}", data=frames, chunks=one_frame, compression="gzip")
