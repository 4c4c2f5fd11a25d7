"""The columns that tell how an episode went: its clock, its rewards, its success and its end."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from fastwam.data.episodes import Episode
from fastwam.data.readers.checks import checked_rows
from fastwam.errors import InputError

log = logging.getLogger(__name__)

_CLOCK = ("timestamp", "timestamps")
_REWARD = ("next.reward", "reward", "rewards")
_DONE = ("next.done", "done", "dones")
_TERMINATED = ("next.terminated", "terminated", "terminations", "terminals")
_TRUNCATED = ("next.truncated", "truncated", "truncations", "timeouts")
_SUCCESS = ("next.success", "success", "successes", "is_success")
_EPISODE_SUCCESS = "is_episode_successful"  # DROID's, the same in every row
INTERVENTION = "intervention"
SERIES_NAMES = (
    INTERVENTION,
    *_CLOCK,
    *_REWARD,
    *_DONE,
    *_TERMINATED,
    *_TRUNCATED,
    *_SUCCESS,
    _EPISODE_SUCCESS,
)

_JITTER = 0.1  # the share by which a recorder's clock may miss the stated rate
_UNITS = (1.0, 1e-3, 1e-6, 1e-9)  # of a clock, in seconds
_USUAL_STEP = (0.002, 1.0)  # seconds. The range is narrow enough to tell the units apart.


@dataclass(frozen=True)
class Series:
    """One episode's columns of one number a step.

    Attributes:
        find: Returns the episode's values under one of `SERIES_NAMES`, if the data has any.
    """

    where: str
    length: int
    find: Callable[[str], np.ndarray | None]

    def reward(self) -> np.ndarray | None:
        return self._checked(_REWARD)

    def successes(self) -> np.ndarray | None:
        if (flags := self._checked(_SUCCESS)) is not None:
            return flags > 0
        verdict = self._checked([_EPISODE_SUCCESS])
        return None if verdict is None or verdict.any() else np.zeros(self.length, bool)

    def interventions(self) -> np.ndarray | None:
        flags = self._checked([INTERVENTION])
        return None if flags is None else flags > 0

    def ending(self) -> tuple[bool, bool]:
        """Return `terminated` and `may_be_truncated`. A time limit sets `done` too."""
        done, terminated, truncated = map(self._checked, (_DONE, _TERMINATED, _TRUNCATED))
        if terminated is not None:
            return bool(terminated[-1]), False
        is_done = done is not None and bool(done[-1])
        return (is_done, is_done) if truncated is None else (is_done and not truncated[-1], False)

    def timestamps(self, fps: float | None = None) -> np.ndarray | None:
        """Return seconds, or None for a placeholder or a counter. `fps` helps to tell the unit."""
        name, values = self._first(_CLOCK)
        if values is None or self.length < 2 or not np.isfinite(values).all():
            return None
        steps = np.diff(times := values.astype(np.float64))
        least, most = (0.1 / fps, 10 / fps) if fps else _USUAL_STEP
        units = [unit for unit in _UNITS if least <= unit * np.median(steps) < most]
        if units and (steps < 0).any():
            raise InputError(
                f"{self.where}: {name} goes back at step {np.argmax(steps < 0) + 1}, as if the "
                "episode held two takes."
            )
        return times * units[0] if units else None

    def _checked(self, names: Iterable[str]) -> np.ndarray | None:
        name, values = self._first(names)
        return None if values is None else checked_rows(self.where, name, values, self.length)[:, 0]

    def _first(self, names: Iterable[str]) -> tuple[str, np.ndarray | None]:
        for name in names:
            if (values := self.find(name)) is not None and values.size == self.length:
                return name, values.ravel()
        return "", None


def with_frame_rate(episodes: list[Episode]) -> list[Episode]:
    """Give a data set the rate of its timestamps, apart from their gaps, unless it states that."""
    clocks = [np.diff(e.timestamps) for e in episodes if e.timestamps is not None]
    if not clocks:
        return episodes
    steps, about = np.concatenate(clocks), episodes[0].about
    fps = round(float(1 / steps[steps < 1.5 * np.median(steps)].mean()), 2)
    if about.fps and math.isclose(about.fps, fps, rel_tol=_JITTER):
        return episodes
    if about.fps:
        log.warning(
            "%s states %g steps a second, but its timestamps give %g, which is used.",
            *(about.source, about.fps, fps),
        )
    about = replace(about, fps=fps)
    return [replace(episode, about=about) for episode in episodes]
