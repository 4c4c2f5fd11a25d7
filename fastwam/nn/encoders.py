"""From a camera's frames to a short vector."""

import torch
from torch import Tensor, nn


class KeypointEncoder(nn.Module):
    """A small convolutional network that ends in a spatial softmax (Finn et al., 2016).

    Each channel reports where in the frame it responds. Positions generalise from a few dozen
    episodes, where a flattened feature map would memorise them.
    """

    def __init__(self, keypoints: int = 32) -> None:
        super().__init__()
        self.size = 2 * keypoints
        self.features = nn.Sequential(
            nn.Conv2d(3, 16, 4, stride=2),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, stride=2),
            nn.ReLU(),
            nn.Conv2d(32, keypoints, 3),
            nn.GroupNorm(keypoints, keypoints),
        )

    def forward(self, frames: Tensor) -> Tensor:
        """Map (B, H, W, 3) bytes to (B, 2K) positions, each from -1 to 1."""
        maps = self.features(frames.permute(0, 3, 1, 2) / 64 - 2)
        weights = (2 * maps).flatten(2).softmax(-1).view_as(maps)
        rows, columns = (torch.linspace(-1, 1, n, device=maps.device) for n in maps.shape[2:])
        return torch.cat([weights.sum(3) @ rows, weights.sum(2) @ columns], -1)
