"""How a critic's outputs stand for a value: as one number, or as a distribution over atoms.

Shapes: E critics, a batch of B, and N outputs per critic. Every method works in closed form, so the
update needs no autograd.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ScalarHead(nn.Module):
    """The textbook critic: one output, in the env's units, trained by squared error."""

    size = 1

    def observe(self, reward: float, terminal: bool) -> None:
        """Take note of a reward that the env gave."""

    def read(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predictions, (E, B, N), and the values that they stand for, (E, B, 1)."""
        return outputs, outputs

    def value_gradient(self, predictions: Tensor, values: Tensor) -> Tensor:
        """Return the derivative of each value by its outputs: (E, B, N)."""
        return torch.ones_like(predictions)

    def backup(self, prediction: Tensor, reward: Tensor, discount: Tensor, bonus: Tensor) -> Tensor:
        """Return the target for `reward + discount * (prediction + bonus)`: (B, N)."""
        return reward + discount * (prediction + bonus)

    def loss(self, outputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss, summed over critics, and its gradient at `outputs`."""
        error = outputs - target
        batch_size = len(target)
        return error.square().sum() / (2 * batch_size), error / batch_size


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

    def read(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = outputs.softmax(-1)
        return probabilities, (probabilities * self.atoms).sum(-1, keepdim=True)

    def value_gradient(self, predictions: Tensor, values: Tensor) -> Tensor:
        return predictions * (self.atoms - values)

    def backup(self, prediction: Tensor, reward: Tensor, discount: Tensor, bonus: Tensor) -> Tensor:
        # While all rewards are equal the span is empty, and any unit will do.
        unit = (self.high - self.low) / self.horizon or max(1.0, abs(self.low))
        shift = (reward + (discount - 1) * self.low) / unit + discount * bonus
        last = self.size - 1
        position = torch.addcmul(shift, discount, self.atoms).mul_(last / self.horizon)
        position.clamp_(0, last)

        # Each moved atom splits its mass between its two neighbours. Clamping the integers keeps a
        # NaN from becoming a wild index, so that it shows up in the loss.
        lower = position.long().clamp_(0, last - 1)
        upper_mass = (position - lower).mul_(prediction)
        target = torch.zeros_like(prediction).scatter_add_(1, lower, prediction - upper_mass)
        target[:, 1:].scatter_add_(1, lower, upper_mass)
        return target

    def loss(self, outputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        log_probabilities = F.log_softmax(outputs, -1)
        target = target / len(target)
        loss = -(log_probabilities * target).sum()
        return loss, log_probabilities.exp_().div_(len(target)).sub_(target)
