"""Finds the steps at which a demonstrator waits.

A policy sees one observation throughout a pause, and "stay" is then the likeliest action. It stays,
sees the same again, and never goes on.

Every value is measured here as a share of its dimension's range in the whole data.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from fastwam.data.episodes import Episode

_SHORTEST = 8  # steps; a chunk of actions carries a policy over a shorter pause
_STILL = 0.005
_STILL_STEPS = 0.5  # of a usual step, so that closing a pause up never makes a fast move
_AT_START = 0.08  # an operator who has not begun still sways, and no fine work is lost there
_SWAYING = 0.25  # of the usual speed
_LEAST_MOVING = 0.03  # of the steps
_NOISE_BAND = 6  # standard deviations
_MOST_NOISE = 0.3  # a dimension with a wider band says nothing about motion
_MINOR = 0.02  # of the largest range in a key
_TREMBLING = 6  # times its range, that a dimension travels in an episode


def steps_without_pauses(episodes: Sequence[Episode]) -> list[np.ndarray]:
    """Return each episode's steps, with each pause cut down to the steps that lead on.

    In a pause, no value of the action or the state changes by more than a trifle, or than its
    noise. A rest at the end stays, since it teaches the policy to stop, unless the robot is then
    back where it began.
    """
    everything = [np.arange(episode.length) for episode in episodes]
    signals = [np.hstack([*e.action.values(), *e.state.values()]) for e in episodes]
    if not (long := [x for x in signals if len(x) > _SHORTEST]):
        return everything
    span = np.max([x.max(0) for x in signals], 0) - np.min([x.min(0) for x in signals], 0)
    band = _NOISE_BAND * _noise(long) / span.clip(min=1e-30)
    moves = (band < _MOST_NOISE) & (span > 0) & ~_only_trembles(long, span, episodes[0])
    # A steady action may be a velocity. Only the state can show that the robot stands.
    in_state = moves & (np.arange(len(span)) >= sum(episodes[0].sizes["action"].values()))
    states = [x[:, in_state] / span[in_state] for x in long]
    if not (speed := _usual_speed(states, max(_STILL, band[in_state].max(initial=0)))):
        return everything

    still = np.maximum(band[moves], min(_STILL, _STILL_STEPS * speed))
    at_start = np.maximum(band[moves], _AT_START)
    # In noisy or finely sampled data, it takes longer to tell a pause from slow motion.
    window = round(_SHORTEST * max(1, np.median(still) / speed))
    swaying = np.maximum(band[moves], _SWAYING * window * speed)

    kept = []
    for x in (x[:, moves] / span[moves] for x in signals):
        has_left = (np.abs(x - x[0]) > at_start).any(1)
        waits = np.flatnonzero((_moved(x, window) < swaying).all(1)[: has_left.argmax()])
        first = (
            min(waits[-1] + _SHORTEST // 2, has_left.argmax()) if waits[window // 2 :].size else 0
        )
        returns = has_left.any() and not has_left[-1]
        kept.append(first + _thinned(x[first:], still, window, keeps_rest=not returns))
    return kept


def _moved(x: np.ndarray, steps: int) -> np.ndarray:
    return np.asarray(np.abs(x[steps:] - x[:-steps]))


def _usual_speed(signals: Sequence[np.ndarray], least: float) -> float:
    """Return how far the fastest dimension goes in a step while the robot moves, or else 0."""
    for steps in (_SHORTEST, _SHORTEST**2, _SHORTEST**3):  # until motion stands out from noise
        moved = np.concatenate([_moved(x, steps).max(1, initial=0) for x in signals])
        if (moved > least).sum() > _LEAST_MOVING * len(moved):
            return float(np.median(moved[moved > least])) / steps
    return 0.0


def _noise(signals: Sequence[np.ndarray]) -> np.ndarray:
    """Return each dimension's standard deviation of white noise.

    Second differences take smooth motion out. For Gaussian noise, a quarter of them lie within
    0.32 of their own deviation, which is the square root of 6 times the noise's.
    """
    bends = np.vstack([np.abs(np.diff(x, 2, axis=0)) for x in signals])
    return np.asarray(np.quantile(bends, 0.25, axis=0) / (0.32 * 6**0.5))


def _only_trembles(signals: Sequence[np.ndarray], span: np.ndarray, first: Episode) -> np.ndarray:
    """Say which dimensions are unused joints, whose whole range is a hand's tremor or a tick."""
    sizes = [size for side in first.sizes.values() for size in side.values()]
    widest = np.repeat([part.max() for part in np.split(span, np.cumsum(sizes)[:-1])], sizes)
    travelled = sum(np.abs(np.diff(x, axis=0)).sum(0) for x in signals)
    covered = sum(np.ptp(x, axis=0) for x in signals)
    return np.asarray((span < _MINOR * widest) & (travelled > _TREMBLING * covered))


def _thinned(x: np.ndarray, still: np.ndarray, window: int, keeps_rest: bool) -> np.ndarray:
    rests = (np.abs(x - x[-1]) <= 2 * still).all(1)
    if len(x) < window or rests.all():
        return np.arange(len(x))
    whole = slice(window // 2, len(x) - (window - 1) // 2)  # the windows that lie in the episode
    spread = maximum_filter1d(x, window, axis=0) - minimum_filter1d(x, window, axis=0)
    is_still = (spread[whole] <= still).all(1)
    if keeps_rest:
        is_still[np.flatnonzero(~rests)[-1] + 1 :] = False
    in_pause = np.convolve(is_still, np.ones(window)) > 0

    # From the end backwards, so that each pause keeps the step at which the robot goes on.
    keep, later = ~in_pause, len(x) - 1
    keep[later] = True
    for step in np.flatnonzero(in_pause[:-1])[::-1]:
        later = step + 1 if keep[step + 1] else later
        keep[step] = (np.abs(x[step] - x[later]) > still).any()
    return np.flatnonzero(keep)
