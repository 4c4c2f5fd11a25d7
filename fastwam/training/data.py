"""From the `data` config to episodes, transforms and statistics."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from fastwam.config.data import DataSettings
from fastwam.data import curation
from fastwam.data.cache import cached_stats
from fastwam.data.chunks import action_chunks
from fastwam.data.episodes import Arrays, Demonstrations, EnvSettings, Episode
from fastwam.data.pooling import pooled
from fastwam.data.readers import read_episodes
from fastwam.data.readers.selection import Selection
from fastwam.data.stats import Stats, compute_stats, content_digest
from fastwam.data.stats_file import load_stats
from fastwam.data.stats_import import adopt_stats
from fastwam.data.tasks import distinct_tasks, find_task, split_by_task, stated_tasks, task_id
from fastwam.data.transforms import Transform, build_transforms
from fastwam.errors import InputError, suggest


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


def load_data(
    settings: DataSettings, with_validation: bool = False, env_tasks: Sequence[str] = ()
) -> Demonstrations:
    """Return the chosen episodes of every path, pooled and curated.

    Args:
        with_validation: Add the episodes that a set marks for validation, if they were not chosen.
        env_tasks: Those that the policy is to do in an env. It then needs no validation episodes.
    """
    episodes = curate(read_pooled(settings, with_validation), settings, env_tasks)
    curation.log_decisions(episodes)
    return episodes


def curate(
    episodes: Demonstrations, settings: DataSettings, env_tasks: Sequence[str] = ()
) -> Demonstrations:
    """Decide what of each episode is used. Its `problems` then say what was done to it."""
    if env_tasks:
        episodes = episodes.without("validation", lambda e: "marked so" * e.is_validation)
    episodes = _choose_tasks(episodes, settings, env_tasks)
    if not settings.allows("failures"):
        episodes = curation.without_failures(episodes)
    used = list(episodes)
    if not settings.allows("corrections"):
        used = [part for episode in used for part in curation.corrections_of(episode)]
    if not settings.allows("glitches"):
        used = curation.without_glitches(used)
    if not settings.allows("pauses"):
        used = curation.without_pauses(used)
    if settings.previous_action:
        used = [episode.with_previous_action() for episode in used]
    episodes = replace(episodes, episodes=used)
    action_chunks(episodes[0], 1, make_transforms(settings))  # refuses transforms that do not fit
    return episodes


def read_pooled(settings: DataSettings, with_validation: bool) -> Demonstrations:
    if settings.embodiments:
        raise InputError("Only `fastwam stats` takes data.embodiments. Set data.path instead.")
    if not settings.paths:
        raise InputError("data.path= is required.")
    keys = ([str(key) for key in x or ()] for x in (settings.state_keys, settings.action_keys))
    common = Selection(settings.episodes, (), settings.mask, with_validation, *keys)  # type: ignore[arg-type]
    sets = [
        read_episodes(path, replace(common, version=settings.version, exclude=numbers, label=label))
        for path, label, numbers in exclusions(settings)
    ]
    chosen = [[_with_keys(episode, settings) for episode in each] for each in sets]
    Demonstrations([each[0] for each in chosen])  # refuses other keys and sizes
    if sets[1:]:
        named = zip(chosen, sets, settings.paths, strict=True)
        chosen = [_with_tasks(each, read.env, path, settings) for each, read, path in named]
    if settings.version > 2:
        chosen = pooled(chosen, settings.refuse)
    episodes = [curation.fingerprinted(episode) for each in chosen for episode in each]
    if settings.version < 3:  # whose split took copies of a recording for different ones
        copies: dict[str, Iterator[int]] = defaultdict(count)
        suffixes = ["+" * next(copies[episode.fingerprint]) for episode in episodes]
        pairs = zip(episodes, suffixes, strict=True)
        episodes = [replace(e, fingerprint=e.fingerprint + suffix) for e, suffix in pairs]
    return Demonstrations(episodes, [each.env for each in sets])


def _with_tasks(
    episodes: list[Episode], env: EnvSettings | None, path: Path, settings: DataSettings
) -> list[Episode]:
    """Give a pooled episode that names no task that of its env, or else its file's name."""
    task = recorded_task(env) if env and settings.version > 2 else None
    about = replace(episodes[0].about, names_tasks=task is not None)
    return [e if e.task else replace(e, task=task or path.stem, about=about) for e in episodes]


def recorded_task(recorded: EnvSettings) -> str | None:
    task = recorded["env"].get("task") or recorded["env"].get("id")
    return task if isinstance(task, str) else None


def _choose_tasks(
    episodes: Demonstrations, settings: DataSettings, env_tasks: Sequence[str]
) -> Demonstrations:
    if settings.version > 2 and (settings.by_task is not False or settings.task_names):
        episodes = replace(episodes, episodes=[part for e in episodes for part in split_by_task(e)])
    tasks, stated = distinct_tasks(episode.task for episode in episodes), stated_tasks(episodes)
    if settings.task_names:
        return curation.of_tasks(
            episodes, [tasks[find_task(x, tasks)] for x in settings.task_names]
        )
    if not env_tasks or settings.by_task or settings.allows("tasks"):
        return episodes
    if {*map(task_id, env_tasks)} & {*map(task_id, tasks)}:
        return curation.of_tasks(episodes, [*env_tasks, None, *(set(tasks) - set(stated))])
    if stated[1:] and not env_tasks[1:] and settings.by_task is None:
        raise InputError(
            f"data.path={settings.path} has {len(stated)} tasks, such as {stated[0]!r} and "
            f"{stated[1]!r}, and none is called {env_tasks[0]}. Choose the env's with data.tasks, "
            "or set data.by_task=false if they all mean it."
        )
    return episodes


def exclusions(settings: DataSettings) -> list[tuple[Path, str, list[int]]]:
    """Return each path, what names it in `data.exclude`, and the numbers that are listed for it."""
    paths = settings.paths
    are_distinct = len({path.name for path in paths}) == len(paths)
    labels = [f"{path.name if are_distinct else path}:" if paths[1:] else "" for path in paths]
    numbers: list[list[int]] = [[] for _ in paths]
    for entry in settings.exclude or ():
        name, _, number = str(entry).rpartition(":")
        named = Path(name).expanduser().resolve()
        meant = [i for i, x in enumerate(paths) if name in ("", x.name) or named == x.resolve()]
        if len(meant) != 1 or not number.isdecimal():
            forms = " or ".join(f"{label}3" for label in labels)
            raise InputError(
                f"data.exclude lists {entry}. Name an episode by its number, as {forms}."
            )
        numbers[meant[0]].append(int(number))
    return list(zip(paths, labels, numbers, strict=True))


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
    """Return a file's statistics under the data's keys, or refuse them if they do not fit it."""
    transforms = make_transforms(settings)
    return adopt_stats(load_stats(path), str(path), episodes, settings.horizon, transforms)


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
