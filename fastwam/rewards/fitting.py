"""Trains a reward model: first on the videos, and later against the agent's own frames."""

import logging
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback
from torch import Tensor, nn

from fastwam.errors import NonFiniteError, require_count, require_number
from fastwam.nn.adamw import FusedAdamW
from fastwam.rewards.buffer import RelabellingBuffer
from fastwam.rewards.demonstrations import ScoredDemonstrations
from fastwam.rewards.fitted import FittedReward
from fastwam.rewards.methods import Clips, Method
from fastwam.runs.seeds import Stream, derive_seed, own_randomness

log = logging.getLogger(__name__)

_WEIGHT_DECAY = 0.01
_ROUNDS = 5


class _Descent:
    """Gradient steps on the parameters of `network` that are not frozen."""

    def __init__(self, network: nn.Module) -> None:
        self._parameters = [p for p in network.parameters() if p.requires_grad]
        self.optimizer = FusedAdamW(self._parameters, _WEIGHT_DECAY)

    def run(self, loss: Callable[[], Tensor], rates: list[float]) -> float:
        """Take a step at each learning rate, and return the mean loss."""
        losses = []
        for rate in rates:
            value = loss()
            gradients = torch.autograd.grad(value, self._parameters)
            self.optimizer.step(gradients, rate)
            losses.append(value.detach())
        mean = torch.stack(losses).mean()
        if not mean.isfinite():
            raise NonFiniteError("the reward model's loss", int(self.optimizer.steps))
        return mean.item()


def fit(
    method: Method, model: nn.Module, clips: Clips, steps: int, batch_size: int, rate: float
) -> None:
    """Train `model` on `clips`, at a learning rate that falls linearly to zero."""
    descent, every = _Descent(model), max(steps // _ROUNDS, 1)
    for start in range(0, steps, every):
        rates = [rate * (1 - step / steps) for step in range(start, min(start + every, steps))]
        loss = descent.run(lambda: method.loss(model, clips, batch_size), rates)
        log.info("Step %s: loss %.4f", f"{start + len(rates):,}", loss)
    method.calibrate(model, clips)


@dataclass
class RefitSettings:
    """`conf/reward/progress.yaml` explains these."""

    every: int
    growth: float
    steps: int
    batch_size: int
    learning_rate: float
    own_weight: float

    def __post_init__(self) -> None:
        require_count("reward.refit.every", self.every, least=0)
        require_count("reward.refit.steps", self.steps)
        require_count("reward.refit.batch_size", self.batch_size, least=2)
        for name in ("growth", "learning_rate", "own_weight"):
            require_number(f"reward.refit.{name}", getattr(self, name), least=0.0)


class Refit(BaseCallback):
    """Teaches a reward model that the agent's frames are no progress, and relabels the buffer.

    A model that has seen only the videos rewards states that none of them shows. The pauses between
    refits grow with the run, so that relabelling takes a fixed share of its time.
    """

    def __init__(
        self,
        reward: FittedReward,
        buffer: RelabellingBuffer,
        settings: RefitSettings,
        shown: ScoredDemonstrations | None = None,
    ) -> None:
        super().__init__()
        self._reward, self._buffer, self._settings = reward, buffer, settings
        self._fitted, self._descent = deepcopy(reward.model), _Descent(reward.model)
        self._due, self._shown = settings.every, shown

    def state_dict(self) -> dict[str, Any]:
        return {"due": self._due, "optimizer": self._descent.optimizer.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._due = state["due"]
        self._descent.optimizer.load_state_dict(state["optimizer"])

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        settings, step = self._settings, self.model.num_timesteps
        if step < self._due:
            return
        self._due = step + max(settings.every, round(settings.growth * step))
        self._buffer.flush()
        rates = [settings.learning_rate * (1 - i / settings.steps) for i in range(settings.steps)]
        with own_randomness(derive_seed(self.model.seed or 0, Stream.REFIT, step)):
            self.logger.record("train/reward_loss", self._descent.run(self._loss, rates))
        self._buffer.relabel()
        if self._shown is not None:
            self._shown.relabel()

    def _loss(self) -> Tensor:
        reward, count = self._reward, self._settings.batch_size // 2
        own_frames = self._buffer.sample_frames(count)
        shown = reward.method.labelled(self._fitted, reward.clips, count)
        return reward.method.refit_loss(reward.model, shown, own_frames, self._settings.own_weight)
