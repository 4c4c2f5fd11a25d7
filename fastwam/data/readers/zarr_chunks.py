"""Tells a chunk that a copy has lost from one that zarr never wrote.

zarr need not write a chunk that holds only the fill value, and reads an absent one as that value.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from scipy.ndimage import label

_FEW_LEVELS = 4  # that a flag, a count or a sparse reward takes


class ChunkFiles:
    """The files of a zarr folder or archive."""

    def __init__(self, path: Path) -> None:
        self._path, self._archived = path, None
        if not path.is_dir():
            with ZipFile(path) as archive:
                self._archived = set(archive.namelist())

    def absent(self, array: Any, rows: range) -> list[tuple[int, ...]]:
        """Return the places in the array's grid of the chunks in `rows` that have no file."""
        return [place for place in _grid(array, rows) if not self._has(array, place)]

    def has_none(self, array: Any) -> bool:
        return not any(self._has(array, place) for place in _grid(array, range(array.shape[0])))

    def lost_steps(
        self, array: Any, values: np.ndarray, episodes: Sequence[slice], is_needed: bool
    ) -> np.ndarray:
        """Return, for each step, whether it lacks a chunk that seems to have held other values.

        Args:
            values: The whole array, as zarr reads it.
            is_needed: It is the action or the only state, which is never blank or sparse.
        """
        sizes, length = array.shards or array.chunks, len(values)
        gaps: dict[tuple[int, ...], np.ndarray] = defaultdict(lambda: np.zeros(length, bool))
        for along, *across in self.absent(array, range(length)):
            gaps[tuple(across)][along * sizes[0] : (along + 1) * sizes[0]] = True
        if gaps and is_needed and _is_fill(values, array.fill_value).all():
            return np.asarray(np.any(list(gaps.values()), axis=0))
        lost = np.zeros(length, bool)
        for place, is_absent in gaps.items():
            part = (
                slice(i * size, (i + 1) * size) for i, size in zip(place, sizes[1:], strict=True)
            )
            lost |= _unexplained(values[:, *part], array.fill_value, is_absent, episodes, is_needed)
        return lost

    def _has(self, array: Any, place: tuple[int, ...]) -> bool:
        name = f"{array.path}/{array.metadata.encode_chunk_key(place)}"
        return (self._path / name).is_file() if self._archived is None else name in self._archived


def _grid(array: Any, rows: range) -> Iterator[tuple[int, ...]]:
    sizes = array.shards or array.chunks
    along = range(rows.start // sizes[0], math.ceil(rows.stop / sizes[0]))
    across = (math.ceil(n / size) for n, size in zip(array.shape[1:], sizes[1:], strict=True))
    return product(along, *map(range, across))


def _unexplained(
    values: np.ndarray, fill: Any, is_absent: np.ndarray, episodes: Sequence[slice], is_needed: bool
) -> np.ndarray:
    """A gap is innocent in flags, in sparse values, and within a longer run of the fill value."""
    is_fill = _is_fill(values, fill)
    is_unused = is_absent.all()  # as are the joints that a robot lacks
    is_flags = np.unique(values).size <= _FEW_LEVELS
    if is_unused or (not is_needed and (is_flags or is_fill[~is_absent].mean() > 0.5)):
        return np.zeros_like(is_absent)
    lost = is_absent.copy()
    for steps in (span for span in episodes if is_absent[span].any()):
        runs = label(is_fill[steps])[0]
        lost[steps] &= ~np.isin(runs, runs[is_fill[steps] & ~is_absent[steps]])
    return lost


def _is_fill(values: np.ndarray, fill: Any) -> np.ndarray:
    """Return whether each step holds nothing else."""
    return np.asarray((values == (fill or 0)).reshape(len(values), -1).all(1))
