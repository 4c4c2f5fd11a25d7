"""Aggregates over runs and tasks, with 95% intervals that hold for a handful of seeds.

The aggregates are those of Agarwal et al., "Deep Reinforcement Learning at the Edge of the
Statistical Precipice" (2021). Their percentile intervals are too narrow for few runs, so these are
Student's. A stratum holds one task's scores, one for each run.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from fastwam.intervals import wilson_interval

Array = NDArray[np.float64]
Strata = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. It has none if a task has one run, whose spread is unknown."""

    value: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Estimator:
    """Equal scores give equal intervals.

    Args:
        resamples: Of the bootstrap that gives the interquartile mean's standard error.
        limits: The least and the greatest value that a score can have.
    """

    resamples: int
    seed: int
    limits: tuple[float, float] = (-math.inf, math.inf)

    def mean(self, strata: Strata) -> Estimate:
        """The mean of the tasks' means."""
        scores = _sorted(strata)
        value = float(np.mean([stratum.mean() for stratum in scores]))
        band = self.band([stratum[:, None] for stratum in scores])
        return Estimate(value, None if band is None else (band[0].item(), band[1].item()))

    def band(self, strata: Sequence[Array]) -> Array | None:
        """Return the `(2, T)` pointwise interval of the mean, from each task's `(N, T)` curves."""
        if not _repeated(strata):
            return None
        mean = np.mean([curves.mean(0) for curves in strata], axis=0)
        variance = sum(curves.var(0, ddof=1) / len(curves) for curves in strata) / len(strata) ** 2
        radius = _t_quantile(strata) * np.sqrt(variance)
        return np.asarray(np.clip([mean - radius, mean + radius], *self.limits))

    def iqm(self, strata: Strata) -> Estimate:
        """The mean of all the runs, less the lowest and the highest quarter."""
        scores = _sorted(strata)
        value = float(_interquartile_mean(scores))
        if not _repeated(scores):
            return Estimate(value, None)
        rng, fewest = np.random.default_rng(self.seed), min(map(len, scores))
        redrawn = [rng.choice(stratum, (self.resamples, len(stratum))) for stratum in scores]
        # A bootstrap's variance is too small by the factor of Bessel's correction.
        error = _interquartile_mean(redrawn).std() * math.sqrt(fewest / (fewest - 1))
        radius = float(_t_quantile(scores) * error)
        low, high = np.clip([value - radius, value + radius], *self.limits).tolist()
        return Estimate(value, (low, high))


def probability_of_improvement(ours: Strata, theirs: Strata) -> Estimate:
    """The chance that one of our runs beats one of theirs on a random task. Ties count half.

    On a task, its variance is at most that of as many coin tosses as the smaller group has runs.
    """
    pairs = list(zip(_sorted(ours), _sorted(theirs), strict=True))
    chance = float(np.mean([(1 + np.sign(np.subtract.outer(x, y))).mean() / 2 for x, y in pairs]))
    tosses = len(pairs) ** 2 / sum(1 / min(len(x), len(y)) for x, y in pairs)
    interval = wilson_interval(chance, tosses) if _repeated([*ours, *theirs]) else None
    return Estimate(chance, interval)


def _t_quantile(strata: Sequence[Array]) -> Array:
    """Return Student's 97.5% quantile, at Welch and Satterthwaite's degrees of freedom."""
    variances = np.array([stratum.var(0, ddof=1) / len(stratum) for stratum in strata])
    shares = (variances + 1e-300) / (variances + 1e-300).sum(0)
    degrees = 1 / sum(share**2 / (len(x) - 1) for share, x in zip(shares, strata, strict=True))
    return np.asarray(stdtrit(degrees, 0.975))


def _interquartile_mean(strata: list[Array]) -> Array:
    scores = np.sort(np.concatenate(strata, axis=-1), axis=-1)
    runs = scores.shape[-1]
    return np.asarray(scores[..., runs // 4 : runs - runs // 4].mean(axis=-1))


def _sorted(strata: Strata) -> list[Array]:
    return [np.sort(np.asarray(stratum, dtype=np.float64)) for stratum in strata]


def _repeated(strata: Strata | Sequence[Array]) -> bool:
    return all(len(stratum) > 1 for stratum in strata)
