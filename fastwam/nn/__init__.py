"""Building blocks of networks and of their training."""

from fastwam.nn.augment import AddGaussianNoise, random_shift
from fastwam.nn.jpeg import decode_jpeg, encode_jpeg
from fastwam.nn.latents import consistency_loss, momentum_update, renormalize

__all__ = [
    "AddGaussianNoise",
    "consistency_loss",
    "decode_jpeg",
    "encode_jpeg",
    "momentum_update",
    "random_shift",
    "renormalize",
]
