"""Shortens the stretches of a video in which little happens."""

import numpy as np
from scipy.spatial.distance import pdist, squareform

_BLOCK = 4  # pixels a side that are averaged, so that a camera's noise is no news
_SLOW = 0.5  # of the usual pace. Faster frames are kept, and far slower ones nearly all dropped.


def without_pauses(clip: np.ndarray) -> np.ndarray:
    """Thin out the (T, H, W, 3) frames that show far less that is new than is usual in this clip.

    Where a video lingers at its goal, the way there would otherwise count as little progress.
    """
    length, rows, columns = len(clip), clip.shape[1] // _BLOCK, clip.shape[2] // _BLOCK
    blocks = clip[:, : rows * _BLOCK, : columns * _BLOCK].reshape(
        length, rows, _BLOCK, columns, _BLOCK, 3
    )
    distances = squareform(pdist(blocks.mean((2, 4)).reshape(length, -1)))
    news = np.array([distances[step, :step].min() for step in range(1, length)])
    if not news.any():
        return clip
    ranked = np.sort(news)
    usual = ranked[np.searchsorted(ranked.cumsum(), ranked.sum() / 2)]  # half of it comes faster
    times = np.append(0, np.square(news / (_SLOW * usual)).clip(max=1).cumsum()).round()
    kept = np.unique(times, return_index=True)[1]
    return clip.take(np.append(kept[:-1], length - 1), 0)
