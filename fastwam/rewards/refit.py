"""Goes on training a reward model against the agent's own frames, beside the agent's steps."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from torch import Tensor

from fastwam.errors import require_count, require_number
from fastwam.nn.background import Background
from fastwam.rewards.augment import AdversarialNoise
from fastwam.rewards.buffer import RelabellingBuffer
from fastwam.rewards.demonstrations import ScoredDemonstrations
from fastwam.rewards.fitted import FittedReward
from fastwam.rewards.fitting import Descent
from fastwam.rewards.methods import AT_GOAL
from fastwam.rewards.views import clips_by_view, split_views, view_models
from fastwam.runs.machine import usable_cores
from fastwam.runs.seeds import Stream, derive_seed

# Beside a success signal, which pays for the goal, the videos are to show the way there. So few of
# their frames are the last, and even the first has a label above the agent's own frames.
_AT_GOAL_BESIDE_SUCCESS, _LEAST_LABEL_BESIDE_SUCCESS = 0.1, 0.2


@dataclass
class RefitSettings:
    """`conf/reward/progress.yaml` explains these."""

    every: int
    growth: float
    steps: int
    batch_size: int
    learning_rate: float
    own_weight: float
    own_weight_steps: int | None = None

    def __post_init__(self) -> None:
        require_count("reward.refit.every", self.every, least=0)
        require_count("reward.refit.steps", self.steps)
        require_count("reward.refit.batch_size", self.batch_size, least=2)
        for name in ("growth", "learning_rate", "own_weight"):
            require_number(f"reward.refit.{name}", getattr(self, name), least=0.0)
        if self.own_weight_steps is not None:
            require_count("reward.refit.own_weight_steps", self.own_weight_steps)


class RefitCallback(BaseCallback):
    """Teaches a reward model that the agent's frames are no progress, and relabels the buffer.

    A model that has seen only the videos rewards states that none of them shows. The pauses between
    refits grow with the run, so that relabelling takes a fixed share of its time.

    Each refit trains a copy of the model and scores the buffer with it, on a second core where
    there is one. The copy takes over when the next refit is due, so timing changes no result.

    Args:
        knows_success: The buffer's own rewards are the env's success, whose frames count as goals.
        demonstrations: They are relabelled too.
        task: The index of the one that the model is for.
    """

    def __init__(
        self,
        reward: FittedReward,
        buffer: RelabellingBuffer,
        settings: RefitSettings,
        knows_success: bool,
        demonstrations: ScoredDemonstrations | None,
        task: int,
    ) -> None:
        super().__init__()
        self._reward, self._buffer, self._settings = reward, buffer, settings
        self._knows_success, self._demonstrations, self._task = knows_success, demonstrations, task
        self._fitted, self._next = deepcopy(reward.model), deepcopy(reward.model)
        self._descent, self._work = Descent(self._next), Background()
        self._due = settings.every
        self._done: tuple[float, np.ndarray] | None = None  # a refit's loss, and its rewards

    def state_dict(self) -> dict[str, Any]:
        self._work.wait()
        return {
            "due": self._due,
            "optimizer": self._descent.optimizer.state_dict(),
            "next_model": self._next.state_dict(),
            "done": self._done,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._due, self._done = state["due"], state.get("done")
        self._next.load_state_dict(state.get("next_model", self._reward.model.state_dict()))
        self._descent.optimizer.load_state_dict(state["optimizer"])

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        settings, step = self._settings, self.model.num_timesteps
        if step >= self._due:
            self._due = step + max(settings.every, round(settings.growth * step))
            self._buffer.flush()
            self._take_over()
            self._begin(
                np.random.default_rng(derive_seed(self.model.seed or 0, Stream.REFIT, step))
            )

    def _take_over(self) -> None:
        self._work.wait()
        if self._done is not None:
            loss, rewards = self._done
            self.logger.record("train/reward_loss", loss)
            self._reward.model.load_state_dict(self._next.state_dict())
            self._buffer.relabel(rewards, self._task)
            if self._demonstrations is not None:
                self._demonstrations.relabel(self._task)

    def _own_weight(self) -> float:
        """Fall as 1/t where successes count as no progress, for they come to fill the buffer.

        At a fixed weight, they would pull the goal's reward below that of the way to it.
        """
        settings = self._settings
        if self._knows_success or settings.own_weight_steps is None:
            return settings.own_weight
        return settings.own_weight * min(1, settings.own_weight_steps / self.model.num_timesteps)

    def _begin(self, rng: np.random.Generator) -> None:
        settings, method = self._settings, self._reward.method
        frames, own_rewards, chosen = self._buffer.snapshot(self._task)
        if not (steps := np.flatnonzero(chosen)).size:
            self._done = None
            return
        labels = own_rewards.ravel() * self._knows_success
        at_goal = _AT_GOAL_BESIDE_SUCCESS if self._knows_success else AT_GOAL
        least = _LEAST_LABEL_BESIDE_SUCCESS * self._knows_success
        count, models, side = settings.batch_size // 2, view_models(self._next), frames.shape[0]
        noises = [AdversarialNoise((side, side, 3), model) for model in models]
        clips = clips_by_view(self._reward.clips)
        views = list(zip(models, view_models(self._fitted), clips, noises, strict=True))
        self.logger.record("train/own_weight", own_weight := self._own_weight())

        def loss() -> Tensor:
            places = steps[rng.integers(len(steps), size=count)]
            seen, losses = split_views(frames.decode(places)), []
            for (model, fitted, shown, noise), own_frames in zip(views, seen, strict=True):
                drawn, progress = method.labelled(fitted, shown, count, at_goal, rng)
                videos = (drawn, least + (1 - least) * progress)
                own = (own_frames, labels[places])
                losses.append(method.refit_loss(model, videos, own, own_weight, noise, rng))
            return torch.stack(losses).mean()

        def refit() -> None:
            rates = settings.learning_rate * (1 - np.arange(settings.steps) / settings.steps)
            mean = self._descent.run(loss, rates.tolist(), noises)
            self._done = (mean, frames.score(self._next, chosen))

        # On a GPU, another thread's work would break the recording of the agent's CUDA graph.
        if usable_cores() > 1 and self.model.device.type == "cpu":
            self._work.start(refit)
        else:
            refit()
