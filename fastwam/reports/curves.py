"""Averages learning curves that are sampled, and that end, at different moments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastwam.reports.runs import Run
from fastwam.reports.statistics import Array, Estimator

_MAX_POINTS = 120


@dataclass(frozen=True)
class Curve:
    """A mean over runs.

    Attributes:
        x, mean: `(T,)`.
        band: `(2, T)`, the pointwise 95% interval.
        first_end: Where the first run ends. Beyond it, runs that have ended keep their last score:
            dropping them would leave only the slow ones, and bend the curve down.
    """

    x: Array
    mean: Array
    band: Array | None
    first_end: float


def trace(run: Run, clock: str, score: str) -> Array:
    """Return a run's evaluations as `(2, N)`: the clock, and the score."""
    points = [(e[clock], e[score]) for e in run.evaluations if clock in e and score in e]
    return np.array(sorted(points), dtype=np.float64).reshape(-1, 2).T


def average(strata: Sequence[Sequence[Array]], estimator: Estimator) -> Curve:
    """Average each task's traces, then the tasks, from the moment when every run has a score."""
    clocks = [x for traces in strata for x, _ in traces]
    first_end = min(x[-1] for x in clocks)
    grid = np.unique(np.concatenate(clocks))
    grid = grid[grid >= max(x[0] for x in clocks)]
    if len(grid) > _MAX_POINTS:
        kept = grid[np.linspace(0, len(grid) - 1, _MAX_POINTS).round().astype(int)]
        grid = np.union1d(kept, grid[grid == first_end])
    values = [np.stack([np.interp(grid, x, y) for x, y in traces]) for traces in strata]
    mean = np.mean([stratum.mean(axis=0) for stratum in values], axis=0)
    return Curve(grid, mean, estimator.band(values), float(first_end))
