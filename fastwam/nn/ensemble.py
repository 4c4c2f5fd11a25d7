"""An ensemble of MLPs."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class EnsembleMLP(nn.Module):
    """`members` ReLU networks of one shape, evaluated with one batched product per layer.

    Weights are (E, in, out), and biases (E, 1, out).

    Args:
        members: How many networks, E.
        sizes: The widths of the input, of each hidden layer, and of the output.
        layer_norm: Divide each hidden layer by its root mean square, before its ReLU.
        hidden_dtype: The hidden layers' arithmetic in updates. Parameters and the output layer stay
            in float32, because bfloat16's three digits cannot tell close values apart.
        input_gains: A fixed factor on each input. None is 1 for all.
    """

    input_gains: Tensor

    def __init__(
        self,
        members: int,
        sizes: Sequence[int],
        layer_norm: bool = False,
        hidden_dtype: torch.dtype = torch.float32,
        input_gains: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        self.members = members
        self.sizes = list(sizes)
        self.layer_norm = layer_norm
        self.hidden_dtype = hidden_dtype
        gains = torch.tensor(input_gains or [1.0] * sizes[0], dtype=torch.float32)
        self.register_buffer("input_gains", gains, persistent=False)
        # A plain list, because indexing a ParameterList is slow enough to show in a profile.
        self.layers: list[tuple[nn.Parameter, nn.Parameter]] = []
        for index, (fan_in, fan_out) in enumerate(pairwise(sizes)):
            bound = fan_in**-0.5  # as nn.Linear
            weight = nn.Parameter(torch.empty(members, fan_in, fan_out).uniform_(-bound, bound))
            bias = nn.Parameter(torch.empty(members, 1, fan_out).uniform_(-bound, bound))
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)
            self.layers.append((weight, bias))

    def forward(self, x: Tensor, acting: bool = False) -> Tensor:
        """Map (B, in) to (E, B, out).

        `acting` keeps to float32, so that a policy acts alike on every processor.
        """
        dtype = torch.float32 if acting else self.hidden_dtype
        x = (x * self.input_gains).to(dtype).expand(self.members, -1, -1)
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
