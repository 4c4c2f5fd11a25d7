"""From the `data` config to episodes, transforms and statistics."""

import hashlib
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from fastwam.config.data import DataSettings
from fastwam.data.cache import cached_stats
from fastwam.data.chunks import action_chunks
from fastwam.data.episodes import Arrays, Demonstrations, Episode
from fastwam.data.imported import adopt_stats
from fastwam.data.pooling import compare_sets
from fastwam.data.readers import read_episodes
from fastwam.data.readers.selection import Selection
from fastwam.data.stats import Stats, compute_stats, content_digest
from fastwam.data.stats_file import load_stats
from fastwam.data.tasks import of_tasks, task_indices
from fastwam.data.transforms import Transform, build_transforms
from fastwam.errors import InputError, suggest

log = logging.getLogger(__name__)

_HOLD_OUT_EVERY = 5


class DataDigest:
    """The part that keeps a run from resuming on other data.

    Args:
        more: What else the run takes from the data, such as its frames' digests.
    """

    def __init__(
        self,
        settings: DataSettings,
        episodes: Sequence[Episode] | None,
        more: Iterable[bytes] = (),
    ) -> None:
        self._path, self._episodes, digest = settings.path, episodes, hashlib.sha256()
        for episode in episodes or ():
            sides = (episode.state, episode.action, episode.final_state or {})
            digest.update(repr((episode.sizes, episode.length, episode.terminated)).encode())
            for rows in (*(x for side in sides for x in side.values()), episode.reward):
                digest.update(b"" if rows is None else rows.tobytes())
        digest.update(b"".join(more))
        self._digest = digest.hexdigest()

    def state_dict(self) -> dict[str, str]:
        return {"digest": self._digest}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Format 1 has the digest of the states and the actions alone."""
        is_old = "content_digest" in state
        old = self._episodes and content_digest(self._episodes) if is_old else None
        if state != ({"content_digest": old} if is_old else self.state_dict()):
            raise InputError(f"data.path={self._path} no longer holds this run's data.")


def split_embodiments(settings: DataSettings) -> dict[str, DataSettings]:
    """Return each embodiment's settings. What it does not set comes from `data` itself."""
    if settings.embodiments and settings.paths:
        raise InputError("Set data.path to pool data sets or data.embodiments to keep them apart.")
    known = [entry.name for entry in fields(DataSettings) if entry.name != "embodiments"]
    for name, own in settings.embodiments.items():
        if not isinstance(own, dict) or own.get("path") is None:
            raise InputError(f"data.embodiments.{name}.path= is required.")
        for key in own:
            if key not in known:
                hint = suggest(key, known)
                raise InputError(f"data.embodiments.{name}.{key} is not a setting. {hint}")
    return {
        name: replace(settings, embodiments={}, **own) for name, own in settings.embodiments.items()
    }


def load_data(settings: DataSettings, with_validation: bool = False) -> Demonstrations:
    """Return the chosen episodes of every path, with the chosen keys in the order given.

    `with_validation` adds the episodes that a set marks for validation, if they were not chosen.
    """
    if settings.embodiments:
        raise InputError("Only `fastwam stats` takes data.embodiments. Set data.path instead.")
    if not settings.paths:
        raise InputError("data.path= is required.")
    keys = ([str(key) for key in x or ()] for x in (settings.state_keys, settings.action_keys))
    common = Selection(settings.episodes, (), settings.mask, with_validation, *keys)  # type: ignore[arg-type]
    sets = [
        read_episodes(path, replace(common, version=settings.version, exclude=numbers, label=label))
        for path, label, numbers in _exclusions(settings)
    ]
    chosen = [[_with_keys(episode, settings) for episode in each] for each in sets]
    if len(sets) > 1:  # an episode that names no task has its file's name for one
        named = zip(chosen, settings.paths, strict=True)
        chosen = [[replace(e, task=e.task or path.stem) for e in each] for each, path in named]
    episodes = list(Demonstrations([episode for each in chosen for episode in each]))
    if settings.task_names:
        episodes = of_tasks(episodes, settings.task_names)
    compare_sets(chosen, may_refuse=settings.version > 1)
    if settings.previous_action:
        episodes = [episode.with_previous_action() for episode in episodes]
    pooled = Demonstrations(episodes, [each.env for each in sets])
    action_chunks(pooled[0], 1, make_transforms(settings))  # refuses transforms that do not fit
    return pooled


