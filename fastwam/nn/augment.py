"""Changes to a batch of images that should not change what a network makes of them."""

import torch
from torch import Tensor, nn

from fastwam.errors import require_number


class AddGaussianNoise(nn.Module):
    """Adds noise to images in [0, 1], and clips them back to that range.

    Args:
        mean: Of the noise.
        std: Likewise.
        seed: Gives it a generator of its own. None draws from PyTorch's global one.
    """

    def __init__(self, mean: float = 0.0, std: float = 0.02, seed: int | None = None) -> None:
        super().__init__()
        require_number("mean", mean)
        require_number("std", std, least=0.0)
        self.mean, self.std = mean, std
        self._generator = None if seed is None else torch.Generator().manual_seed(seed)

    def forward(self, images: Tensor) -> Tensor:
        noise = torch.empty_like(images, device=None if self._generator is None else "cpu")
        in_memory_order = noise.as_strided((noise.numel(),), (1,))  # which draws far faster
        in_memory_order.normal_(self.mean, self.std, generator=self._generator)
        return noise.to(images.device).add_(images).clamp_(0, 1)


def random_shift(images: Tensor, pixels: int) -> Tensor:
    """Move each of (B, C, H, W) by up to `pixels` each way, repeating its edge.

    This is the augmentation of DrQ-v2 (Yarats et al., 2021). Bytes are the fastest dtype.
    """
    _, _, height, width = images.shape
    padded = nn.functional.pad(images, (pixels,) * 4, "replicate")
    shifted = torch.empty_like(images)
    corners = torch.randint(2 * pixels + 1, (len(images), 2)).tolist()
    for index, (top, left) in enumerate(corners):
        shifted[index] = padded[index, :, top : top + height, left : left + width]
    return shifted
