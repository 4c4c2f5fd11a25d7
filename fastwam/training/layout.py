"""Decides what an imitation policy reads of its data, and through which statistics."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from fastwam.config.settings import TrainSettings
from fastwam.data.chunks import action_chunks
from fastwam.data.episodes import Episode
from fastwam.data.stats import SIDES, Stats
from fastwam.errors import InputError, require_count, suggest
from fastwam.policies.codec import Layout
from fastwam.runs.files import read_json
from fastwam.runs.machine import require_memory
from fastwam.training.data import data_stats, make_transforms, read_stats

log = logging.getLogger(__name__)

LAYOUT_KEYS = ("frames", "image_size", "state_dims")
_LEAST_IMAGE_SIZE = 24  # below this, the encoder's feature maps have no positions left


def make_layout(settings: TrainSettings, episodes: Sequence[Episode]) -> Layout:
    algo, normalizer, first = settings.algo, settings.normalizer, episodes[0]
    sizes = first.sizes
    available = sum(sizes["state"].values())
    state_dims = available if algo["state_dims"] is None else algo["state_dims"]
    require_count("algo.state_dims", state_dims, least=0)
    require_count("algo.image_size", algo["image_size"], least=_LEAST_IMAGE_SIZE)
    if state_dims > available:
        raise InputError(f"algo.state_dims={state_dims}, but the data's state has {available}.")
    cameras = _cameras(algo["frames"], first)
    if not state_dims and not cameras:
        raise InputError("The policy would see nothing: there is no state, and algo.frames is off.")
    for key in normalizer.exception_mode:
        if key not in (known := {*sizes["state"], *sizes["action"]}):
            raise InputError(f"normalizer.exception_mode has {key}. {suggest(key, known)}")

    chunks = action_chunks(first, 1, make_transforms(settings.data))
    layout = Layout(
        state=sizes["state"],
        state_dims=state_dims,
        cameras=cameras,
        image_size=algo["image_size"],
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
    )
    _require_memory(layout, sum(episode.length for episode in episodes))
    return layout


def imitation_stats(
    settings: TrainSettings, layout: Layout, episodes: Sequence[Episode]
) -> Stats | None:
    """Return the statistics from a file, from the tokenizer's folder, or else from the data."""
    normalizer, path = settings.normalizer, settings.normalizer.stats
    if settings.tokenizer.path is not None:
        if settings.algo["transformer"] is None:
            raise InputError("tokenizer.path is set, but only algo=bc_tokens uses tokens.")
        path = path or _tokenizers_stats(Path(settings.tokenizer.path).expanduser(), layout)
    if layout.mode is None:
        if path is not None:
            raise InputError("normalizer.stats is set, but normalizer=none uses no statistics.")
        return None
    if path is not None:
        return read_stats(path, episodes, settings.data)
    return data_stats(settings.data, episodes, normalizer.cache_dir, normalizer.strict_cache)


def data_spaces(layout: Layout) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    """Return the spaces of a robot that is known only by its data."""
    parts = layout.inputs()
    is_flat = len(parts) == 1 and not layout.cameras
    observations = next(iter(parts.values())) if is_flat else spaces.Dict(list(parts.items()))
    return observations, spaces.Box(-np.inf, np.inf, (sum(layout.action.values()),))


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


def _require_memory(layout: Layout, steps: int) -> None:
    frames = len(layout.cameras) * 3 * layout.image_size**2
    # Each array is held twice while the episodes' parts are joined.
    needed = 2 * steps * (frames + 4 * layout.horizon * sum(layout.transformed.values()))
    require_memory("The data", needed, "Lower data.episodes, data.horizon or algo.image_size.")
