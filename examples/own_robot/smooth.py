"""A method of your own: one more term in the actor's loss."""

from typing import Any

from torch import Tensor

from fastwam.agents import Batch, FastSAC


class SmoothSAC(FastSAC):
    """Penalises the change of the action from one observation to the next."""

    def __init__(self, *args: Any, smoothness: float = 0.1, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.smoothness = smoothness

    def actor_loss(self, batch: Batch, actions: Tensor, log_prob: Tensor) -> Tensor:
        next_actions, _ = self.policy.sample(batch.next_observations, batch.noise)
        change = (next_actions - actions).square().mean()
        return super().actor_loss(batch, actions, log_prob) + self.smoothness * change
