"""From features, (B, F), to a normalised chunk of actions, (B, H, D)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fastwam.errors import require_count, require_number

_TIME_WAVES = 8
_LEAST_TIME_LEFT = 0.1  # caps the weight of a nearly clean chunk in the loss
_SMOOTH = 0.05  # the most that a normalised joint's velocity usually changes in a step


class Head(nn.Module):
    """The part of an imitation policy that gives the chunk. `algo.head` names a subclass.

    Args:
        features: F.
        horizon: H.
        action_size: D.
    """

    def __init__(self, features: int, horizon: int, action_size: int) -> None:
        super().__init__()
        self.shape = (horizon, action_size)

    def loss(self, features: Tensor, chunks: Tensor) -> Tensor:
        """Return the scalar that training lowers."""
        raise NotImplementedError

    def generate(self, features: Tensor, deterministic: bool) -> Tensor:
        """Return a chunk for each row. With `deterministic`, draw nothing at random."""
        raise NotImplementedError


class RegressionHead(Head):
    """Predicts the chunk directly. Its L1 loss aims at the median, which a jumpy gripper needs."""

    def __init__(self, features: int, horizon: int, action_size: int) -> None:
        super().__init__(features, horizon, action_size)
        self.linear = nn.Linear(features, horizon * action_size)

    def loss(self, features: Tensor, chunks: Tensor) -> Tensor:
        return F.l1_loss(self.linear(features).unflatten(-1, self.shape), chunks)

    def generate(self, features: Tensor, deterministic: bool) -> Tensor:
        chunks: Tensor = self.linear(features).unflatten(-1, self.shape)
        return chunks


class FlowHead(Head):
    """Carries noise to a chunk along a learned flow (Lipman et al., 2023).

    The network predicts the clean chunk and not the velocity, so the noise need not fit through its
    layers, however large the chunk is.

    Args:
        width: Of each residual block.
        blocks: How many see the noisy chunk. One more sees the features alone.
        dropout: Inside each block, in training.
        steps: Of Euler's method, from noise to a chunk.
        temperature: Scales the one fixed noise that a deterministic chunk starts from. From no
            noise at all, the flow would stay halfway between two ways that are equally likely.
    """

    start: Tensor
    frequencies: Tensor

    def __init__(
        self,
        features: int,
        horizon: int,
        action_size: int,
        width: int = 256,
        blocks: int = 2,
        dropout: float = 0.1,
        steps: int = 10,
        temperature: float = 0.01,
    ) -> None:
        super().__init__(features, horizon, action_size)
        for name, count in {"width": width, "blocks": blocks, "steps": steps}.items():
            require_count(f"head.{name}", count)
        require_number("head.temperature", temperature, least=0.0)
        require_number("head.dropout", dropout, 0.0, 0.9)
        size, self.steps, self.temperature = horizon * action_size, steps, temperature
        self.condition = nn.Sequential(nn.Linear(features, width), _Residual(width, dropout))
        self.embed = nn.Linear(size + 2 * _TIME_WAVES, width)
        self.denoise = nn.Sequential(
            *(_Residual(width, dropout) for _ in range(blocks)),
            nn.LayerNorm(width),
            nn.Linear(width, size),
        )
        self.register_buffer("start", torch.randn(size))
        self.register_buffer("frequencies", torch.arange(1, _TIME_WAVES + 1) * math.pi / 2)

    def loss(self, features: Tensor, chunks: Tensor) -> Tensor:
        clean = chunks.flatten(1)
        time = torch.rand(len(clean), 1, device=clean.device)
        noisy = torch.lerp(torch.randn_like(clean), clean, time)
        error = self._clean(self.condition(features), noisy, time) - clean
        velocity_error = error / (1 - time).clamp(min=_LEAST_TIME_LEFT)
        weighted = velocity_error.unflatten(-1, self.shape) * _joint_weights(chunks)
        # A norm, and not its square, so that fine motions count beside large ones.
        norms: Tensor = weighted.flatten(1).norm(dim=1)
        return norms.mean() / math.sqrt(clean.shape[1])

    def generate(self, features: Tensor, deterministic: bool) -> Tensor:
        condition = self.condition(features)
        x = self.start.expand(features.shape[0], -1)
        x = self.temperature * x if deterministic else torch.randn_like(x)
        for step in range(self.steps):
            time = torch.full_like(x[:, :1], step / self.steps)
            x = x + (self._clean(condition, x, time) - x) / (self.steps - step)
        chunks: Tensor = x.unflatten(-1, self.shape)
        return chunks

    def _clean(self, condition: Tensor, noisy: Tensor, time: Tensor) -> Tensor:
        """Predict the chunk from a point that lies a share `time` of the way to it from noise."""
        phases = time * self.frequencies
        hidden = condition + self.embed(torch.cat([noisy, phases.sin(), phases.cos()], -1))
        clean: Tensor = self.denoise(hidden)
        return clean


def _joint_weights(chunks: Tensor) -> Tensor | float:
    """Discount joints that jitter, or their noise would drown out those that can be predicted.

    The median passes over a gripper's rare jumps, which must keep their weight.
    """
    if chunks.shape[1] < 3:
        return 1.0
    jitter = chunks.diff(2, dim=1).abs().flatten(0, 1).median(0).values
    return _SMOOTH / jitter.clamp(min=_SMOOTH)


class _Residual(nn.Sequential):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())
        self.extend([nn.Dropout(dropout), nn.Linear(width, width)])

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = x + super().forward(x)
        return output
