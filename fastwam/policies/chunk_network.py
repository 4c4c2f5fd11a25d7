"""The network of a chunk policy: an encoder for each camera, an MLP, and a head."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from fastwam.nn.encoders import KeypointEncoder
from fastwam.policies.chunk_heads import RegressionHead, TokenHead
from fastwam.policies.codec import Layout
from fastwam.tokenizer import WaveletActionProcessor


class ChunkNetwork(nn.Module):
    """With a `tokenizer`, the head is a transformer of (layers, width) `transformer`."""

    def __init__(
        self,
        layout: Layout,
        net_arch: Sequence[int],
        tokenizer: WaveletActionProcessor | None,
        transformer: Sequence[int] | None,
    ) -> None:
        super().__init__()
        self.layout, self.tokenizer = layout, None if transformer is None else tokenizer
        self.arguments = {"net_arch": net_arch, "transformer": transformer}
        encoders = [KeypointEncoder() for _ in layout.cameras]
        self.encoders = nn.ModuleList(encoders)
        sizes = [layout.state_dims + sum(encoder.size for encoder in encoders), *net_arch]
        self.trunk = nn.Sequential()
        for fan_in, fan_out in pairwise(sizes):
            self.trunk.extend([nn.Linear(fan_in, fan_out), nn.LayerNorm(fan_out), nn.ReLU()])
        self.head = (
            RegressionHead(sizes[-1], layout.horizon, sum(layout.transformed.values()))
            if tokenizer is None or transformer is None
            else TokenHead(sizes[-1], tokenizer, *transformer)
        )

    def forward(self, state: Tensor, frames: Tensor) -> Tensor:
        """Map (B, S) and (B, cameras, H, W, 3) to the head's features."""
        device = self.head.linear.weight.device
        return self.fuse(state.to(device), frames.to(device).unbind(1))

    def fuse(self, state: Tensor | None, views: Sequence[Tensor]) -> Tensor:
        """The same from a (B, H, W, 3) batch for each camera, with no empty tensor to trace."""
        seen = [encoder(view) for encoder, view in zip(self.encoders, views, strict=True)]
        features: Tensor = self.trunk(torch.cat(seen if state is None else [state, *seen], -1))
        return features
