"""Aggregates over runs and tasks, with stratified bootstrap intervals.

After Agarwal et al., "Deep Reinforcement Learning at the Edge of the Statistical Precipice" (2021).
A stratum holds one task's scores, one for each run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Strata = Sequence[Sequence[float]]

_TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. It has none if a task has one run, whose spread is unknown."""

    value: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Bootstrap:
    """Redraws the runs of each task with replacement. Equal scores give equal intervals."""

    resamples: int
    seed: int

    def mean(self, strata: Strata) -> Estimate:
        """The mean of the tasks' means."""
        return self._estimate(_mean_of_means, strata)

    def iqm(self, strata: Strata) -> Estimate:
        """The mean of all the runs, less the lowest and the highest quarter."""
        return self._estimate(_interquartile_mean, strata)

    def improvement(self, ours: Strata, theirs: Strata) -> Estimate:
        """The chance that one of our runs beats one of theirs on a random task. Ties count half."""
        rng = np.random.default_rng(self.seed)
        chances, redrawn = [], []
        for x, y in zip(ours, theirs, strict=True):
            wins = (1 + np.sign(np.subtract.outer(np.sort(x), np.sort(y)))) / 2  # (N, M)
            chances.append(wins.mean())
            redrawn.append((self._shares(rng, len(x)) @ wins * self._shares(rng, len(y))).sum(1))
        interval = _interval(np.mean(redrawn, axis=0)) if _repeated([*ours, *theirs]) else None
        return Estimate(float(np.mean(chances)), interval)

    def band(self, strata: Sequence[Array]) -> Array | None:
        """Return the `(2, T)` pointwise interval of the mean, from each task's `(N, T)` curves."""
        if not _repeated(strata):
            return None
        rng = np.random.default_rng(self.seed)
        total = sum(curves.T @ self._shares(rng, len(curves)).T for curves in strata)
        return np.quantile(total / len(strata), _TAILS, axis=1)

    def _estimate(self, statistic: Callable[[list[Array]], Array], strata: Strata) -> Estimate:
        scores = [np.sort(np.asarray(stratum, dtype=np.float64)) for stratum in strata]
        value = float(statistic(scores))
        if not _repeated(strata):
            return Estimate(value, None)
        rng = np.random.default_rng(self.seed)
        redrawn = [rng.choice(stratum, (self.resamples, len(stratum))) for stratum in scores]
        return Estimate(value, _interval(statistic(redrawn)))

    def _shares(self, rng: np.random.Generator, runs: int) -> Array:
        """Return each run's share of each resample, as `(resamples, runs)`."""
        return rng.multinomial(runs, np.full(runs, 1 / runs), self.resamples) / runs


def _mean_of_means(strata: list[Array]) -> Array:
    return np.asarray(np.mean([stratum.mean(axis=-1) for stratum in strata], axis=0))


def _interquartile_mean(strata: list[Array]) -> Array:
    scores = np.sort(np.concatenate(strata, axis=-1), axis=-1)
    runs = scores.shape[-1]
    return np.asarray(scores[..., runs // 4 : runs - runs // 4].mean(axis=-1))


def _repeated(strata: Strata | Sequence[Array]) -> bool:
    return all(len(stratum) > 1 for stratum in strata)


def _interval(redrawn: Array) -> tuple[float, float]:
    low, high = np.quantile(redrawn, _TAILS)
    return float(low), float(high)