def _exclusions(settings: DataSettings) -> list[tuple[Path, str, list[int]]]:
    """Return each path, what names it in `data.exclude`, and the numbers that are listed for it."""
    paths = settings.paths
    are_distinct = len({path.name for path in paths}) == len(paths)
    labels = [f"{path.name if are_distinct else path}:" if paths[1:] else "" for path in paths]
    numbers: list[list[int]] = [[] for _ in paths]
    for entry in settings.exclude or ():
        name, _, number = str(entry).rpartition(":")
        meant = [i for i, path in enumerate(paths) if name in ("", path.name) or Path(name) == path]
        if len(meant) != 1 or not number.isdecimal():
            forms = " or ".join(f"{label}3" for label in labels)
            raise InputError(
                f"data.exclude lists {entry}. Name an episode by its number, as {forms}."
            )
        numbers[meant[0]].append(int(number))
    return list(zip(paths, labels, numbers, strict=True))


def without_validation(episodes: Demonstrations) -> Demonstrations:
    """Return the episodes to learn from, where an env does the judging."""
    if count := sum(episode.is_validation for episode in episodes):
        log.info("Leaving out %d episodes that the data marks for validation.", count)
    return replace(episodes, episodes=[e for e in episodes if not e.is_validation])


def make_transforms(settings: DataSettings) -> tuple[Transform, ...]:
    return build_transforms(settings.transforms or ())


def data_stats(
    settings: DataSettings, episodes: Sequence[Episode], cache_dir: str | Path, strict: bool
) -> Stats:
    """Return the statistics of exactly `episodes`, through the cache."""
    transforms = make_transforms(settings)
    inputs = {
        "content": content_digest(episodes),
        "horizon": settings.horizon,
        "transforms": [repr(transform) for transform in transforms],
    }
    return cached_stats(
        Path(cache_dir).expanduser(),
        inputs,
        lambda: compute_stats(episodes, settings.horizon, transforms),
        strict,
    )


def read_stats(path: str | Path, episodes: Sequence[Episode], settings: DataSettings) -> Stats:
    """Return a file's statistics under the data's keys, with a warning if they do not fit it."""
    transforms = make_transforms(settings)
    return adopt_stats(load_stats(path), str(path), episodes, settings.horizon, transforms)


def held_out_indices(count: int, every: int) -> range:
    """Return one index in `every`, or else the last."""
    return range(min(every, count) - 1, count, every)


def hold_out(episodes: Sequence[Episode], every: int) -> tuple[list[Episode], list[Episode]]:
    """Return the episodes to fit on, and those to test on.

    They are the ones marked for validation, or else one in `every`, or else the last. A single
    episode gives up its end instead.
    """
    if marked := [episode for episode in episodes if episode.is_validation]:
        return [episode for episode in episodes if not episode.is_validation], marked
    if len(episodes) == 1:
        (only,) = episodes
        if only.length < 2:
            raise InputError(f"{only.source} has a single step, so nothing can be held out.")
        cut = only.length - math.ceil(only.length / every)
        return [only.take(np.arange(cut))], [only.take(np.arange(cut, only.length))]
    held = held_out_indices(len(episodes), every)
    return [e for i, e in enumerate(episodes) if i not in held], [episodes[i] for i in held]


def split_episodes(
    episodes: Sequence[Episode], tasks: Sequence[str] = ()
) -> tuple[list[Episode], list[Episode]]:
    """Return the episodes to fit, and those to judge by where there is no simulator.

    Each of `tasks` is split by itself, so that none is left with nothing to fit.
    """
    groups = [episodes]
    if tasks and not any(episode.is_validation for episode in episodes):
        indices = task_indices(episodes, tasks)
        groups = [list(compress(episodes, indices == task)) for task in np.unique(indices)]
    splits = [hold_out(group, _HOLD_OUT_EVERY) for group in groups]
    fitting, held = ([e for split in splits for e in split[side]] for side in (0, 1))
    if all(episode.length < 2 for episode in held):
        raise InputError("The data is too short to hold any out: no episode has two steps.")
    return fitting, held


def select_rows(arrays: Arrays, index: slice | np.ndarray) -> Arrays:
    return {key: rows[index] for key, rows in arrays.items()}


def _with_keys(episode: Episode, settings: DataSettings) -> Episode:
    def select(arrays: Arrays, keys: list[Any] | None, setting: str) -> Arrays:
        names = list(arrays) if keys is None else [str(key) for key in keys]
        for name in names:
            if name not in arrays:
                hint = suggest(name, [*arrays, *episode.about.other_columns])
                raise InputError(f"{setting} lists {name}, which {episode.source} lacks. {hint}")
        return {name: arrays[name] for name in names}

    state = select(episode.state, settings.state_keys, "data.state_keys")
    final = episode.final_state
    return replace(
        episode,
        action=select(episode.action, settings.action_keys, "data.action_keys"),
        state=state,
        final_state=None if final is None else {key: final[key] for key in state},
    )
