"""From a camera's frames to a short vector."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fastwam.errors import require_count

_PATCH = 4


class KeypointEncoder(nn.Module):
    """A small convolutional network that ends in a spatial softmax (Finn et al., 2016).

    Each channel reports where in the frame it responds. Positions generalise from a few dozen
    episodes, where a flattened feature map would memorise them.
    """

    def __init__(self, keypoints: int = 32) -> None:
        super().__init__()
        require_count("encoder.keypoints", keypoints)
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
        return spatial_softmax(self.features(frames.permute(0, 3, 1, 2) / 64 - 2))


class SmallEncoder(nn.Sequential):
    """Two convolutions, whose whole feature map goes through a linear layer.

    It keeps more than keypoints do of a small frame, and needs the data that a simulator gives.
    """

    def __init__(self, size: int = 64, channels: int = 3) -> None:
        require_count("encoder.size", size)
        first = nn.Conv2d(channels, 16, 4, stride=2)
        super().__init__(first, nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2))
        self.extend([nn.ReLU(), nn.Flatten(), nn.LazyLinear(size), nn.LayerNorm(size), nn.Tanh()])

    def forward(self, frames: Tensor) -> Tensor:
        """Map (B, H, W, channels) bytes to (B, size)."""
        features: Tensor = super().forward(frames.permute(0, 3, 1, 2) / 64 - 2)
        return features


def spatial_softmax(maps: Tensor) -> Tensor:
    """Return the rows and then the columns at which (B, K, H, W) maps respond."""
    weights = (2 * maps).flatten(2).softmax(-1).view_as(maps)
    rows, columns = (torch.linspace(-1, 1, n, device=maps.device) for n in maps.shape[2:])
    return torch.cat([weights.sum(3) @ rows, weights.sum(2) @ columns], -1)


class ConvEncoder(nn.Module):
    """Three convolutions and a normalised projection, sized for a CPU.

    The first layer cuts the image into patches, which leaves the others a sixteenth of the places.

    Args:
        shape: The images' (C, H, W).
        size: The output's width.
    """

    def __init__(self, shape: Sequence[int], size: int) -> None:
        super().__init__()
        channels, height, width = shape
        for side in (height, width):
            require_count("Each side of a frame", side, least=_PATCH)
        self.size = size
        self.patches = nn.Conv2d(channels, 32, _PATCH, stride=_PATCH)
        self.features = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 32, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Flatten(),
        )
        with torch.no_grad():
            places = self.features(self.patches(torch.zeros(1, *shape))).shape[1]
        self.projection = nn.Sequential(nn.Linear(places, size), nn.LayerNorm(size))

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, C, H, W), as bytes or in [0, 1], to (B, size)."""
        latent: Tensor = self.projection(self.features(centred_conv(self.patches, images)))
        return latent


def centred_conv(layer: nn.Conv2d, images: Tensor) -> Tensor:
    """Apply an unpadded layer to images, as bytes or in [0, 1], as if they ran from -2 to 2.

    Scaling the pixels costs as much as the layer, so its weights do that instead.
    """
    scale = 4 / 255 if images.dtype == torch.uint8 else 4
    bias = layer.bias - 2 * layer.weight.sum((1, 2, 3))  # type: ignore[operator]
    pixels = images.contiguous(memory_format=torch.channels_last).float()
    return nn.functional.conv2d(pixels, scale * layer.weight, bias, layer.stride)
