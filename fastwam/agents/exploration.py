"""What `FastSAC` adds to its actor's choice while it collects experience."""

import math

import torch
from torch import Tensor, nn


class Exploration(nn.Module):
    """Noise that is correlated in time, and holds of single action values at their limits.

    Independent draws cancel out, and leave a robot near where it would have been without them. An
    actor that has grown sure of a poor grip draws too little noise to find a better one, whatever
    the correlation. A hold (after Dabney et al., 2021) does not ask the actor.

    Args:
        shape: The number of envs, and of values in an action.
        correlation: Between successive draws of the noise.
        hold_rate: The chance, per step and action value, that a hold begins.
        longest_hold: In steps. Each length up to it is as likely.
    """

    noise: Tensor
    holds: Tensor  # steps left, with the sign of the limit

    def __init__(
        self, shape: tuple[int, int], correlation: float, hold_rate: float, longest_hold: int
    ) -> None:
        super().__init__()
        self.correlation = correlation
        self.hold_rate = hold_rate
        self.longest_hold = longest_hold
        self.register_buffer("noise", torch.randn(shape))
        self.register_buffer("holds", torch.zeros(shape))

    def draw(self) -> Tensor:
        """Return the next noise, which is standard normal at any correlation."""
        fresh, kept = torch.randn_like(self.noise), self.correlation
        return self.noise.mul_(kept).add_(fresh, alpha=math.sqrt(1 - kept**2))

    def hold(self, actions: Tensor) -> Tensor:
        """Return `actions`, on [-1, 1], with each value that is held at its limit."""
        if not self.hold_rate:
            return actions
        # One draw decides all three: whether a hold begins, at which limit, and for how long.
        draw = torch.empty_like(self.holds).uniform_(-1 / self.hold_rate, 1 / self.hold_rate)
        lengths = (draw.abs() * self.longest_hold).ceil()
        begins = (lengths <= self.longest_hold) & (self.holds == 0)
        self.holds.addcmul_(lengths.copysign(draw), begins)
        limits = self.holds.sign()
        self.holds.sub_(limits)
        return torch.where(limits == 0, actions, limits)
