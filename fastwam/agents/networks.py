"""An ensemble of MLPs and its optimiser, both written to run without autograd.

At the sizes that state-based control needs, recording a graph and dispatching its nodes costs about
as much as the arithmetic. An MLP's backward pass is a few lines, so it is written out here, and the
tests check it against autograd.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fastwam.errors import InputError, suggest

_relu_backward = torch.ops.aten.threshold_backward.default
_layer_norm_backward = torch.ops.aten.native_layer_norm_backward.default


def resolve_precision(name: str, device: torch.device) -> torch.dtype:
    """Return the dtype that `name` asks for. Emulated bfloat16 is slower than float32."""
    cpu = torch.cpu.get_capabilities()
    native = device.type == "cpu" and (cpu.get("avx512_bf16") or cpu.get("amx_bf16"))
    dtypes = {"float32": torch.float32, "bfloat16": torch.bfloat16}
    dtypes["auto"] = torch.bfloat16 if native else torch.float32
    if name not in dtypes:
        raise InputError(f"precision={name} is unknown. {suggest(name, dtypes)}")
    return dtypes[name]


class _Step(NamedTuple):
    """What one layer's backward pass needs from its forward pass."""

    input: Tensor
    weight: Tensor
    norm: tuple[Tensor, Tensor, Tensor] | None  # before the norm, its mean, and 1 / its deviation


Tape = list[_Step]


class EnsembleMLP(nn.Module):
    """`members` ReLU networks of one shape, evaluated with one batched product per layer.

    Args:
        members: How many networks, E.
        sizes: The widths of the input, of each hidden layer, and of the output.
        layer_norm: Normalise each hidden layer before its ReLU, with no learned scale or shift.
        hidden_dtype: The hidden layers' arithmetic. Parameters and the output layer stay in
            float32, because bfloat16's three digits cannot tell close values apart.
    """

    def __init__(
        self,
        members: int,
        sizes: Sequence[int],
        layer_norm: bool = False,
        hidden_dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.members = members
        self.layer_norm = layer_norm
        self.hidden_dtype = hidden_dtype
        # A plain list, because indexing a ParameterList is slow enough to show in a profile.
        self.layers: list[tuple[nn.Parameter, nn.Parameter]] = []
        for index, (fan_in, fan_out) in enumerate(pairwise(sizes)):
            bound = fan_in**-0.5  # as nn.Linear
            weight = nn.Parameter(torch.empty(members, fan_out, fan_in).uniform_(-bound, bound))
            bias = nn.Parameter(torch.empty(members, 1, fan_out).uniform_(-bound, bound))
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)
            self.layers.append((weight, bias))

    def forward(self, x: Tensor, tape: Tape | None = None) -> Tensor:
        """Map (B, in) to (E, B, out). Pass an empty `tape` to differentiate afterwards."""
        dtype = self.hidden_dtype
        x = x.to(dtype).expand(self.members, -1, -1)
        for parameter, bias in self.layers[:-1]:
            weight = parameter.to(dtype)
            hidden = torch.baddbmm(bias.to(dtype), x, weight.mT)
            norm = None
            if self.layer_norm:
                raw = hidden
                hidden, mean, rstd = torch.native_layer_norm(raw, raw.shape[-1:], None, None, 1e-5)
                norm = (raw, mean, rstd)
            if tape is not None:
                tape.append(_Step(x, weight, norm))
            x = hidden.relu_()

        weight, bias = self.layers[-1]
        x = x.float()
        if tape is not None:
            tape.append(_Step(x, weight, None))
        return torch.baddbmm(bias, x, weight.mT)

    def parameter_gradients(self, tape: Tape, output_gradient: Tensor) -> list[Tensor]:
        """Backpropagate (E, B, out) to each parameter, in the order of `parameters()`."""
        gradients = []
        for step, gradient in zip(tape, _backpropagate(tape, output_gradient), strict=True):
            gradients.append(torch.bmm(gradient.mT, step.input).float())
            gradients.append(gradient.sum(1, keepdim=True).float())
        return gradients

    def input_gradient(self, tape: Tape, output_gradient: Tensor, start: int = 0) -> Tensor:
        """Backpropagate (E, B, out) to the input's columns from `start` on: (B, in - start)."""
        gradient = _backpropagate(tape, output_gradient)[0]
        return torch.bmm(gradient, tape[0].weight[..., start:]).float().sum(0)

    def move_towards(self, other: "EnsembleMLP", rate: float) -> None:
        """Move each parameter, in place, that share of the way to `other`'s."""
        torch._foreach_lerp_([*chain(*self.layers)], [*chain(*other.layers)], rate)


def _backpropagate(tape: Tape, gradient: Tensor) -> list[Tensor]:
    """Return the gradient at the output of each layer's linear map, first layer first."""
    gradients = [gradient]
    for upper, lower in pairwise(reversed(tape)):
        # With one output the product is an outer one, where broadcasting is ten times as fast.
        scalar = gradient.shape[-1] == 1
        gradient = gradient * upper.weight if scalar else torch.bmm(gradient, upper.weight)
        gradient = _relu_backward(gradient, upper.input, 0).to(lower.weight.dtype)
        if lower.norm is not None:
            raw, mean, rstd = lower.norm
            gradient, _, _ = _layer_norm_backward(
                gradient, raw, raw.shape[-1:], mean, rstd, None, None, (True, False, False)
            )
        gradients.append(gradient)
    return gradients[::-1]


class FusedAdamW(nn.Module):
    """AdamW as one kernel call on gradients that the caller supplies.

    `torch.optim.AdamW(fused=True)` reaches the same kernel, but its bookkeeping takes longer than
    the kernel does, and building one imports the compiler, which adds seconds to start-up.
    """

    steps: Tensor

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float = 0.0) -> None:
        super().__init__()
        self.weight_decay = weight_decay
        self._targets = list(parameters)
        self._means = [torch.zeros_like(target) for target in self._targets]
        self._squares = [torch.zeros_like(target) for target in self._targets]
        for index, (mean, square) in enumerate(zip(self._means, self._squares, strict=True)):
            self.register_buffer(f"mean{index}", mean)
            self.register_buffer(f"square{index}", square)
        self.register_buffer("steps", torch.zeros((), device=self._targets[0].device))

    def step(self, gradients: list[Tensor], learning_rate: float) -> None:
        """Update the parameters in place."""
        steps = self.steps.add_(1)
        torch._fused_adamw_(
            self._targets,
            gradients,
            self._means,
            self._squares,
            [],
            [steps] * len(gradients),
            lr=learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
