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


def colour_jitter(frames: Tensor, draws: Tensor) -> Tensor:
    """Change the brightness, the contrast and the white balance of (B, ..., 3) bytes.

    `draws` is (B, 5): the share by which each of the first two and each colour changes.
    """
    brightness, contrast, balance = draws.view(len(draws), *[1] * (frames.ndim - 2), 5).split(
        [1, 1, 3], -1
    )
    gain = (1 + brightness) * (1 + balance / 2)
    jittered = torch.addcmul(0.5 - 128 * contrast * gain, frames.float(), gain * (1 + contrast))
    return jittered.clamp_(0, 255).byte()


def random_shift(images: Tensor, pixels: int) -> Tensor:
    """Move each of (B, C, H, W) by up to `pixels` each way, repeating its edge.

    This is the augmentation of DrQ-v2 (Yarats et al., 2021). Bytes are the fastest dtype.
    """
    return shift(images, pixels, torch.randint(2 * pixels + 1, (len(images), 2)))


def shift(images: Tensor, pixels: int, corners: Tensor) -> Tensor:
    """Do that by given draws, (B, 2), from 0 to twice `pixels`."""
    _, _, height, width = images.shape
    padded = nn.functional.pad(images, (pixels,) * 4, "replicate")
    shifted = torch.empty_like(images)
    for index, (top, left) in enumerate(corners.tolist()):
        shifted[index] = padded[index, :, top : top + height, left : left + width]
    return shifted
