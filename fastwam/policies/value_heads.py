"""How a critic's outputs stand for a value: as one number, or as a distribution over atoms.

Shapes: E critics, a batch of B, and N outputs per critic.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn


class ScalarHead(nn.Module):
    """The textbook critic: one output, in the env's units, trained by squared error."""

    size = 1
    horizon = math.inf

    def widen_support(self, rewards: ArrayLike, terminal: ArrayLike, tasks: ArrayLike = 0) -> None:
        """Take note of rewards that the env gave."""

    def reset_support(self) -> None:
        """Forget those rewards."""

    def rescale(self, rewards: np.ndarray, discounts: np.ndarray, tasks: Any = 0) -> np.ndarray:
        """Return the env's rewards in the units of their tasks' values."""
        return rewards

    def read(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predictions, (E, B, N), and the values that they stand for, (E, B, 1)."""
        return outputs, outputs

    def td_target(
        self, prediction: Tensor, reward: Tensor, discount: Tensor, bonus: Tensor
    ) -> Tensor:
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
    from 0 to `1 / (1 - gamma)`, so learning is the same at any scale of reward. Each task has a
    span of its own.
    """

    atoms: Tensor

    def __init__(self, size: int, gamma: float, tasks: int = 1) -> None:
        super().__init__()
        self.size = size
        self.horizon = 1 / (1 - gamma)
        self.low, self.high = np.full(tasks, np.inf), np.full(tasks, -np.inf)  # in the env's units
        self.register_buffer("atoms", torch.linspace(0, self.horizon, size), persistent=False)

    def get_extra_state(self) -> Tensor:
        return torch.from_numpy(np.concatenate([self.low, self.high]))

    def set_extra_state(self, state: Tensor) -> None:
        self.low, self.high = np.reshape(state.tolist(), (2, -1))

    def widen_support(self, rewards: ArrayLike, terminal: ArrayLike, tasks: ArrayLike = 0) -> None:
        values = np.multiply(rewards, np.where(terminal, 1.0, self.horizon))
        owners = np.broadcast_to(tasks, values.shape)
        np.minimum.at(self.low, owners, values)
        np.maximum.at(self.high, owners, values)

    def reset_support(self) -> None:
        self.low[:], self.high[:] = np.inf, -np.inf

    def rescale(self, rewards: np.ndarray, discounts: np.ndarray, tasks: Any = 0) -> np.ndarray:
        low, span = self.low[tasks], (self.high[tasks] - self.low[tasks]) / self.horizon
        # While all rewards are equal the span is empty, and any unit will do.
        unit = np.where(span == 0, np.maximum(1.0, abs(low)), span).astype(rewards.dtype)
        rescaled: np.ndarray = (rewards + (discounts - 1) * low.astype(rewards.dtype)) / unit
        return rescaled

    def read(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = outputs.softmax(-1)
        return probabilities, (probabilities * self.atoms).sum(-1, keepdim=True)

    def td_target(
        self, prediction: Tensor, reward: Tensor, discount: Tensor, bonus: Tensor
    ) -> Tensor:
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
