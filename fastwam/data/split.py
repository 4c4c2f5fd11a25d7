"""Chooses the held-out episodes, and keeps the record that holds them out for good."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fastwam.data.episodes import Episode
from fastwam.data.tasks import task_id
from fastwam.errors import InputError

HOLD_OUT_EVERY = 5
EPISODES_FILE = "episodes.json"
TRAIN, HELD_OUT, LEFT_OUT = "train", "held_out", "left_out"


@dataclass(frozen=True)
class History:
    """The recordings that a policy and its ancestors were trained on, and those held out.

    A recording that gave up its end is in both.
    """

    trained: frozenset[str] = field(default_factory=frozenset)
    held_out: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def of(cls, record: dict[str, Any]) -> "History":
        """Read what `episodes_record` wrote."""

        def marked(use: str) -> frozenset[str]:
            return frozenset(e["fingerprint"] for e in record["episodes"] if e["use"] == use)

        before = frozenset(record["trained_before"])
        return cls(marked(TRAIN) | before, marked(HELD_OUT))


def episodes_record(
    train: Sequence[Episode], held: Sequence[Episode], left_out: Sequence[Episode], before: History
) -> dict[str, Any]:
    """Return what became of each episode, as a checkpoint keeps it."""
    rows = [
        {"data": Path(e.about.source).name, "episode": e.number, "task": e.task, "use": use}
        | {"steps": e.length, "problems": dict(e.problems), "fingerprint": e.fingerprint}
        for use, episodes in {TRAIN: train, HELD_OUT: held, LEFT_OUT: left_out}.items()
        for e in episodes
    ]
    return {"episodes": rows, "trained_before": sorted(before.trained - _fingerprints(train))}


def held_out_indices(count: int, every: int) -> range:
    """Return one index in `every`, or else the last."""
    return range(min(every, count) - 1, count, every)


def hold_out(
    episodes: Sequence[Episode],
    every: int = HOLD_OUT_EVERY,
    by_task: bool = False,
    before: History | None = None,
) -> tuple[list[Episode], list[Episode]]:
    """Return the episodes to train on, and those to test on.

    The latter are the ones marked for validation, or else one in `every`, or else the last. A
    single episode gives up its end instead. Copies and parts of a recording stay together.

    Args:
        by_task: Split each task by itself, so that none is left with nothing to train on.
        before: What was trained on is never held out, and what was held out stays so.
    """
    before = before or History()
    names = {id(e): e.fingerprint or str(index) for index, e in enumerate(episodes)}
    is_marked = any(episode.is_validation for episode in episodes)
    groups = defaultdict(list)
    for episode in episodes:
        groups[task_id(episode.task) if by_task and not is_marked else ""].append(episode)

    halved = set(before.trained & before.held_out)
    is_held = dict.fromkeys(before.held_out, True) | dict.fromkeys(before.trained, False)
    for group in sorted(groups.values(), key=len):  # where tasks share recordings, rare ones choose
        recordings = list(dict.fromkeys(names[id(episode)] for episode in group))
        new = [name for name in recordings if name not in is_held]
        if is_marked:
            chosen = {names[id(episode)] for episode in group if episode.is_validation}
        elif any(is_held.get(name) or name in halved for name in recordings):
            chosen = set(new[every - 1 :: every])
        elif len(new) > 1:
            chosen = {new[index] for index in held_out_indices(len(new), every)}
        else:
            chosen = set()
            halved.update(new)
        is_held |= {name: name in chosen for name in new}

    train, held = [], []
    for group in groups.values():
        if all(is_held[names[id(episode)]] for episode in group):
            raise InputError(
                f"Every episode{f' of {group[0].task!r}' if by_task else ''} is held out, so none "
                "is left to train on. Choose more with data.episodes or data.path."
            )
        for episode in group:
            if names[id(episode)] in halved and episode.length > 1:
                cut = episode.length - math.ceil(episode.length / every)
                train.append(episode.take(np.arange(cut)))
                held.append(episode.take(np.arange(cut, episode.length)))
            elif is_held[names[id(episode)]]:
                held.append(episode)
            elif not episode.is_validation:
                train.append(episode)
    return train, held


def _fingerprints(episodes: Iterable[Episode]) -> frozenset[str]:
    return frozenset(episode.fingerprint for episode in episodes)
