"""The network of a chunk policy: an encoder for each camera, an MLP, and a head."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from fastwam.errors import InputError, require_count
from fastwam.nn.encoders import KeypointEncoder
from fastwam.policies.heads import Head, RegressionHead
from fastwam.policies.layout import Layout
from fastwam.policies.token_head import TokenHead
from fastwam.tokenizer import WaveletActionProcessor

_TASK_SIZE = 32


class ChunkNetwork(nn.Module):
    """Maps what a policy sees to its head's features.

    Args:
        tokenizer: For a `TokenHead`, which takes it in place of the chunk's shape.
        head: Takes the arguments of `Head`. None is a `RegressionHead`.
        encoder: Gives a module from (B, H, W, 3) bytes to (B, F). None is a `KeypointEncoder`.
    """

    def __init__(
        self,
        layout: Layout,
        net_arch: Sequence[int],
        tokenizer: WaveletActionProcessor | None,
        head: Callable[..., Head] | None = None,
        encoder: Callable[[], nn.Module] | None = None,
    ) -> None:
        super().__init__()
        for size in net_arch:
            require_count("Each number in net_arch", size)
        self.layout, self.tokenizer = layout, tokenizer if takes_tokens(head) else None
        self.encoders = nn.ModuleList((encoder or KeypointEncoder)() for _ in layout.cameras)
        self.task = nn.Embedding(len(layout.tasks), _TASK_SIZE) if layout.tasks else None
        self.frame_features = layout.history * sum(_output_size(x, layout) for x in self.encoders)
        seen = layout.seen_dims * layout.history + self.frame_features
        sizes = [seen + _TASK_SIZE * bool(layout.tasks), *net_arch]
        self.trunk = nn.Sequential()
        for fan_in, fan_out in pairwise(sizes):
            self.trunk.extend([nn.Linear(fan_in, fan_out), nn.LayerNorm(fan_out), nn.ReLU()])
        self.feature_size = sizes[-1]
        shape = (layout.horizon, sum(layout.transformed.values()))
        self.head = (head or RegressionHead)(sizes[-1], *[tokenizer] if self.tokenizer else shape)
        transformer = self.head.sizes if isinstance(self.head, TokenHead) else None
        self.arguments = {"net_arch": net_arch, "transformer": transformer}

    def encode(self, state: Tensor | None, views: Sequence[Tensor]) -> Tensor:
        """Join a (B, S) state with the features of each camera's (B, history, H, W, 3) frames."""
        parts = [] if state is None else [state]
        for encoder, view in zip(self.encoders, views, strict=True):
            parts.append(encoder(view.flatten(0, 1)).reshape(view.shape[0], -1))
        return torch.cat(parts, -1)

    def forward(self, encoded: Tensor, task: Tensor | None) -> Tensor:
        """Take what `encode` gives, and (B,) indices of tasks."""
        joined = encoded if self.task is None else torch.cat([encoded, self.task(task)], -1)
        features: Tensor = self.trunk(joined)
        return features

    def load_pretrained(self) -> None:
        """Give each encoder that has a `load_pretrained` its first weights."""
        for encoder in self.encoders:
            if callable(load := getattr(encoder, "load_pretrained", None)):
                load()


def takes_tokens(head: Callable[..., Head] | None) -> bool:
    """Say whether a head's class, or a partial of it, needs a tokenizer."""
    kind = getattr(head, "func", head)
    return isinstance(kind, type) and issubclass(kind, TokenHead)


def _output_size(encoder: nn.Module, layout: Layout) -> int:
    frames = torch.zeros((2, *reversed(layout.resolution), 3), dtype=torch.uint8)
    with torch.no_grad():
        shape = tuple(encoder.eval()(frames).shape)
    if len(shape) != 2 or shape[0] != len(frames):
        raise InputError(f"An encoder must map {tuple(frames.shape)} to (2, F), but gave {shape}.")
    return int(shape[1])
