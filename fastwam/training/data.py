"""From the `data` config to episodes, transforms and statistics."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fastwam.config.data import DataSettings
from fastwam.data.cache import cached_stats
from fastwam.data.chunks import action_chunks
from fastwam.data.episodes import Arrays, Demonstrations, Episode
from fastwam.data.imported import adopt_stats
from fastwam.data.readers import load_episodes
from fastwam.data.stats import Stats, compute_stats, content_digest
from fastwam.data.stats_file import load_stats
from fastwam.data.transforms import Transform, build_transforms
from fastwam.errors import InputError, suggest

_HOLD_OUT_EVERY = 5

T = TypeVar("T")


class DataDigest:
    """The part that keeps a run from resuming on other data.

    Args:
        frames: Those that the run looks at.
    """

    def __init__(
        self,
        settings: DataSettings,
        episodes: Sequence[Episode] | None,
        frames: Iterable[np.ndarray] = (),
    ) -> None:
        self._path, self._episodes, digest = settings.path, episodes, hashlib.sha256()
        for episode in episodes or ():
            sides = (episode.state, episode.action, episode.final_state or {})
            digest.update(repr((episode.sizes, episode.length, episode.terminated)).encode())
            for rows in (*(x for side in sides for x in side.values()), episode.reward):
                digest.update(b"" if rows is None else rows.tobytes())
        for pixels in frames:
            digest.update(np.ascontiguousarray(pixels).data)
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


def load_data(settings: DataSettings) -> Demonstrations:
    """Return the chosen episodes of every path, with the chosen keys in the order given."""
    if settings.embodiments:
        raise InputError("Only `fastwam stats` takes data.embodiments. Set data.path instead.")
    if not settings.paths:
        raise InputError("data.path= is required.")
    sets = [(path, load_episodes(path)) for path in settings.paths]
    episodes = [
        _with_keys(episode, settings)
        for path, loaded in sets
        for episode in choose(path, loaded, settings.episodes)
    ]
    if settings.previous_action:
        episodes = [episode.with_previous_action() for episode in episodes]
    pooled = Demonstrations(episodes, [loaded.env for _, loaded in sets])
    action_chunks(pooled[0], 1, make_transforms(settings))  # refuses transforms that do not fit
    return pooled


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
    """Return the episodes to fit on, and one in `every` to test on, or else the last.

    A single episode gives up its end instead.
    """
    if len(episodes) == 1:
        (only,) = episodes
        if only.length < 2:
            raise InputError(f"{only.source} has a single step, so nothing can be held out.")
        cut = only.length - math.ceil(only.length / every)
        return [_part(only, slice(cut))], [_part(only, slice(cut, None))]
    held = held_out_indices(len(episodes), every)
    return [e for i, e in enumerate(episodes) if i not in held], [episodes[i] for i in held]


def split_episodes(episodes: Sequence[Episode]) -> tuple[list[Episode], list[Episode]]:
    """Return the episodes to fit, and those to judge by where there is no simulator."""
    fitting, held = hold_out(episodes, _HOLD_OUT_EVERY)
    if all(episode.length < 2 for episode in held):
        raise InputError("The data is too short to hold any out: no episode has two steps.")
    return fitting, held


def select_rows(arrays: Arrays, index: slice | np.ndarray) -> Arrays:
    return {key: rows[index] for key, rows in arrays.items()}


def choose(path: Path, episodes: Sequence[T], chosen: int | list[int] | None) -> list[T]:
    """Apply `data.episodes` to what `path` holds."""
    if chosen is None:
        return list(episodes)
    if (chosen - 1 if isinstance(chosen, int) else max(chosen)) >= len(episodes):
        raise InputError(f"data.episodes={chosen}, but {path} has {len(episodes)} episodes.")
    return [episodes[index] for index in (range(chosen) if isinstance(chosen, int) else chosen)]


def _part(episode: Episode, steps: slice) -> Episode:
    return Episode(select_rows(episode.action, steps), select_rows(episode.state, steps))


def _with_keys(episode: Episode, settings: DataSettings) -> Episode:
    def select(arrays: Arrays, keys: list[Any] | None, setting: str) -> Arrays:
        names = list(arrays) if keys is None else [str(key) for key in keys]
        for name in names:
            if name not in arrays:
                hint = suggest(name, arrays)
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
