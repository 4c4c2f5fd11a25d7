"""Between a robot's own keys and units, and a network's flat, normalised tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fastwam.data.episodes import Arrays, Episode
from fastwam.data.frame_cache import with_scaled_frames
from fastwam.data.normalizer import CLAMP, LinearNormalizer
from fastwam.data.stats import Stats
from fastwam.data.steps import Steps
from fastwam.data.tasks import task_indices
from fastwam.data.transforms import Transform, apply_transforms, build_transforms
from fastwam.policies.layout import Layout

_ALL = slice(None)


@dataclass(frozen=True)
class Samples:
    """N moments, as the network takes them.

    Attributes:
        state: (N, S).
        frames: (N, cameras * history, height, width, 3), camera by camera.
        chunks: (N, H, D).
        tasks: (N,) indices, if the policy has tasks.
    """

    state: Tensor
    frames: Tensor
    chunks: Tensor
    tasks: Tensor | None = None

    def __len__(self) -> int:
        return len(self.chunks)

    def __getitem__(self, rows: np.ndarray) -> "Samples":
        tasks = None if self.tasks is None else self.tasks[rows]
        return Samples(self.state[rows], self.frames[rows], self.chunks[rows], tasks)


class Preprocessor:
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
        """Return every step of `episodes`, in memory."""
        every = LazySamples(self, episodes)
        return every[np.arange(len(every))]

    def cut(
        self, steps: Steps, rows: np.ndarray, tasks: np.ndarray | None, share: slice = _ALL
    ) -> Samples:
        """Return the samples at `rows`, with the frames of a `share`. `tasks` is by episode."""
        layout = self.layout
        states = steps.observations(rows, layout.history)
        vectors = _tensors({key: states[key] for key in layout.state})
        views = steps.frames(rows[share], layout.history, layout.cameras).values()
        no_frames = torch.zeros((len(rows), 0, *reversed(layout.resolution), 3), dtype=torch.uint8)
        return Samples(
            self.state(vectors) if vectors else torch.zeros(len(rows), 0),
            torch.cat([*map(torch.from_numpy, views)], 1) if views else no_frames,
            self.chunks(steps, rows),
            None if tasks is None else torch.tensor(tasks[steps.owners(rows)]),
        )

    def chunks(self, steps: Steps, rows: np.ndarray) -> Tensor:
        state = {key: x[rows] for key, x in steps.state.items()}
        return self.normalize(steps.chunks(rows, self.layout.horizon), state)

    def normalize_state(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Return what the network sees of each raw state: (..., `layout.seen_dims`)."""
        layout = self.layout
        parts = {key: inputs[key] for key in layout.state}
        values = self._normalize("state", parts)[..., : layout.state_dims]
        if not layout.angles:
            return values
        others = [index for index in range(layout.state_dims) if index not in layout.angles]
        angles = torch.cat(list(parts.values()), -1)[..., layout.angles]
        return torch.cat([values[..., others], angles.sin(), angles.cos()], -1)

    def state(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Return the network's (B, S) state from the raw keys, (B, history, D) or (B, D).

        Earlier states differ little from the newest, so it gets those differences, enlarged.
        """
        seen = self.normalize_state(inputs)
        if self.layout.history == 1:
            return seen.flatten(1)
        changes = (seen[:, -1:] - seen[:, :-1]) * seen.new_tensor(self.layout.change_gains or 1)
        return torch.cat([seen[:, -1], changes.clamp(-CLAMP, CLAMP).flatten(1)], -1)

    def normalize(self, chunks: Arrays, state: Arrays) -> Tensor:
        """Return the network's (B, H, D) targets for raw chunks that begin in `state`."""
        moved = _tensors(apply_transforms(self.transforms, chunks, state))
        return self._normalize("action", {key: moved[key] for key in self.layout.transformed})

    def denormalize(self, chunks: Tensor) -> dict[str, Tensor]:
        """Return the network's actions by key, in the units that the transforms gave them."""
        sizes = self.layout.transformed
        parts = dict(zip(sizes, chunks.split(list(sizes.values()), -1), strict=True))
        if self._normalizers:
            parts = self._normalizers["action"].backward({"action": parts})["action"]
        return parts

    def _normalize(self, side: str, parts: dict[str, Tensor]) -> Tensor:
        if self._normalizers:
            parts = self._normalizers[side].forward({side: parts})[side]
        return torch.cat(list(parts.values()), -1)


class LazySamples:
    """Every step of some episodes. It makes the `Samples` of a batch when that is drawn."""

    def __init__(self, preprocessor: Preprocessor, episodes: Sequence[Episode]) -> None:
        self._preprocessor, layout = preprocessor, preprocessor.layout
        self.steps = Steps(with_scaled_frames(episodes, layout.cameras, layout.resolution))
        self._tasks = task_indices(episodes, layout.tasks) if layout.tasks else None

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, rows: np.ndarray) -> Samples:
        return self._preprocessor.cut(self.steps, rows, self._tasks)

    def sharing_frames(self, rows: np.ndarray, share: slice) -> Samples:
        """Return the samples at `rows`, of which only a `share` have their frames read."""
        return self._preprocessor.cut(self.steps, rows, self._tasks, share)

    def chunks(self, rows: np.ndarray) -> Tensor:
        return self._preprocessor.chunks(self.steps, rows)


def _tensors(arrays: Arrays) -> dict[str, Tensor]:
    return {key: torch.tensor(rows, dtype=torch.float32) for key, rows in arrays.items()}
