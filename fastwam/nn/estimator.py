"""A network that estimates a simulator's state from what a robot senses."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from fastwam.errors import require_count
from fastwam.nn.encoders import SmallEncoder

_HIDDEN = 256
_LEAST_SIDE = 8


class StateEstimator(nn.Module):
    """An encoder for each camera, and an MLP on their outputs and the other values.

    Args:
        cameras: Each one's (C, H, W), by its key.
        values: How many each other key has.
        latent_size: Each encoder's output.
        size: The state's.
    """

    def __init__(
        self,
        cameras: Mapping[str, Sequence[int]],
        values: Mapping[str, int],
        latent_size: int,
        size: int,
    ) -> None:
        super().__init__()
        self.camera_keys, self.value_keys = list(cameras), list(values)
        self.encoders = nn.ModuleList()
        for channels, *sides in cameras.values():
            require_count("Each side of a frame", min(sides), least=_LEAST_SIDE)
            self.encoders.append(SmallEncoder(latent_size, channels))
            self.encoders[-1](torch.zeros(1, *sides, channels))  # which sizes its lazy layer
        inputs = latent_size * len(cameras) + sum(values.values())
        self.head = nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.ReLU())
        self.head.extend([nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, size)])

    def forward(self, obs: Mapping[str, Tensor]) -> Tensor:
        """Map channels-first bytes and normalised values to (B, size)."""
        frames = (obs[key].permute(0, 2, 3, 1).contiguous() for key in self.camera_keys)
        parts = [encoder(x) for encoder, x in zip(self.encoders, frames, strict=True)]
        parts += [obs[key].flatten(1).float() for key in self.value_keys]
        state: Tensor = self.head(torch.cat(parts, 1))
        return state
