"""A reward model in which each region of a frame gives its own verdict, as in PatchAIL.

A network that sees the whole frame learns to know the agent by its style, such as how it holds its
gripper, and then rewards nothing that the agent does. A region that sees only the drawer goes on
rewarding an open one. The idea is from Liu et al. (2023).
"""

import torch
from torch import Tensor, nn

from fastwam.nn.encoders import centred_conv

_PATCH, _WIDTH = 4, 32
_GAIN = 4  # Adam's steps have one size, so this lets the regions' own weights move faster


class RegionNetwork(nn.Module):
    """Gives a logit every 8 pixels, from the 28 around that place, and knows where each lies."""

    def __init__(self, size: int) -> None:
        super().__init__()
        side = (size // _PATCH + 1) // 2
        self.patches = nn.Conv2d(3, _WIDTH, _PATCH, stride=_PATCH)
        self.narrow = nn.Conv2d(_WIDTH, _WIDTH, 3, stride=2, padding=1)
        self.wide = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1)
        self.places = nn.Parameter(torch.zeros(side, side, _WIDTH))
        self.weight = nn.Parameter(0.1 * torch.randn(side, side, _WIDTH))
        self.bias = nn.Parameter(torch.zeros(side, side))

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, 3, S, S) in [0, 1] to (B, regions) logits."""
        features = self.narrow(centred_conv(self.patches, images).relu_())
        features = self.wide((features + _GAIN * self.places.permute(2, 0, 1)).relu_()).relu_()
        logits: Tensor = (features.permute(0, 2, 3, 1) * self.weight).sum(-1) + self.bias
        return _GAIN * logits.flatten(1)


class RegionVote(nn.Module):
    """The mean of the regions' sigmoids."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.network = RegionNetwork(size)

    def forward(self, frames: Tensor) -> Tensor:
        return torch.sigmoid(self.network(frames)).mean(1)
