"""An ensemble of MLPs."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

BATCH_NORM_EPSILON, BATCH_NORM_MOMENTUM = 1e-5, 0.01


class EnsembleMLP(nn.Module):
    """`members` ReLU networks of one shape, evaluated with one batched product per layer.

    Weights are (E, in, out), and biases (E, 1, out).

    Args:
        members: How many networks, E.
        sizes: The widths of the input, of each hidden layer, and of the output.
        layer_norm: Divide each hidden layer by its root mean square, before its ReLU.
        hidden_dtype: The hidden layers' arithmetic in updates. Parameters and the output layer stay
            in float32, because bfloat16's three digits cannot tell close values apart.
        batch_norm: In place of the layer norm, standardise the input and each hidden unit over the
            batch. A hidden layer's bias then follows its norm.
    """

    statistics: Tensor  # batch norm's running means and variances: (2, E, 1, all layers' inputs)

    def __init__(
        self,
        members: int,
        sizes: Sequence[int],
        layer_norm: bool = False,
        hidden_dtype: torch.dtype = torch.float32,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        self.members = members
        self.sizes = list(sizes)
        self.layer_norm, self.batch_norm = layer_norm and not batch_norm, batch_norm
        self.hidden_dtype = hidden_dtype
        zeros = torch.zeros(members, 1, sum(sizes[:-1]))
        self.register_buffer("statistics", torch.stack([zeros, zeros + 1]), persistent=batch_norm)
        # A plain list, because indexing a ParameterList is slow enough to show in a profile.
        self.layers: list[tuple[nn.Parameter, nn.Parameter]] = []
        for index, (fan_in, fan_out) in enumerate(pairwise(sizes)):
            bound = fan_in**-0.5  # as nn.Linear
            weight = nn.Parameter(torch.empty(members, fan_in, fan_out).uniform_(-bound, bound))
            bias = nn.Parameter(torch.empty(members, 1, fan_out).uniform_(-bound, bound))
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)
            self.layers.append((weight, bias))

    def forward(self, x: Tensor, acting: bool = False, beside: Tensor | None = None) -> Tensor:
        """Map (B, in) to (E, B, out).

        `acting` keeps to float32, so that a policy acts alike on every processor. Batch norm
        takes its statistics from `x` and the rows `beside` it, and without any uses running ones.
        """
        dtype = torch.float32 if acting else self.hidden_dtype
        if self.batch_norm:
            return self._forward_with_batch_norm(x, beside, dtype)
        x = x.to(dtype).expand(self.members, -1, -1)
        for weight, bias in self.layers[:-1]:
            x = torch.baddbmm(bias.to(dtype), x, weight.to(dtype))
            if self.layer_norm:
                length = torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp_min(1e-6)
                x = x * (x.shape[-1] ** 0.5 / length)
            x = x.relu()
        weight, bias = self.layers[-1]
        return torch.baddbmm(bias, x.float(), weight)

    def tensors(self) -> list[Tensor]:
        """Return what `parameters()` does, sooner."""
        return [tensor for layer in self.layers for tensor in layer]

    @torch.no_grad()
    def polyak_update(self, other: "EnsembleMLP", rate: float) -> None:
        """Move each parameter, in place, that share of the way to `other`'s."""
        torch._foreach_lerp_(self.tensors(), other.tensors(), rate)

    def _forward_with_batch_norm(
        self, x: Tensor, beside: Tensor | None, dtype: torch.dtype
    ) -> Tensor:
        size, is_running = len(x), beside is None
        first, *others = self.statistics.split(self.sizes[:-1], -1)
        x = x if beside is None else torch.cat([x, beside])
        x = _standardise(x.expand(self.members, -1, -1), first, is_running)
        for (weight, bias), running in zip(self.layers[:-1], others, strict=True):
            x = torch.bmm(x.to(dtype), weight.to(dtype)).float()
            x = (_standardise(x, running, is_running) + bias).relu()
        weight, bias = self.layers[-1]
        return torch.baddbmm(bias, x[:, :size], weight)


def _standardise(x: Tensor, running: Tensor, is_running: bool) -> Tensor:
    """Standardise (E, B, D) by the `running` statistics, or by its own, which those then follow."""
    mean, variance = running.unbind()
    if not is_running:
        mean = x.mean(1, keepdim=True)
        variance = (x - mean).square().mean(1, keepdim=True)
        running.lerp_(torch.stack([mean, variance]).detach(), BATCH_NORM_MOMENTUM)
    return (x - mean) * (variance + BATCH_NORM_EPSILON).rsqrt()
