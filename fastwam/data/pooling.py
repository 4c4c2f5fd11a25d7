"""Says so when data sets that are pooled do not belong together."""

import logging
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fastwam.data.chunks import pool
from fastwam.data.episodes import Episode
from fastwam.errors import InputError

log = logging.getLogger(__name__)

_OTHER_UNITS = 10  # times; degrees are 57 times radians, and centimetres 100 times metres
_OTHER_RATE = 1.02  # times; 29.97 and 30 frames a second are one rate
_STILL = 1e-3  # a joint that moves less says nothing of its units


def compare_sets(sets: Sequence[Sequence[Episode]], may_refuse: bool) -> None:
    """Warn of other units, rates and joints, and refuse the same joints in another order."""
    spans = [_spans(episodes) for episodes in sets] if len(sets) > 1 else []
    for first, second in combinations(range(len(sets)), 2):
        ours, theirs = sets[first][0].about, sets[second][0].about
        pair = f"{ours.source} and {theirs.source}"
        rates = sorted(filter(None, (ours.fps, theirs.fps)))
        if len(rates) == 2 and rates[1] > _OTHER_RATE * rates[0]:
            log.warning(
                "%s have %g and %g frames a second, so a step means another time in each.",
                *(pair, ours.fps, theirs.fps),
            )
        for key in spans[first]:
            a, b = ours.names.get(key), theirs.names.get(key)
            if a and b and a != b:
                index = next(i for i in range(len(a)) if a[i] != b[i])
                problem = f"{pair} name the joints of {key} differently: dimension {index} is "
                problem += f"{a[index]} in the first and {b[index]} in the second."
                if may_refuse and sorted(a) == sorted(b):
                    raise InputError(
                        f"{problem} Put their joints in one order before pooling them."
                    )
                log.warning("%s", problem)
            _compare_units(pair, key, spans[first][key], spans[second][key])


def _spans(episodes: Sequence[Episode]) -> dict[str, np.ndarray]:
    """Return each key's least and greatest values, (2, D)."""
    arrays = pool([episode.state | episode.action for episode in episodes])
    return {key: np.stack([rows.min(0), rows.max(0)]) for key, rows in arrays.items()}


def _compare_units(pair: str, key: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    """Other units scale both how far a joint moves and how large its values are."""
    both = np.stack([ours, theirs])
    ranges, sizes = both[:, 1] - both[:, 0], np.abs(both).max(1)
    scaled = [measure.max(0) > _OTHER_UNITS * measure.min(0) for measure in (ranges, sizes)]
    if dimensions := np.flatnonzero(scaled[0] & scaled[1] & (ranges.min(0) > _STILL)).tolist():
        log.warning(
            "%s may have %s in other units, in dimensions %s. Dimension %d runs from %.3g to %.3g "
            "in the first, and from %.3g to %.3g in the second.",
            *(pair, key, dimensions, dimensions[0], *both[..., dimensions[0]].ravel()),
        )
