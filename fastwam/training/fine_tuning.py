"""Fits the imitation policy that `init=` names to new data, or says why it does not fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from fastwam.data.chunks import pool
from fastwam.data.episodes import Episode
from fastwam.errors import InputError
from fastwam.policies.codec import Codec, LazySamples
from fastwam.training.warm_start import warn_of_clamping

_MOST_CHECKED = 5000  # steps of the data


def require_same_data(codec: Codec, episode: Episode) -> None:
    layout, sizes = codec.layout, episode.sizes
    theirs = {"state": layout.state, "action": layout.action}
    if any(list(theirs[side].items()) != list(sizes[side].items()) for side in theirs):
        raise InputError(f"The policy in init= has {theirs}, but {episode.source} has {sizes}.")
    if not set(layout.cameras) <= set(episode.frames):
        cameras = f"the cameras {layout.cameras}, but {episode.source} has {list(episode.frames)}"
        raise InputError(f"The policy in init= sees {cameras}.")
    for key, names in layout.names.items():
        if (ours := episode.about.names.get(key, names)) != names:
            raise InputError(f"The joints of {key} are {names} in init=, but {ours} in the data.")


def extended_codec(codec: Codec, episodes: Sequence[Episode]) -> Codec:
    """Return the parent's codec, with ranges that cover the new data. Warn of what it clamps."""
    layout, states = codec.layout, pool([episode.state for episode in episodes])
    samples = LazySamples(Codec(replace(layout, cameras=[]), codec.stats), episodes)
    rows = samples.steps.spaced(_MOST_CHECKED)
    normalized = {"action": samples.chunks(rows).flatten(0, 1).numpy()}
    if layout.state:
        seen = codec.seen({key: torch.tensor(x[rows]) for key, x in states.items()})
        normalized["state"] = seen.numpy()
    if layout.mode is not None:
        warn_of_clamping("data", normalized)
    known = {key: np.vstack([x, *layout.ranges.get(key, ())]) for key, x in states.items()}
    ranges = {key: [x.min(0).tolist(), x.max(0).tolist()] for key, x in known.items()}
    return Codec(replace(layout, ranges=ranges), codec.stats)
