"""Hides from a reward model the details that tell videos from an agent's frames.

A codec moves colours by a level or two, and smooths the background. A network that may use that
takes the reward from all of the agent's frames, whatever they show.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from fastwam.rewards.models import as_images

_SHIFT, _NOISE, _GAIN, _OFFSET = 3, 0.03, 0.04, 0.02
_DISGUISE = 3 / 255  # the most by which it changes a pixel


class AdversarialNoise:
    """A faint pattern that is added to one side's frames, and taken from the other's.

    It is trained to raise the loss: a universal adversarial perturbation (Shafahi et al., 2020).
    """

    def __init__(self, shape: tuple[int, ...], network: nn.Module) -> None:
        self.pattern = as_images(np.zeros((1, *shape), np.float32), network).requires_grad_()

    def apply(self, images: Tensor, sides: np.ndarray) -> Tensor:
        """`sides` runs from -1 to 1 for each of the (B, 3, S, S) images."""
        return images.addcmul(images.new_tensor(sides)[:, None, None, None], self.pattern)

    @torch.no_grad()
    def ascend(self, gradient: Tensor) -> None:
        self.pattern.add_(gradient.sign(), alpha=_DISGUISE / 4).clamp_(-_DISGUISE, _DISGUISE)


def swap_patches(frames: np.ndarray, rng: Generator) -> np.ndarray:
    """Cover up to a quarter of each (S, S, 3) frame with the same square of another.

    No one detail can then decide, so an agent keeps its credit for a task done in its own style.
    """
    count, side, *_ = frames.shape
    swapped, centres = frames.copy(), rng.integers(side, size=(count, 2))
    for frame, donor, centre in zip(swapped, rng.permutation(frames), centres, strict=True):
        square = tuple(slice(max(at - side // 4, 0), at + side // 4) for at in centre)
        frame[square] = donor[square]
    return swapped


def augment(
    frames: np.ndarray, network: nn.Module, rng: Generator, blend: np.ndarray | None = None
) -> Tensor:
    """Map (B, S, S, 3) bytes to shifted, tinted, noisy (B, 3, S, S) floats.

    `blend`, (B, B), mixes them. The channels stay last in memory, as reordering them is slow.
    """
    count, side, *_ = frames.shape
    padded = np.pad(frames, [(0, 0), (_SHIFT, _SHIFT), (_SHIFT, _SHIFT), (0, 0)], "edge")
    corners = rng.integers(2 * _SHIFT + 1, size=(count, 2))
    shifted = [
        frame[y : y + side, x : x + side] for frame, (y, x) in zip(padded, corners, strict=True)
    ]
    pixels = torch.from_numpy(np.stack(shifted, dtype=np.float32)).view(count, -1)
    pixels = pixels if blend is None else pixels.new_tensor(blend) @ pixels
    rows = pixels.view(count, side, -1).numpy()
    gain, offset = np.tile(rng.standard_normal((2, count, 1, 3), np.float32), side)
    rows *= (1 + _GAIN * gain) / 255
    rows += _OFFSET * offset
    rows += _NOISE * rng.standard_normal(rows.shape[1:], np.float32)  # one draw serves all
    return as_images(rows.reshape(frames.shape), network)
