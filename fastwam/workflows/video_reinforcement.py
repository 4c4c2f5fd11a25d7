"""A run that learns from a reward model, and never from the env's reward or success."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from fastwam.envs.types import Env
from fastwam.errors import InputError
from fastwam.rewards.buffer import RelabellingBuffer
from fastwam.rewards.curves import RewardCurves
from fastwam.rewards.fitted import FittedReward
from fastwam.rewards.fitting import Refit
from fastwam.rewards.wrappers import LearnedVisualReward, RewardCamera
from fastwam.runs.checkpoint import Checkpoint
from fastwam.runs.machine import require_memory
from fastwam.workflows.build_agent import algorithm_class
from fastwam.workflows.build_env import EnvRecipe
from fastwam.workflows.matching import view
from fastwam.workflows.reinforcement import ReinforcementTraining
from fastwam.workflows.training import Snapshot

log = logging.getLogger(__name__)

_REWARD_WRAPPERS = ("fastwam.envs.RewardScale", "fastwam.envs.TerminateOnSuccess")
_COMPARED_STARTS = 5
_OTHER_VIEW = 15  # of 255: the mean difference from the most alike of the videos' first frames


class VideoReinforcementTraining(ReinforcementTraining):
    """Off-policy agents get their rewards from the buffer, and the others from a wrapper."""

    scores_choose = False

    def _build(self, last: Checkpoint | None, cleanup: ExitStack) -> None:
        self._off_policy = issubclass(algorithm_class(self.settings.algo), OffPolicyAlgorithm)
        self._refuse_env_rewards()
        settings = self.settings.reward
        assert settings is not None
        self.reward = FittedReward.load(Path(str(settings.path)).expanduser())
        self._digest = self.reward.digest()
        super()._build(last, cleanup)

        refits = self.reward.method.refits and settings.refit.every > 0
        self.buffer = self.refit = None
        if isinstance(self.model, OffPolicyAlgorithm):
            if refits:
                self._require_memory(min(self.settings.steps, self.model.buffer_size))
            self.reward.model.to(self.model.device)
            self.buffer = RelabellingBuffer(self.model, self.reward.model, keep_frames=refits)
            self.refit = Refit(self.reward, self.buffer, settings.refit) if refits else None
        elif refits:
            log.warning("Only off-policy agents refit the reward, so this one may exploit it.")
        self.curves = RewardCurves(self.buffer)

    def _refuse_env_rewards(self) -> None:
        settings, learned = self.settings, "but the reward is learned"
        if self.demonstrations is not None:
            raise InputError(f"data.path would mix in the env's own rewards, {learned}.")
        if settings.normalizer.rewards and self._off_policy:
            raise InputError("normalizer.rewards cannot scale rewards that the buffer relabels.")
        for name in self.recipe.env["wrappers"] if self.recipe else ():
            if settings.wrapper[name].get("_target_") in _REWARD_WRAPPERS:
                raise InputError(f"{name} uses the env's own reward or success, {learned}.")
        for key, schedule in self._adaptive().items():
            if schedule.metric.startswith(("return", "success")):
                raise InputError(f"{key} follows the env's own {schedule.metric}, {learned}.")

    def _require_memory(self, frames: int) -> None:
        needed = frames * 3 * self.reward.spec.size**2 // 2  # compressed
        require_memory(
            f"Relabelling the frames of {frames:,} steps", needed, "Lower algo.buffer_size."
        )

    def _outer_wrapper(self, recipe: EnvRecipe) -> Callable[[Env], Env]:
        spec, seen = self.reward.spec, view(recipe.env, recipe.wrapper)
        looks = {
            "res_hw": (spec.size, spec.size),
            "resolution": spec.resolution,
            "camera": recipe.wrapper["camera"]["camera"],
            "draft": seen["draft"],
        }
        frames = []
        with closing(RewardCamera(recipe.without_filming().evaluation_env(), **looks)) as env:
            for seed in range(_COMPARED_STARTS):
                env.reset(seed=seed)
                frames.append(env.frame())
        self._compare_views({**seen, "task": recipe.name}, frames)
        if self._off_policy:
            return partial(RewardCamera, **looks)
        return partial(LearnedVisualReward, model=self.reward.model, **looks)

    def _compare_views(self, ours: dict[str, Any], frames: list[np.ndarray]) -> None:
        for name in ("camera", "draft", "task"):
            theirs = getattr(self.reward.spec, name)
            if theirs not in (None, ours[name]):
                log.warning(
                    "The reward model was fitted with %s %s, but this run has %s.",
                    *(name, theirs, ours[name]),
                )
        starts = np.stack([clip[0] for clip in self.reward.clips]).astype(np.int16)
        if min(np.abs(starts - frame).mean((1, 2, 3)).min() for frame in frames) > _OTHER_VIEW:
            log.warning(
                "An episode's first frame looks unlike the videos' first frames. The reward means "
                "little unless env.camera shows the same scene from the same place."
            )

    def _learn(self, steps: int, callbacks: list[BaseCallback]) -> None:
        super()._learn(steps, [*callbacks, self.curves, *filter(None, [self.refit])])

    def _stateful(self) -> dict[str, Any]:
        parts = {"model": self.reward.model, "buffer": self.buffer, "refit": self.refit}
        return {name: part for name, part in parts.items() if part} | {"curves": self.curves}

    def _capture(self) -> Snapshot:
        files, facts = super()._capture()
        parts = {name: part.state_dict() for name, part in self._stateful().items()}
        files["resume.pt"]["reward"] = {**parts, "digest": self._digest}
        return files, facts

    def _restore(self, last: Checkpoint, state: dict[str, Any]) -> None:
        if state["reward"]["digest"] != self._digest:
            raise InputError("reward.path no longer holds the model that this run began with.")
        super()._restore(last, state)
        for name, part in self._stateful().items():
            part.load_state_dict(state["reward"][name])
