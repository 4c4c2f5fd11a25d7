"""A small causal transformer, for training on packed tokens and for generating one at a time."""

import math
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

_HEAD_WIDTH = 32


class Block(nn.Module):
    """A pre-norm layer, which pads its tokens only for attention.

    The longest sequence of a batch is several times the mean, so padding would be most of the work.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, self.heads = width, math.gcd(width, max(width // _HEAD_WIDTH, 1))
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        """Take the (N, width) tokens at the places that `present`, (B, L), marks."""
        padded = x.new_zeros(*present.shape, 3 * x.shape[-1])
        padded[present] = self.attend(x)
        query, key, value = padded.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2)[present].flatten(1))
        output: Tensor = x + self.feed(x)
        return output


class CachedBlock:
    """A `Block` that takes one token a row at a time, and keeps the keys and values so far.

    It is in NumPy, because such small steps cost PyTorch several times as much. A test holds it to
    the `Block`.
    """

    def __init__(self, block: Block, rows: int, length: int) -> None:
        self._attend, self._mix = Affine(*block.attend), Affine(block.mix)
        self._widen, self._narrow = Affine(block.feed[0], block.feed[1]), Affine(block.feed[3])
        self._shape = (rows, block.heads, block.width // block.heads)
        self._keys, self._values = np.empty((2, *self._shape[:2], length, self._shape[2]), "f4")
        self._seen = 0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        rows, heads, size = self._shape
        query, key, value = self._attend(x).reshape(rows, 3, heads, size).swapaxes(0, 1)
        self._keys[:, :, self._seen], self._values[:, :, self._seen] = key, value
        self._seen += 1
        scores = (query[:, :, None] * size**-0.5) @ self._keys[:, :, : self._seen].swapaxes(2, 3)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        attended = weights @ self._values[:, :, : self._seen] / weights.sum(-1, keepdims=True)
        x = x + self._mix(attended.reshape(rows, -1))
        output: np.ndarray = x + self._narrow(np.maximum(self._widen(x), 0))
        return output


class Affine:
    """A linear layer in NumPy, after a layer norm if that is given first."""

    def __init__(self, *layers: Any) -> None:
        *norms, linear = layers
        self._norm = norms[0] if norms else None
        weight, bias = linear.weight, linear.bias
        if self._norm is not None:
            weight, bias = weight * self._norm.weight, linear(self._norm.bias)
            self._mean = np.full((weight.shape[1], 1), 1 / weight.shape[1], np.float32)
        self._weight, self._bias = weight.numpy(force=True).T, bias.numpy(force=True)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if self._norm is not None:
            x = x - x.dot(self._mean)
            x /= np.sqrt((x * x).dot(self._mean) + self._norm.eps)
        output: np.ndarray = x.dot(self._weight) + self._bias
        return output
