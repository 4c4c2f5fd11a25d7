"""Fits the imitation policy that `init=` names to new data, or says why it does not fit."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from fastwam.config.data import DataSettings
from fastwam.data.chunks import pool
from fastwam.data.episodes import Demonstrations, Episode
from fastwam.data.pooling import Conventions, conformed
from fastwam.data.tasks import stated_tasks
from fastwam.errors import InputError
from fastwam.policies.layout import Layout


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
