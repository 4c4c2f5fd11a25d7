"""A reward model is any module that maps frames, (B, 3, H, W) in [0, 1], to rewards, (B,)."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from fastwam.errors import FastwamError, InputError

_BATCH = 32  # larger ones are slower, as they leave the cache


class DistanceToGoal(nn.Module):
    """`-distance_scale * ||encoder(frame) - goal_emb||`."""

    goal_emb: Tensor
    distance_scale: Tensor

    def __init__(
        self, encoder: nn.Module, goal_emb: ArrayLike | Tensor, distance_scale: float = 1.0
    ) -> None:
        super().__init__()
        self.network = encoder
        self.register_buffer("goal_emb", torch.as_tensor(goal_emb, dtype=torch.float32))
        self.register_buffer("distance_scale", torch.tensor(float(distance_scale)))

    def forward(self, frames: Tensor) -> Tensor:
        distance: Tensor = torch.linalg.vector_norm(self.network(frames) - self.goal_emb, dim=-1)
        return -self.distance_scale * distance


class GoalClassifier(nn.Module):
    """The sigmoid of a network's one logit."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, frames: Tensor) -> Tensor:
        return torch.sigmoid(self.network(frames)).reshape(len(frames))


def as_images(frames: np.ndarray, like: nn.Module) -> Tensor:
    """Map (B, H, W, 3) bytes to (B, 3, H, W) bytes, on the module's device, with no copy."""
    device = next((tensor.device for tensor in chain(like.parameters(), like.buffers())), None)
    return torch.from_numpy(frames).to(device).permute(0, 3, 1, 2)


def as_floats(images: Tensor) -> Tensor:
    return images.float().mul_(1 / 255)


@torch.no_grad()
def score_frames(model: nn.Module, frames: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Return the reward of each (H, W, 3) frame of bytes."""
    model.eval()
    batches = (np.array(frames[i : i + _BATCH]) for i in range(0, len(frames), _BATCH))
    images = (as_floats(as_images(batch, model).contiguous()) for batch in batches)
    rewards = torch.cat([model(batch).flatten() for batch in images])
    if len(rewards) != len(frames):
        raise InputError(f"The reward model gave {len(rewards)} values for {len(frames)} frames.")
    if not rewards.isfinite().all():
        raise FastwamError("The reward model gave a reward that is NaN or infinite.")
    return rewards.float().cpu().numpy()
