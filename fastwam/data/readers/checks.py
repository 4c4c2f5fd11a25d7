"""What every reader checks, so that a fault names its file and its episode."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from fastwam.errors import InputError

_LFS_HEADER = b"version https://git-lfs"
_LARGEST_MATRIX = 1024


def locate(path: Path, episode: object = None) -> str:
    return str(path) if episode is None else f"{path} (episode {episode})"


@contextmanager
def reading(path: Path, episode: object = None) -> Iterator[str]:
    """Blame `path` for what a block fails to parse. Yields the words that name the place."""
    where = locate(path, episode)
    if not path.exists():
        raise InputError(f"{where} is missing.")
    try:
        with path.open("rb") as file:
            if file.read(len(_LFS_HEADER)) == _LFS_HEADER:
                raise InputError(f"{where} is a Git LFS pointer. Fetch it with `git lfs pull`.")
        yield where
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{where} lacks an entry: {error}") from error
    except (BadZipFile, EOFError, OSError, RuntimeError, TypeError, ValueError) as error:
        reason = str(error).strip().rpartition("\n")[2]  # ffmpeg's comes after its banner
        raise InputError(f"{where} cannot be read, and may be truncated: {reason}") from error


def is_vector(shape: Sequence[int]) -> bool:
    """Say whether one step's value is state: a pose matrix is, and a depth map is not."""
    return len(shape) < 2 or math.prod(shape) <= _LARGEST_MATRIX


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
