"""From the forms in which callers pass chunks to checked arrays."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from fastwam.errors import InputError, require_count

_BATCH = 1024  # bounds the memory that a whole data set's coefficients take


def as_batches(chunks: ArrayLike | Iterable[ArrayLike]) -> list[np.ndarray]:
    """Split one (T, D) chunk, or many of any shapes, into (B, T, D) arrays in the same order."""
    if not isinstance(chunks, Iterable):
        raise InputError(f"Chunks must be (T, D) or (B, T, D), but are {chunks!r}.")
    arrays = [np.asarray(item) for item in chunks]
    if arrays and all(array.shape == arrays[0].shape and array.ndim == 1 for array in arrays):
        arrays = [np.stack(arrays)]
    for index, array in enumerate(arrays):
        if array.ndim != 2 or not array.size:
            raise InputError(
                f"Chunks must be (T, D) or (B, T, D), but item {index} has shape {array.shape}."
            )
        if not np.isfinite(array).all():
            raise InputError(f"Chunk {index} holds a NaN or an infinity.")
    groups = [list(group) for _, group in groupby(arrays, key=np.shape)]
    return [
        np.array(group[start : start + _BATCH], dtype=np.float64)
        for group in groups
        for start in range(0, len(group), _BATCH)
    ]


def sample_chunks(batches: list[np.ndarray], values: int) -> list[np.ndarray]:
    """Draw (T, D) chunks that hold about `values` numbers in all, the same ones at every call."""
    chunks = [chunk for batch in batches for chunk in batch]
    count = values * len(chunks) // sum(batch.size for batch in batches) + 1
    return [chunks[index] for index in np.random.default_rng(0).permutation(len(chunks))[:count]]


def common_size(name: str, given: int | None, sizes: set[int]) -> int | None:
    """Return `given`, or else the one size that the chunks have, or None if they differ."""
    if given is None:
        return min(sizes) if len(sizes) == 1 else None
    require_count(name, given)
    if len(sizes) == 1 and given not in sizes:
        raise InputError(f"{name}={given}, but the chunks have {min(sizes)}.")
    return int(given)
