"""Fits the imitation policy that `init=` names to new data, or says why it does not fit."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from fastwam.config.data import DataSettings
from fastwam.config.nodes import Config
from fastwam.config.settings import parse
from fastwam.data.chunks import pool
from fastwam.data.episodes import Demonstrations, Episode
from fastwam.data.pooling import Conventions, conformed
from fastwam.data.readers.series import INTERVENTION
from fastwam.data.tasks import stated_tasks
from fastwam.errors import InputError
from fastwam.policies.layout import Layout
from fastwam.training.data import exclusions

_CORRECTIONS_SHARE = 1 / 3  # of each batch, at least


def conformed_to_parent(
    episodes: Demonstrations, layout: Layout, rate: float | None, settings: DataSettings
) -> Demonstrations:
    """Return the episodes with the parent's order of joints, or refuse what it cannot learn."""
    first, theirs = episodes[0], {"state": layout.state, "action": layout.action}
    if any(list(theirs[side].items()) != list(first.sizes[side].items()) for side in theirs):
        raise InputError(f"The policy in init= has {theirs}, but {first.source} has {first.sizes}.")
    if not set(layout.cameras) <= set(first.frames):
        cameras = f"the cameras {layout.cameras}, but {first.source} has {list(first.frames)}"
        raise InputError(f"The policy in init= sees {cameras}.")
    if (tasks := stated_tasks(episodes))[1:] and not layout.tasks and not settings.task_names:
        settings.refuse(
            "tasks",
            f"The policy in init= takes no task, so it would mix the data's {len(tasks)}, such as "
            f"{tasks[0]!r} and {tasks[1]!r}. data.tasks chooses among them.",
        )
    ranges = {key: np.array(ends) for key, ends in layout.ranges.items()}
    parent = Conventions("The policy in init=", rate, layout.names, ranges)
    sets = [list(each) for _, each in groupby(episodes, lambda episode: episode.about.source)]
    ordered = [episode for each in sets for episode in conformed(each, parent, settings.refuse)]
    return replace(episodes, episodes=ordered)


def with_wider_ranges(layout: Layout, episodes: Sequence[Episode]) -> Layout:
    """Return the parent's layout, with state ranges that cover the new data too."""
    states = pool([episode.state for episode in episodes])
    known = {key: np.vstack([x, *layout.ranges.get(key, ())]) for key, x in states.items()}
    ranges = {key: [x.min(0).tolist(), x.max(0).tolist()] for key, x in known.items()}
    return replace(layout, ranges=ranges)


def emphasis_on_corrections(episodes: Sequence[Episode]) -> np.ndarray | None:
    """Return the steps to draw from, in which corrections repeat until they have their share."""
    lengths = [episode.length for episode in episodes]
    is_corrected = np.repeat(["corrections" in episode.problems for episode in episodes], lengths)
    if not (corrected := is_corrected.sum()):
        return None
    wanted = _CORRECTIONS_SHARE / (1 - _CORRECTIONS_SHARE) * (len(is_corrected) - corrected)
    repeats = np.where(is_corrected, max(round(wanted / corrected), 1), 1)
    return np.repeat(np.arange(len(repeats)), repeats)


def add_parents_data(config: Config, parents: Config) -> None:
    """Pool corrections with the data that the parent learned from, which it would else forget.

    That data keeps its excluded episodes and the checks that it passed over.
    """
    ours, theirs = (parse(DataSettings, each["data"]) for each in (config, parents))
    if not any(map(_has_corrections, ours.paths)) or ours.allows("forgetting"):
        return
    named = {path.resolve(): path for path in (*theirs.paths, *ours.paths)}
    lacking = named.keys() - {path.resolve() for path in ours.paths}
    paths = [*map(str, named.values() if lacking else ours.paths)]
    is_whole = not any(x.episodes or x.mask or x.tasks for x in (ours, theirs))
    if lacking and not (is_whole and all(path.exists() for path in lacking)):
        ours.refuse(
            "forgetting",
            "Corrections alone would make the policy forget its demonstrations. Name those too, as "
            f"in 'data.path=[{','.join(paths)}]'.",
        )
    excluded = dict.fromkeys(
        f"{named[path.resolve()]}:{number}"
        for each in (theirs, ours)
        for path, _, numbers in exclusions(each)
        for number in numbers
    )
    allowed = dict.fromkeys([*(theirs.allow or ()), *(ours.allow or ())])
    config["data"] |= {"path": paths, "exclude": [*excluded], "allow": [*allowed]}


def _has_corrections(path: Path) -> bool:
    info = path / "meta/info.json"
    return info.is_file() and f'"{INTERVENTION}"'.encode() in info.read_bytes()
