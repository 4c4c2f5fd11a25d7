"""Between a robot's own keys and units, and a network's flat, normalised tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastwam.data.chunks import action_chunks
from fastwam.data.episodes import Arrays, Episode
from fastwam.data.normalizer import LinearNormalizer
from fastwam.data.stats import Stats
from fastwam.data.transforms import Transform, build_transforms, undo_transforms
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
            )
            for side, (sizes, min_std) in sides.items()
            if layout.mode is not None
        }

    @cached_property
    def transforms(self) -> tuple[Transform, ...]:
        return build_transforms(self.layout.transforms)

    def samples(self, episodes: Sequence[Episode]) -> Samples:
        """Return every step of `episodes`."""
        inputs = [self.inputs(e.state, e.frames, e.length) for e in episodes]
        chunks = [action_chunks(e, self.layout.horizon, self.transforms) for e in episodes]
        state, frames = (torch.cat(column) for column in zip(*inputs, strict=True))
        return Samples(state, frames, torch.cat([self._join("action", c) for c in chunks]))

    def inputs(
        self, state: Arrays, frames: Mapping[str, np.ndarray], count: int
    ) -> tuple[Tensor, Tensor]:
        """Return the network's state and frames for `count` moments."""
        layout, size = self.layout, self.layout.image_size
        flat = self._join("state", state) if layout.state else torch.zeros(count, 0)
        resized = np.zeros((count, len(layout.cameras), size, size, 3), np.uint8)
        for index, camera in enumerate(layout.cameras):
            if camera not in frames:
                raise InputError(f"The policy needs frames from {camera}, and got none.")
            resized[:, index] = [resize(frame, (size, size)) for frame in frames[camera]]
        return flat[:, : layout.state_dims], torch.from_numpy(resized)

    def actions(self, chunks: Tensor, state: Arrays) -> np.ndarray:
        """Return (B, H, A) in the robot's units, with the keys side by side."""
        parts = self.denormalize(chunks.cpu())
        action = undo_transforms(self.transforms, {k: x.numpy() for k, x in parts.items()}, state)
        return np.concatenate([action[key] for key in self.layout.action], -1, dtype=np.float32)

    def _join(self, side: str, arrays: Arrays) -> Tensor:
        keys = self.layout.state if side == "state" else self.layout.transformed
        return self.normalize(side, {k: torch.tensor(arrays[k], dtype=torch.float32) for k in keys})

    def denormalize(self, chunks: Tensor) -> dict[str, Tensor]:
        """Split the network's actions by key, in the units that the transforms gave them."""
        sizes = self.layout.transformed
        parts = dict(zip(sizes, chunks.split(list(sizes.values()), -1), strict=True))
        if self._normalizers:
            parts = self._normalizers["action"].backward({"action": parts})["action"]
        return parts

    def normalize(self, side: str, parts: dict[str, Tensor]) -> Tensor:
        """Return a side's keys as the network takes them, side by side."""
        if self._normalizers:
            parts = self._normalizers[side].forward({side: parts})[side]
        return torch.cat(list(parts.values()), -1)
