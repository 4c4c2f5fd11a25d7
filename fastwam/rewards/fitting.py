"""Trains a reward model on videos."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fastwam.errors import NonFiniteError
from fastwam.nn.adamw import FusedAdamW
from fastwam.rewards.augment import AdversarialNoise
from fastwam.rewards.methods import Clips, Method
from fastwam.rewards.views import clips_by_view, view_models

log = logging.getLogger(__name__)

_WEIGHT_DECAY = 0.01
_ROUNDS = 5


class Descent:
    """Gradient steps on the parameters of `network` that are not frozen."""

    def __init__(self, network: nn.Module) -> None:
        self._parameters = [p for p in network.parameters() if p.requires_grad]
        self.optimizer = FusedAdamW(self._parameters, _WEIGHT_DECAY)

    def run(
        self,
        loss: Callable[[], Tensor],
        rates: list[float],
        noises: Sequence[AdversarialNoise] = (),
    ) -> float:
        """Take a step at each learning rate, and return the mean loss."""
        losses, patterns = [], [noise.pattern for noise in noises]
        for rate in rates:
            value = loss()
            gradients = torch.autograd.grad(value, self._parameters + patterns)
            self.optimizer.step(gradients[: len(self._parameters)], rate)
            for noise, gradient in zip(noises, gradients[len(self._parameters) :], strict=True):
                noise.ascend(gradient)
            losses.append(value.detach())
        mean = torch.stack(losses).mean()
        if not mean.isfinite():
            raise NonFiniteError("the reward model's loss", int(self.optimizer.steps))
        return mean.item()


def fit(
    method: Method, model: nn.Module, clips: Clips, steps: int, batch_size: int, rate: float
) -> None:
    """Train `model` on `clips`, at a learning rate that falls linearly to zero."""
    descent, every = Descent(model), max(steps // _ROUNDS, 1)
    rng = np.random.default_rng(np.random.randint(2**31))
    views = list(zip(view_models(model), clips_by_view(clips), strict=True))

    def loss() -> Tensor:
        return torch.stack([method.loss(*view, batch_size, rng) for view in views]).mean()

    for start in range(0, steps, every):
        rates = [rate * (1 - step / steps) for step in range(start, min(start + every, steps))]
        log.info("Step %s: loss %.4f", f"{start + len(rates):,}", descent.run(loss, rates))
    for view in views:
        method.calibrate(*view)
