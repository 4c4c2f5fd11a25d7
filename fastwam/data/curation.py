"""Decides, episode by episode, what of some demonstrations is used, trimmed or left out."""

import hashlib
import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fastwam.data.episodes import Demonstrations, Episode
from fastwam.data.glitches import find_glitches
from fastwam.data.pauses import steps_without_pauses
from fastwam.data.tasks import task_id
from fastwam.errors import InputError

log = logging.getLogger(__name__)

_MOST_LISTED = 6  # episodes in a line
_OUTCOMES = {
    "validation": "Left out the validation episodes",
    "tasks": "Left out the episodes of other tasks",
    "failures": "Left out the episodes that are marked as failed",
    "corrections": "Kept only a person's corrections",
    "glitches": "Dropped the steps with glitches",
    "pauses": "Trimmed the pauses",
}


def fingerprinted(episode: Episode) -> Episode:
    """Identify a recording by its values, whatever its file, its number or its joints' order."""
    rows = np.hstack([*episode.action.values(), *episode.state.values()])
    digest = hashlib.sha256(np.sort(rows, axis=1).tobytes())
    return replace(episode, fingerprint=digest.hexdigest()[:16])


def of_tasks(episodes: Demonstrations, tasks: Collection[str | None]) -> Demonstrations:
    wanted = {task_id(task) for task in tasks}
    return episodes.without("tasks", lambda e: "" if task_id(e.task) in wanted else str(e.task))


def without_failures(episodes: Demonstrations) -> Demonstrations:
    """Leave out the episodes that the data marks as succeeding at no step."""

    def failure(episode: Episode) -> str:
        return "" if episode.successes is None or episode.successes.any() else "no success"

    kept = episodes.without("failures", failure)
    if not kept:
        raise InputError(
            f"{episodes[0].about.source} marks every episode as failed. If its success flags were "
            "never filled in, or to learn from failures, add 'data.allow=[failures]'."
        )
    return kept


def corrections_of(episode: Episode) -> list[Episode]:
    """Return each stretch in which a person took over from a policy, or else the whole episode.

    The policy's own steps are left out, since they led to the take-over.
    """
    if episode.interventions is None or not episode.interventions.any():
        return [episode]
    steps = np.flatnonzero(episode.interventions)
    return [
        episode.take(own).with_problem("corrections", f"steps {own[0]} to {own[-1]}")
        for own in np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)
    ]


def without_glitches(episodes: Sequence[Episode]) -> list[Episode]:
    sides = (episodes[0].action, episodes[0].state)
    names = [f"{key}[{i}]" for side in sides for key, x in side.items() for i in range(x.shape[1])]
    is_command = np.arange(len(names)) < sum(episodes[0].sizes["action"].values())
    signals = [np.hstack([*e.action.values(), *e.state.values()]) for e in episodes]
    cleaned = []
    for episode, x, found in zip(
        episodes, signals, find_glitches(signals, is_command), strict=True
    ):
        if found.any() and not found.any(1).all():
            step, dimension = np.argwhere(found)[0]
            text = f"{names[dimension]} is {x[step, dimension]:.4g} at step {step}"
            text += f", and {more} more" if (more := found.any(1).sum() - 1) else ""
            episode = episode.take(np.flatnonzero(~found.any(1))).with_problem("glitches", text)
        cleaned.append(episode)
    return cleaned


def without_pauses(episodes: Sequence[Episode]) -> list[Episode]:
    trimmed = []
    for episode, steps in zip(episodes, steps_without_pauses(episodes), strict=True):
        if cut := episode.length - len(steps):
            text = f"{cut} of {episode.length} steps"
            episode = episode.take(steps).with_problem("pauses", text)
        trimmed.append(episode)
    return trimmed


def log_decisions(episodes: Demonstrations) -> None:
    """Give each check a line, with the first few episodes that it concerns."""
    every = [*episodes, *episodes.left_out]
    sources = {episode.about.source for episode in every}
    for check, outcome in _OUTCOMES.items():
        found = [episode for episode in every if check in episode.problems]
        listed = [
            f"{exclusion_label(e, sources)} ({e.problems[check]})" for e in found[:_MOST_LISTED]
        ]
        listed += [f"and {len(found) - _MOST_LISTED} more"] if found[_MOST_LISTED:] else []
        if found:
            log.info("%s, in %d of %d: %s.", outcome, len(found), len(every), ", ".join(listed))


def exclusion_label(episode: Episode, sources: Collection[str]) -> str:
    """Name an episode as `data.exclude` does, where the data sets in `sources` are pooled."""
    if len(sources) == 1:
        return str(episode.number)
    source, names = episode.about.source, {Path(each).name for each in sources}
    return f"{Path(source).name if len(names) == len(sources) else source}:{episode.number}"
