"""Between a robot's own keys and units, and a network's flat, normalised tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from fastwam.data.chunks import action_chunks
from fastwam.data.episodes import Arrays, Episode
from fastwam.data.normalizer import LinearNormalizer
from fastwam.data.stats import Stats
from fastwam.data.transforms import Transform, build_transforms
from fastwam.envs.rendering import resize
from fastwam.errors import InputError


@dataclass(frozen=True)
class Layout:
    """What a policy takes and gives. All of it is plain JSON.

    Attributes:
        state: The size of each state key, in order.
        state_dims: How many of those values, from the first, the network sees.
        cameras: The keys of the frames that it sees, resized to `image_size` square.
        action: The size of each action key, in the robot's units.
        transformed: The same after `transforms`.
        mode: The normalizer's, or None for no normalisation.
        cover_actions: Whether the normalizer is widened so that it clamps no action.
    """

    state: dict[str, int]
    state_dims: int
    cameras: list[str]
    image_size: int
    action: dict[str, int]
    transformed: dict[str, int]
    horizon: int
    transforms: list[dict[str, Any]]
    mode: str | None
    exception_mode: dict[str, dict[str, str]]
    min_std: float
    stepwise: bool
    cover_actions: bool = False

    def inputs(self) -> dict[str, spaces.Space[Any]]:
        """Return the space of each state key and of each camera."""
        frame = spaces.Box(0, 255, (self.image_size, self.image_size, 3), np.uint8)
        vectors = {key: spaces.Box(-np.inf, np.inf, (size,)) for key, size in self.state.items()}
        return {**vectors, **dict.fromkeys(self.cameras, frame)}


@dataclass(frozen=True)
class Samples:
    """N moments: state (N, S), frames (N, cameras, size, size, 3), and chunks (N, H, D)."""

    state: Tensor
    frames: Tensor
    chunks: Tensor


class Codec:
    """Applies a `Layout`, with the statistics that its normalizer needs."""

    def __init__(self, layout: Layout, stats: Stats | None) -> None:
        self.layout = layout
        self.stats = stats
        sides = {"state": (layout.state, layout.min_std), "action": (layout.transformed, 0.0)}
        self._normalizers = {
            side: LinearNormalizer(
                {side: [{"key": key, "shape": size} for key, size in sizes.items()]},
                layout.stepwise,
                layout.mode,
                {side: layout.exception_mode.get(side, {})},
                stats or {},
                min_std,  # not for actions, which may be in small units
                layout.cover_actions,
            )
            for side, (sizes, min_std) in sides.items()
            if layout.mode is not None
        }

    @cached_property
    def transforms(self) -> tuple[Transform, ...]:
        return build_transforms(self.layout.transforms)

    def samples(self, episodes: Sequence[Episode]) -> Samples:
        """Return every step of `episodes`."""
        columns = zip(*map(self._episode_samples, episodes), strict=True)
        return Samples(*map(torch.cat, columns))

    def state(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Return the network's (B, S) state from the raw keys."""
        parts = {key: inputs[key] for key in self.layout.state}
        return self._normalize("state", parts)[:, : self.layout.state_dims]

    def denormalize(self, chunks: Tensor) -> Tensor:
        """Return the network's actions in the units that the transforms gave them."""
        sizes = self.layout.transformed
        parts = dict(zip(sizes, chunks.split(list(sizes.values()), -1), strict=True))
        if self._normalizers:
            parts = self._normalizers["action"].backward({"action": parts})["action"]
        return torch.cat(list(parts.values()), -1)

    def _episode_samples(self, episode: Episode) -> tuple[Tensor, Tensor, Tensor]:
        layout, size = self.layout, self.layout.image_size
        state = (
            self.state(_tensors(episode.state)) if layout.state else torch.zeros(episode.length, 0)
        )
        frames = np.zeros((episode.length, len(layout.cameras), size, size, 3), np.uint8)
        for index, camera in enumerate(layout.cameras):
            if camera not in episode.frames:
                raise InputError(f"The policy needs frames from {camera}, and got none.")
            frames[:, index] = resize_frames(episode.frames[camera], size)
        chunks = _tensors(action_chunks(episode, layout.horizon, self.transforms))
        actions = self._normalize("action", {key: chunks[key] for key in layout.transformed})
        return state, torch.from_numpy(frames), actions

    def _normalize(self, side: str, parts: dict[str, Tensor]) -> Tensor:
        if self._normalizers:
            parts = self._normalizers[side].forward({side: parts})[side]
        return torch.cat(list(parts.values()), -1)


def resize_frames(frames: np.ndarray, size: int) -> np.ndarray:
    return np.stack([resize(frame, (size, size)) for frame in frames])


def _tensors(arrays: Arrays) -> dict[str, Tensor]:
    return {key: torch.tensor(rows, dtype=torch.float32) for key, rows in arrays.items()}
