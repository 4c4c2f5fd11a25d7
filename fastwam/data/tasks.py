"""Tasks go by name. Letter case and spaces do not matter."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from fastwam.data.episodes import Episode
from fastwam.errors import InputError

_MOST_OFFERED = 5


def distinct_tasks(names: Iterable[str | None]) -> list[str]:
    """Return each task once, in its first spelling."""
    first: dict[str, str] = {}
    for name in filter(None, names):
        first.setdefault(task_id(name), name)
    return list(first.values())


def stated_tasks(episodes: Sequence[Episode]) -> list[str]:
    """Return the tasks that the data itself names."""
    return distinct_tasks(episode.task for episode in episodes if episode.about.names_tasks)


def find_task(name: str, tasks: Sequence[str]) -> int:
    """Return the index of `name` among `tasks`, or refuse it and offer the nearest."""
    plain = [task_id(task) for task in tasks]
    if task_id(name) in plain:
        return plain.index(task_id(name))
    if not tasks:
        raise InputError(f"There is no task {name!r:.200}: none has a name.")
    nearest = difflib.get_close_matches(task_id(name)[:200], plain, _MOST_OFFERED, cutoff=0)
    offered = ", ".join(repr(tasks[plain.index(each)]) for each in nearest)
    raise InputError(f"There is no task {name!r:.200}. The nearest are {offered}.")


def task_indices(episodes: Sequence[Episode], tasks: Sequence[str]) -> np.ndarray:
    """Return the index of each episode's task."""
    for episode in episodes:
        if not episode.task:
            raise InputError(f"{episode.source} names no task.")
    known = {task_id(task): index for index, task in reversed(list(enumerate(tasks)))}
    names = [str(episode.task) for episode in episodes]
    for name in names:
        if task_id(name) not in known:
            find_task(name, tasks)  # refuses it
    return np.array([known[task_id(name)] for name in names])


def split_by_task(episode: Episode) -> list[Episode]:
    """Return each stretch of an episode in which the task stays the same."""
    if not episode.step_tasks:
        return [episode]
    stretches = groupby(range(episode.length), episode.step_tasks.__getitem__)
    return [
        replace(episode.take(np.fromiter(steps, int)), task=task, step_tasks=None)
        for task, steps in stretches
    ]


def task_id(name: str | None) -> str:
    return "".join((name or "").casefold().split())
