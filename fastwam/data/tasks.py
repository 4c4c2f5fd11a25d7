"""Tasks go by name. Letter case and spaces do not matter."""

import difflib
from collections.abc import Iterable, Sequence

import numpy as np

from fastwam.data.episodes import Episode
from fastwam.errors import InputError

_MOST_OFFERED = 5


def distinct_tasks(names: Iterable[str | None]) -> list[str]:
    """Return each task once, in its first spelling."""
    first: dict[str, str] = {}
    for name in filter(None, names):
        first.setdefault(_plain(name), name)
    return list(first.values())


def find_task(name: str, tasks: Sequence[str]) -> int:
    """Return the index of `name` among `tasks`, or refuse it and offer the nearest."""
    plain = [_plain(task) for task in tasks]
    if _plain(name) in plain:
        return plain.index(_plain(name))
    if not tasks:
        raise InputError(f"There is no task {name!r:.200}: none has a name.")
    nearest = difflib.get_close_matches(_plain(name)[:200], plain, _MOST_OFFERED, cutoff=0)
    offered = ", ".join(repr(tasks[plain.index(each)]) for each in nearest)
    raise InputError(f"There is no task {name!r:.200}. The nearest are {offered}.")


def task_indices(episodes: Sequence[Episode], tasks: Sequence[str]) -> np.ndarray:
    """Return the index of each episode's task."""
    for episode in episodes:
        if not episode.task:
            raise InputError(f"{episode.source} names no task.")
    found = {name: find_task(str(name), tasks) for name in {e.task for e in episodes}}
    return np.array([found[episode.task] for episode in episodes])


def of_tasks(episodes: Sequence[Episode], wanted: Iterable[str]) -> list[Episode]:
    """Return the episodes of the `wanted` tasks, each of which must have some."""
    tasks = distinct_tasks(episode.task for episode in episodes)
    kept = {_plain(tasks[find_task(name, tasks)]) for name in wanted}
    return [episode for episode in episodes if _plain(episode.task or "") in kept]


def _plain(name: str) -> str:
    return "".join(name.casefold().split())
