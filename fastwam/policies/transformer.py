"""A small causal transformer, for training on packed tokens and for generating one at a time."""

import math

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
        return self._finish(x, attended.transpose(1, 2)[present].flatten(1))

    def empty_cache(self, rows: int, length: int) -> Tensor:
        """Return room for the query, the key and the value of so many tokens."""
        return self.mix.weight.new_empty(3, rows, self.heads, length, self.width // self.heads)

    def step(self, x: Tensor, cache: Tensor, place: int) -> Tensor:
        """Take each row's next token, (B, width). `cache` holds those before `place`."""
        cache[:, :, :, place] = self.attend(x).unflatten(-1, (3, self.heads, -1)).transpose(0, 1)
        queries, keys, values = cache[:, :, :, : place + 1]
        attended = F.scaled_dot_product_attention(queries[:, :, place:], keys, values)
        return self._finish(x, attended.flatten(1))

    def _finish(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.mix(attended)
        output: Tensor = x + self.feed(x)
        return output
