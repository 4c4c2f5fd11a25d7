"""What every reader checks, so that a fault names its file and its episode."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from fastwam.errors import InputError

_LFS_HEADER = b"version https://git-lfs"
_LARGEST_MATRIX = 1024
_LEAST_SIDE = 8  # of an image
_IMAGE_FILES = (b"\xff\xd8\xff", b"\x89PNG")  # how they begin
_IMAGE_NAME = re.compile(r"(?<![a-z])(images?|img|rgb|depth|segmentation|pixels)(?![a-z])", re.I)


class DamageError(Exception):
    """A decoder has met data that is not as it was written. `parsing` adds the place."""


def locate(path: Path, episode: object = None) -> str:
    return str(path) if episode is None else f"{path} (episode {episode})"


@contextmanager
def reading(path: Path, episode: object = None) -> Iterator[str]:
    """Blame `path` for what a block fails to parse. Yields the words that name the place."""
    where = locate(path, episode)
    if not path.exists():
        raise InputError(f"{where} is missing.")
    with parsing(where):
        with path.open("rb") as file:
            if file.read(len(_LFS_HEADER)) == _LFS_HEADER:
                raise InputError(f"{where} is a Git LFS pointer. Fetch it with `git lfs pull`.")
        yield where


@contextmanager
def parsing(where: str) -> Iterator[None]:
    """Turn the failures of a block's libraries into a message that names the place."""
    try:
        yield
    except InputError:
        raise
    except DamageError as error:
        raise InputError(f"{where} is damaged: {error}") from error
    except KeyError as error:
        raise InputError(f"{where} lacks an entry: {error}") from error
    except (AttributeError, TypeError) as error:
        raise InputError(f"{where} holds a value of the wrong type: {error}") from error
    except (BadZipFile, EOFError, OSError, RuntimeError, ValueError) as error:
        reason = str(error).strip().rpartition("\n")[2]  # ffmpeg's comes after its banner
        raise InputError(f"{where} cannot be read, and may be truncated: {reason}") from error


def is_vector(shape: Sequence[int]) -> bool:
    """Say whether one step's value is state: a pose matrix is, and a depth map is not."""
    return len(shape) < 2 or math.prod(shape) <= _LARGEST_MATRIX


def is_picture(key: str, shape: Sequence[int], sample: np.ndarray) -> bool:
    """Say whether one step's value is an image, however small, flattened or encoded."""
    sides = [size for size in shape if size >= _LEAST_SIDE]
    has_channels = len(shape) == 3 and min(shape) in (1, 3, 4)
    is_named = bool(_IMAGE_NAME.search(key)) and math.prod(shape) >= _LEAST_SIDE**2
    is_grid = len(sides) == 2 and (has_channels or sample.dtype in (np.uint8, np.uint16))
    return is_named or is_grid or is_encoded(sample)


def is_encoded(value: np.ndarray) -> bool:
    """Say whether `value` is a JPEG or PNG file: as text, or as an array of its bytes."""
    if value.dtype.kind in "iu" and value.ndim == 1:
        return value[:4].astype(np.uint8).tobytes().startswith(_IMAGE_FILES)
    return value.dtype.kind == "S" and value.tobytes().startswith(_IMAGE_FILES)


def require_length(where: str, key: str, found: int, length: int) -> None:
    if found != length:
        raise InputError(f"{where}: {key} has {found} steps, but should have {length}.")


def checked_rows(where: str, key: str, values: np.ndarray, length: int) -> np.ndarray:
    """Return `values` as finite float32 of shape (length, D)."""
    if length == 0:
        raise InputError(f"{where} has no steps.")
    require_length(where, key, len(values), length)
    with np.errstate(over="ignore"):  # reported below, as an infinity
        rows = values.astype(np.float32).reshape(length, -1)
    if not np.isfinite(rows).all():
        step, dimension = np.argwhere(~np.isfinite(rows))[0]
        raise InputError(
            f"{where}: {key} is NaN or infinite at step {step}, dimension {dimension}."
        )
    return rows
