"""Finds the episodes whose numbers are unlike those of the others."""

from collections.abc import Sequence

import numpy as np

from fastwam.data.episodes import Demonstrations, Episode
from fastwam.inspection.findings import Inspected, Severity

_SHORT = 0.25  # of the usual length
_LONG_PAUSES = 3.0  # seconds more than the usual episode's
_USUAL_RATE = 30.0  # steps a second, of data that states none
_GAP = 3.5  # usual steps of the clock
_JUMP = 4.0  # times a value's largest step in the usual episode
_JUMP_SHARE = 0.1  # of its range in the usual episode
_STILL = 0.15  # of that range, which an unused joint stays within
_USED_SHARE = 0.8  # of the episodes, which must move a joint for it to be missed in another
_LEFT_OUT = {
    "validation": (Severity.NOTE, "The data marks it for validation."),
    "tasks": (Severity.NOTE, "It is of another task, and training leaves it out."),
    "failures": (Severity.HANDLED, "It is marked as failed, and training leaves it out."),
}


def joints(episode: Episode, side: str) -> tuple[list[str], np.ndarray]:
    """Return the names of the dimensions of "action" or "state", and their (T, D) values."""
    arrays, known = getattr(episode, side), episode.about.names
    names = [
        x
        for k, rows in arrays.items()
        for x in known.get(k) or [f"{k}[{i}]" for i in range(rows.shape[1])]
    ]
    return names, np.hstack([np.empty((episode.length, 0)), *arrays.values()])


def add_curation(inspected: Sequence[Inspected], curated: Demonstrations) -> None:
    """Say what training's own checks do to each episode."""
    by_name = {(x.episode.about.source, x.episode.number): x for x in inspected}
    paused = dict.fromkeys(inspected, 0)
    for part in (*curated, *curated.left_out):
        own = by_name[part.about.source, part.number]
        for check, text in part.problems.items():
            if check == "pauses":
                paused[own] += int(text.split()[0])
            elif check == "glitches":
                own.add(Severity.HANDLED, f"It has a glitch, which training drops: {text}.")
            elif check == "corrections":
                own.add(Severity.NOTE, f"Training uses a person's correction: {text}.")
            else:
                own.add(*_LEFT_OUT[check])
    usual = np.median(list(paused.values()))
    for own, steps in ((own, steps) for own, steps in paused.items() if steps):
        is_long = steps - usual > _LONG_PAUSES * (own.episode.about.fps or _USUAL_RATE)
        text = f"The robot is idle for {own.duration(steps)}, and training trims those pauses."
        own.add(Severity.HANDLED if is_long else Severity.NOTE, text)


def add_outliers(inspected: Sequence[Inspected]) -> None:
    """Compare episodes of one task."""
    usual = np.median([own.episode.length for own in inspected])
    whole = [own for own in inspected if own.episode.length >= _SHORT * usual]
    for own in (own for own in inspected if own.episode.length < _SHORT * usual):
        length = f"{own.episode.length} frames, where the usual episode has {usual:.0f}"
        own.add(Severity.EXCLUDE, f"It is too short: {length}.")
    whole = [own for own in whole if own.episode.length > 2]
    if whole:
        _add_dropped_frames(whole)
        _add_unused_joints(whole)


def add_copies(inspected: Sequence[Inspected]) -> None:
    first: dict[str, Inspected] = {}
    for own in inspected:
        if (original := first.setdefault(own.episode.fingerprint, own)) is not own:
            own.add(Severity.EXCLUDE, f"It is a copy of episode {original.label}.")


def _add_dropped_frames(inspected: Sequence[Inspected]) -> None:
    """LeRobot numbers the frames that it has, so lost ones may show only as a jump."""
    states = [joints(own.episode, "state")[1] for own in inspected]
    steps = [np.abs(np.diff(x, axis=0)) for x in states]
    largest = np.median([x.max(0) for x in steps], 0)
    ranges = np.median([np.ptp(x, axis=0) for x in states], 0)
    least = np.where(largest > 0, np.maximum(_JUMP * largest, _JUMP_SHARE * ranges), np.inf)
    for own, moves in zip(inspected, steps, strict=True):
        times = own.episode.timestamps
        gaps = np.zeros(1) if times is None else np.diff(times) / np.median(np.diff(times))
        jumps = (moves > least).sum(1) >= max(2, np.isfinite(least).sum() / 5)
        if gaps.max() > _GAP:
            lost = round((gaps[gaps > _GAP] - 1).sum())
            own.add(Severity.EXCLUDE, f"{lost} frames were dropped, from step {gaps.argmax() + 1}.")
        elif jumps.any() and not any("glitch" in problem for problem in own.problems):
            text = f"The joints jump at step {jumps.argmax() + 1}, as if frames were dropped."
            own.add(Severity.EXCLUDE, text)


def _add_unused_joints(inspected: Sequence[Inspected]) -> None:
    names = joints(inspected[0].episode, "action")[0]
    ranges = np.array([np.ptp(joints(own.episode, "action")[1], axis=0) for own in inspected])
    usual = np.median(ranges, 0)
    is_used = (usual > 0) & ((ranges > 0.7 * usual).mean(0) >= _USED_SHARE)
    for own, still in zip(inspected, is_used & (ranges < _STILL * usual), strict=True):
        if unused := [name for name, is_still in zip(names, still, strict=True) if is_still]:
            verb = "never closes or opens" if "grip" in unused[0].lower() else "never moves"
            own.add(Severity.EXCLUDE, f"{', '.join(unused)} {verb}, unlike in the other episodes.")
