"""openpi's messages: msgpack, with a map of its own for a NumPy array. Nothing is unpickled."""

import re
from collections.abc import Sized
from typing import Any

import msgpack
import numpy as np

from fastwam.control.connections import pack_array
from fastwam.errors import InputError

# A byte of msgpack can unpack to a Python object of fifty. Arrays' values do not count.
MOST_ITEMS = 100_000
_DTYPE = re.compile(r"[<>|=]?[biufU]\d{1,6}")


def pack(content: dict[str, Any]) -> bytes:
    message: bytes = msgpack.packb(content, default=pack_array)
    return message


def unpack(message: str | bytes) -> dict[Any, Any]:
    if isinstance(message, str):
        raise InputError("A message must be binary msgpack, but this one is text.")
    items = 0

    def counted(container: Sized) -> Any:
        nonlocal items
        if (items := items + len(container) + 1) > MOST_ITEMS:
            raise InputError(f"The message has over {MOST_ITEMS:,} items. Send NumPy arrays.")
        return container

    try:
        content = msgpack.unpackb(
            message,
            list_hook=counted,
            object_hook=lambda entries: _to_array(counted(entries)),
            max_array_len=MOST_ITEMS,
            max_map_len=MOST_ITEMS,
        )
    except InputError:
        raise
    except (msgpack.UnpackException, TypeError, ValueError) as error:
        reason = str(error) or type(error).__name__
        raise InputError(f"The message is not valid msgpack: {reason:.200}") from error
    if not isinstance(content, dict):
        raise InputError(f"A message must be a map of keys, not a {type(content).__name__}.")
    return content


def _to_array(entries: dict[Any, Any]) -> Any:
    if b"__npgeneric__" in entries:
        return entries.get(b"data")
    if b"__ndarray__" not in entries:
        return entries
    if not isinstance(dtype := entries.get(b"dtype"), str) or not _DTYPE.fullmatch(dtype):
        raise InputError(f"An array must hold numbers, but its dtype is {dtype!r:.40}.")
    try:
        return np.frombuffer(entries[b"data"], dtype).reshape(entries[b"shape"])
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"An array's data and shape do not fit: {error!s:.200}") from error
