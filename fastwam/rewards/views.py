"""A reward from several cameras, whose square frames stand side by side as one."""

from collections.abc import Iterable, Sequence

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import interpolate


class SeveralViews(nn.Module):
    """A model for each camera, of which the further ones scale the first one's reward.

    From afar, an empty hand at the goal looks like a success, and a mean would pay for it. A wrist
    view, as a factor, withholds that pay until the hand holds the object. A narrower frame is
    judged by the first cameras alone.

    Args:
        size: The side of the models' frames. Others are resized.
        start: The models' reward where a task starts. It is 1 more at the goal.
    """

    def __init__(self, models: Iterable[nn.Module], size: int, start: float) -> None:
        super().__init__()
        self.models, self._size, self._start = nn.ModuleList(models), size, start

    def forward(self, frames: Tensor) -> Tensor:
        views = list(frames.split(frames.shape[2], 3))
        if frames.shape[2] != self._size:
            views = [interpolate(x, self._size, mode="bilinear", antialias=True) for x in views]
        pairs = zip(self.models[: len(views)], views, strict=True)
        first, *further = (model(view) for model, view in pairs)
        reward: Tensor = first
        for other in further:
            share, factor = ((x - self._start).clamp(min=0) for x in (reward, other))
            reward = self._start + factor * (1 + share) / 2
        return reward


def view_models(model: nn.Module) -> list[nn.Module]:
    return list(model.models) if isinstance(model, SeveralViews) else [model]


def split_views(frames: np.ndarray) -> list[np.ndarray]:
    """Map (B, S, V * S, 3) to each camera's (B, S, S, 3)."""
    return np.split(frames, frames.shape[2] // frames.shape[1], 2)


def clips_by_view(clips: Sequence[np.ndarray]) -> list[Sequence[np.ndarray]]:
    return list(zip(*map(split_views, clips), strict=True))
