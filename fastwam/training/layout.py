"""Decides what an imitation policy reads of its data, and through which statistics."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from fastwam.config.data import DataSettings
from fastwam.config.settings import TrainSettings
from fastwam.data.chunks import action_chunks
from fastwam.data.episodes import Episode
from fastwam.data.stats import SIDES, Stats
from fastwam.data.tasks import distinct_tasks, stated_tasks, task_id
from fastwam.errors import InputError, require_count, require_number, suggest
from fastwam.policies.chunk_network import takes_tokens
from fastwam.policies.layout import Layout
from fastwam.policies.preprocessor import Preprocessor
from fastwam.policies.stored import network_parts
from fastwam.runs.files import read_json
from fastwam.training.data import data_stats, make_transforms, read_stats

log = logging.getLogger(__name__)

LAYOUT_KEYS = ("frames", "image_size", "state_dims")
_LEAST_IMAGE_SIZE = 24  # below this, the encoder's feature maps have no positions left
_MOST_IMAGE_SIZE = 2048
_USUAL_CHANGE = 1 / 3  # what a state value's change over one step is scaled to
_MOST_GAIN = 30.0  # or a sensor's noise would be enlarged like motion


def make_layout(
    settings: TrainSettings, episodes: Sequence[Episode], env_tasks: Sequence[str]
) -> Layout:
    algo, normalizer, first = settings.algo, settings.normalizer, episodes[0]
    sizes = first.sizes
    cameras = _cameras(algo["frames"], first)
    state_dims = _state_dims(settings, sum(sizes["state"].values()), bool(cameras))
    for key in normalizer.exception_mode:
        if key not in (known := {*sizes["state"], *sizes["action"]}):
            raise InputError(f"normalizer.exception_mode has {key}. {suggest(key, known)}")

    chunks = action_chunks(first, 1, make_transforms(settings.data))
    names = {key: x for episode in reversed(episodes) for key, x in episode.about.names.items()}
    return Layout(
        state=sizes["state"],
        state_dims=state_dims,
        cameras=cameras,
        image_size=_image_size(algo["image_size"]),
        action=sizes["action"],
        transformed={key: rows.shape[-1] for key, rows in chunks.items()},
        horizon=settings.data.horizon,
        transforms=settings.data.transforms or [],
        # Over data that stays the same, running moments end as its mean and deviation.
        mode="z-score" if normalizer.mode == "running" else normalizer.mode,
        exception_mode={
            side: {k: mode for k, mode in normalizer.exception_mode.items() if k in sizes[side]}
            for side in SIDES
        },
        min_std=normalizer.min_std,
        stepwise=normalizer.stepwise,
        cover_actions=_covers_actions(settings),
        history=settings.data.history,
        angles=[i for i in _angles(settings.data.angles or (), episodes) if i < state_dims],
        tasks=_tasks(settings.data, episodes, env_tasks),
        names={key: x for key, x in names.items() if key in first.state | first.action},
    )


def fitted_preprocessor(
    layout: Layout, stats: Stats | None, episodes: Sequence[Episode]
) -> Preprocessor:
    """Return the preprocessor of `layout`, with what that takes from the episodes to fit."""
    ranges = {
        key: [end([end(e.state[key], 0) for e in episodes], 0).tolist() for end in (np.min, np.max)]
        for key in layout.state
    }
    preprocessor = Preprocessor(replace(layout, ranges=ranges), stats)
    if layout.history > 1 and layout.state:
        states = ({key: torch.tensor(x) for key, x in e.state.items()} for e in episodes)
        squares = sum(
            preprocessor.normalize_state(state).diff(dim=0).square().sum(0) for state in states
        )
        usual = torch.as_tensor(squares / sum(episode.length for episode in episodes)).sqrt()
        gains = (_USUAL_CHANGE / usual).clamp(max=_MOST_GAIN)
        preprocessor.layout = replace(preprocessor.layout, change_gains=gains.tolist())
    return preprocessor


def imitation_stats(
    settings: TrainSettings, layout: Layout, episodes: Sequence[Episode]
) -> Stats | None:
    """Return the statistics from a file, from the tokenizer's folder, or else from the data."""
    normalizer, path = settings.normalizer, settings.normalizer.stats
    if settings.tokenizer.path is not None:
        if not takes_tokens(network_parts(settings.algo).get("head")):
            raise InputError("tokenizer.path is set, but only algo=bc_tokens uses tokens.")
        path = path or _tokenizers_stats(Path(settings.tokenizer.path).expanduser(), layout)
    if layout.mode is None:
        if path is not None:
            raise InputError("normalizer.stats is set, but normalizer=none uses no statistics.")
        return None
    if path is not None:
        return read_stats(path, episodes, settings.data)
    return data_stats(settings.data, episodes, normalizer.cache_dir, normalizer.strict_cache)


