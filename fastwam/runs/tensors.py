"""Nested tensors, arrays and numbers in a file whose loading runs no code."""

import pickle
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fastwam.errors import InputError
from fastwam.runs.files import sync

_ARRAY, _BLOBS, _DICTS = "__array__", "__blobs__", "__dicts__"


def write_tensors(path: Path, content: Any) -> None:
    try:
        with path.open("wb") as file:
            torch.save(_encode(content), file)
    except RuntimeError as error:  # PyTorch wraps a failed write in one
        raise error.__context__ if isinstance(error.__context__, OSError) else error from None
    sync(path)


def read_tensors(path: Path) -> Any:
    try:
        return _decode(torch.load(path, map_location="cpu", weights_only=True))
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise InputError(f"{path} is damaged, or holds more than plain data.") from error


def _encode(value: Any) -> Any:
    """Turn NumPy's types, which `weights_only` refuses to load, into tensors and plain numbers."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        if value.size and isinstance(value.flat[0], dict):  # the infos in SB3's HerReplayBuffer
            return {_DICTS: _encode(value.tolist())}
        return {_BLOBS: _encode(_pack(value))}
    if isinstance(value, np.ndarray):
        return {_ARRAY: torch.from_numpy(np.require(value, requirements=["C", "W"]))}
    if isinstance(value, np.generic):
        return value.item()
    return _map_children(_encode, value)


def _decode(value: Any) -> Any:
    if isinstance(value, dict) and _ARRAY in value:
        return value[_ARRAY].numpy()
    if isinstance(value, dict) and _DICTS in value:
        return np.array(_decode(value[_DICTS]), object)
    if isinstance(value, dict) and _BLOBS in value:
        return _unpack(*_decode(value[_BLOBS]))
    return _map_children(_decode, value)


def _pack(blobs: np.ndarray) -> list[np.ndarray]:
    """Return an array of `bytes` as its distinct ones joined, their ends, and each entry's one."""
    numbers: dict[bytes, int] = {}
    entries = np.array([numbers.setdefault(blob, len(numbers)) for blob in blobs.flat], np.int64)
    ends = np.cumsum([0, *map(len, numbers)])
    return [np.frombuffer(bytearray().join(numbers), np.uint8), ends, entries.reshape(blobs.shape)]


def _unpack(joined: np.ndarray, ends: np.ndarray, entries: np.ndarray) -> np.ndarray:
    return np.array([joined[a:b].tobytes() for a, b in pairwise(ends)], object).take(entries)


def _map_children(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: function(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(function, value))
    return value
