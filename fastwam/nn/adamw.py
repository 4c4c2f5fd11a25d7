"""An optimiser for small networks."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class FusedAdamW(nn.Module):
    """AdamW as one kernel call on gradients that the caller supplies.

    `torch.optim.AdamW(fused=True)` reaches the same kernel, but its bookkeeping takes longer than
    the kernel does, and building one imports the compiler, which adds seconds to start-up.
    """

    steps: Tensor

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float = 0.0) -> None:
        super().__init__()
        self.weight_decay = weight_decay
        self.params = list(parameters)
        self.means = [torch.zeros_like(param) for param in self.params]
        self.squares = [torch.zeros_like(param) for param in self.params]
        for index, (mean, square) in enumerate(zip(self.means, self.squares, strict=True)):
            self.register_buffer(f"mean{index}", mean)
            self.register_buffer(f"square{index}", square)
        self.register_buffer("steps", torch.zeros((), device=self.params[0].device))

    @torch.no_grad()
    def step(self, gradients: Iterable[Tensor], learning_rate: float | Tensor) -> None:
        """Update the parameters in place. A CUDA graph needs the learning rate as a tensor."""
        steps = self.steps.add_(1)
        torch._fused_adamw_(
            self.params,
            [gradient.contiguous() for gradient in gradients],  # it takes no account of strides
            self.means,
            self.squares,
            [],
            [steps] * len(self.params),
            lr=learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