def observed_space(layout: Layout) -> spaces.Space[Any]:
    """Return the observations of a robot that is known only by its data."""
    parts = layout.inputs()
    is_flat = len(parts) == 1 and not layout.cameras
    return next(iter(parts.values())) if is_flat else spaces.Dict(list(parts.items()))


def _cameras(frames: Any, episode: Episode) -> list[str]:
    if not isinstance(frames, bool | list):
        raise InputError(f"algo.frames must be true, false or a list of cameras, not {frames!r}.")
    unread = episode.about.unread_cameras()
    if frames and not episode.frames:
        raise InputError(
            f"algo.frames is set, but {episode.source} has no frames. {unread}".strip()
        )
    if frames is True and unread:
        log.warning("%s", unread)
    cameras = list(episode.frames) if frames is True else [str(name) for name in frames or ()]
    for name in cameras:
        if name not in episode.frames:
            raise InputError(f"algo.frames lists {name}. {suggest(name, episode.frames)} {unread}")
    return cameras


def _covers_actions(settings: TrainSettings) -> bool:
    """A tokenizer that was fitted earlier needs chunks that are normalised as its own were."""
    folder = settings.tokenizer.path
    if folder is None or not (file := Path(folder, "normalizer.json").expanduser()).exists():
        return settings.normalizer.cover_actions
    return bool(read_json(file).get("cover_actions", False))  # format 1 did not


def _tokenizers_stats(folder: Path, layout: Layout) -> str | None:
    """A tokenizer suits chunks that are normalised as its own were, if it says how that was."""
    if not (folder / "normalizer.json").exists():
        return None
    theirs = read_json(folder / "normalizer.json")
    fitted = (theirs["mode"], theirs["transforms"] or [], False)
    if fitted != (ours := (layout.mode, layout.transforms, layout.stepwise)):
        raise InputError(
            f"The tokenizer in {folder} was fitted with the mode, transforms and stepwise "
            f"{fitted}, but this run has {ours}."
        )
    return str(folder / "stats.json")


def _image_size(size: Any) -> Any:
    if isinstance(size, list) and len(size) != 2:
        raise InputError(f"algo.image_size must be one side or [width, height], not {size}.")
    for side in size if isinstance(size, list) else [size]:
        require_count("algo.image_size", side, least=_LEAST_IMAGE_SIZE)
        require_number("algo.image_size", side, _LEAST_IMAGE_SIZE, _MOST_IMAGE_SIZE)
    return size


def _state_dims(settings: TrainSettings, available: int, has_frames: bool) -> int:
    key, dims = "algo.state_dims", settings.algo["state_dims"]
    if dims is None and has_frames:
        key, dims = "data.proprioception", settings.data.proprioception
    dims = available if dims is None else dims
    require_count(key, dims, least=0)
    if dims > available:
        raise InputError(f"{key}={dims}, but the data's state has {available}.")
    if not dims and not has_frames:
        raise InputError("The policy would see nothing: there is no state, and algo.frames is off.")
    return int(dims)


def _angles(listed: Sequence[Any], episodes: Sequence[Episode]) -> list[int]:
    available = sum(episodes[0].sizes["state"].values())
    for index in listed:
        require_count("A number in data.angles", index, least=0)
        if index >= available:
            raise InputError(f"data.angles lists {index}, but the state has {available} values.")
    return sorted(set(listed))


def _tasks(data: DataSettings, episodes: Sequence[Episode], env_tasks: Sequence[str]) -> list[str]:
    """Return the tasks that the policy is told apart, if it is told any."""
    stated = {task_id(task) for task in stated_tasks(episodes)}
    differ = len(stated) > 1 and all(task_id(task) in stated for task in env_tasks)
    if not (env_tasks[1:] or data.by_task or (differ and data.by_task is None)):
        return []
    if unnamed := [episode for episode in episodes if not episode.task]:
        raise InputError(
            f"The policy is to be told its task, but {unnamed[0].source} names no task. "
            "data.exclude leaves episodes out, and data.by_task=false trains one policy on all."
        )
    tasks = distinct_tasks(episode.task for episode in episodes)
    log.info("The policy is told which of %d tasks to do.", len(tasks))
    return tasks
