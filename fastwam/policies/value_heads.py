"""How a critic's outputs stand for a value: as one number, or as a distribution over atoms.

Shapes: E critics, a batch of B, and N outputs per critic.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn


class ScalarHead(nn.Module):
    """The textbook critic: one output, in the env's units, trained by squared error."""

    size = 1
    horizon = math.inf

    def observe(self, reward: float, terminal: bool) -> None:
        """Take note of a reward that the env gave."""

    def rescale(self, rewards: np.ndarray, discounts: np.ndarray) -> np.ndarray:
        """Return the env's rewards in the units of the values."""
        return rewards

    def read(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predictions, (E, B, N), and the values that they stand for, (E, B, 1)."""
        return outputs, outputs

    def backup(self, prediction: Tensor, reward: Tensor, discount: Tensor, bonus: Tensor) -> Tensor:
        """Return the target for `reward + discount * (prediction + bonus)`: (B, N)."""
        return reward + discount * (prediction + bonus)

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        """Return the batch's mean loss, summed over the critics."""
        return 0.5 * (outputs - target).square().sum() / len(target)


class CategoricalHead(ScalarHead):
    """A distribution over evenly spaced values, trained by cross-entropy (Bellemare et al., 2017).

    The atoms span every value that the rewards seen so far allow. A return is a weighted mean of
    `reward / (1 - gamma)` for the steps that go on and of `reward` for a terminal step, so the
    least and the greatest of those bound it. Values are reported in units in which that span runs
    from 0 to `1 / (1 - gamma)`, so learning is the same at any scale of reward.
    """

    atoms: Tensor

    def __init__(self, size: int, gamma: float) -> None:
        super().__init__()
        self.size = size
        self.horizon = 1 / (1 - gamma)
        self.low, self.high = math.inf, -math.inf  # in the env's units
        self.register_buffer("atoms", torch.linspace(0, self.horizon, size), persistent=False)

    def get_extra_state(self) -> Tensor:
        return torch.tensor([self.low, self.high], dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.low, self.high = state.tolist()

    def observe(self, reward: float, terminal: bool) -> None:
        value = reward if terminal else reward * self.horizon
        self.low, self.high = min(self.low, value), max(self.high, value)

    def rescale(self, rewards: np.ndarray, discounts: np.ndarray) -> np.ndarray:
        # While all rewards are equal the span is empty, and any unit will do.
        unit = (self.high - self.low) / self.horizon or max(1.0, abs(self.low))
        rescaled: np.ndarray = (rewards + (discounts - 1) * self.low) / unit
        return rescaled

    def read(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = outputs.softmax(-1)
        return probabilities, (probabilities * self.atoms).sum(-1, keepdim=True)

    def backup(self, prediction: Tensor, reward: Tensor, discount: Tensor, bonus: Tensor) -> Tensor:
        last = self.size - 1
        moved = reward + discount * (self.atoms + bonus)
        position = (moved * (last / self.horizon)).clamp(0, last)

        # Each moved atom splits its mass between its two neighbours. Clamping the integers keeps a
        # NaN from becoming a wild index, so that it shows up in the loss.
        lower = position.long().clamp_(0, last - 1)
        upper_mass = (position - lower).mul_(prediction)
        target = torch.zeros_like(prediction).scatter_add_(1, lower, prediction - upper_mass)
        target[:, 1:].scatter_add_(1, lower, upper_mass)
        return target

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        return -(target * outputs.log_softmax(-1)).sum() / len(target)
