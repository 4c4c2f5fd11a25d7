"""An ensemble of MLPs and its optimiser, both written to run without autograd.

At the sizes that state-based control needs, recording a graph and dispatching its nodes costs about
as much as the arithmetic. An MLP's backward pass is a few lines, so it is written out here, and the
tests check it against autograd.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fastwam.agents.kernels import product

_relu_backward = torch.ops.aten.threshold_backward.default


class _Step(NamedTuple):
    """What one layer's backward pass needs from its forward pass."""

    input: Tensor
    weight: Tensor
    norm: tuple[Tensor, Tensor] | None  # the normalised output, and what it was multiplied by


Tape = list[_Step]


class EnsembleMLP(nn.Module):
    """`members` ReLU networks of one shape, evaluated with one batched product per layer.

    Weights are (E, in, out), the layout in which the forward product is fastest.

    Args:
        members: How many networks, E.
        sizes: The widths of the input, of each hidden layer, and of the output.
        layer_norm: Divide each hidden layer by its root mean square, before its ReLU. That takes
            a third of the time of PyTorch's `layer_norm`, which also subtracts the mean.
        hidden_dtype: The hidden layers' arithmetic in updates. Parameters and the output layer stay
            in float32, because bfloat16's three digits cannot tell close values apart.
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
            weight = nn.Parameter(torch.empty(members, fan_in, fan_out).uniform_(-bound, bound))
            bias = nn.Parameter(torch.empty(members, 1, fan_out).uniform_(-bound, bound))
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)
            self.layers.append((weight, bias))

    def forward(self, x: Tensor, tape: Tape | None = None, acting: bool = False) -> Tensor:
        """Map (B, in) to (E, B, out). Pass an empty `tape` to differentiate afterwards.

        `acting` keeps to float32, so that a policy acts alike on every processor.
        """
        dtype = torch.float32 if acting else self.hidden_dtype
        x = _cast(x, dtype).expand(self.members, -1, -1)
        for parameter, bias in self.layers[:-1]:
            weight = _cast(parameter, dtype)
            hidden = product(x, weight, _cast(bias, dtype))
            norm = None
            if self.layer_norm:
                length = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).clamp_min(1e-6)
                factor = torch.div(_constant(hidden.shape[-1] ** 0.5), length)
                hidden = hidden * factor
                norm = (hidden, factor)
            if tape is not None:
                tape.append(_Step(x, weight, norm))
            x = hidden.relu_() if tape is None or norm is None else hidden.relu()

        weight, bias = self.layers[-1]
        x = _cast(x, torch.float32)
        if tape is not None:
            tape.append(_Step(x, weight, None))
        return torch.baddbmm(bias, x, weight) if acting else product(x, weight, bias)

    def parameter_gradients(self, tape: Tape, output_gradient: Tensor) -> list[Tensor]:
        """Backpropagate (E, B, out) to each parameter, in the order of `parameters()`."""
        gradients = []
        for step, gradient in zip(tape, _backpropagate(tape, output_gradient), strict=True):
            gradients += [product(step.input.mT, gradient), gradient.sum(1, keepdim=True)]
        return [_cast(gradient, torch.float32) for gradient in gradients]

    def input_gradient(self, tape: Tape, output_gradient: Tensor, start: int = 0) -> Tensor:
        """Backpropagate (E, B, out) to the input's columns from `start` on: (B, in - start)."""
        gradient = _backpropagate(tape, output_gradient)[0]
        return product(gradient, tape[0].weight[:, start:].mT).sum(0, dtype=torch.float32)

    def move_towards(self, other: "EnsembleMLP", rate: float) -> None:
        """Move each parameter, in place, that share of the way to `other`'s."""
        torch._foreach_lerp_([*chain(*self.layers)], [*chain(*other.layers)], rate)


def _backpropagate(tape: Tape, gradient: Tensor) -> list[Tensor]:
    """Return the gradient at the output of each layer's linear map, first layer first."""
    gradients = [gradient]
    for upper, lower in pairwise(reversed(tape)):
        # With one output the product is an outer one, where broadcasting is ten times as fast.
        scalar = gradient.shape[-1] == 1
        gradient = gradient * upper.weight.mT if scalar else product(gradient, upper.weight.mT)
        gradient = _cast(_relu_backward(gradient, upper.input, 0), lower.weight.dtype)
        if lower.norm is not None:  # nothing flows along the output, whose length is fixed
            output, factor = lower.norm
            along = (gradient * output).sum(-1, keepdim=True)
            gradient.addcmul_(output, along, value=-1 / output.shape[-1]).mul_(factor)
        gradients.append(gradient)
    return gradients[::-1]


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    """`x.to(dtype)`, less the dispatch where there is nothing to do."""
    return x if x.dtype is dtype else x.to(dtype)


@cache
def _constant(value: float) -> Tensor:
    """A Python number is wrapped and converted at each use, which costs more than a small sum."""
    with torch.inference_mode(False):
        return torch.tensor(value)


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
