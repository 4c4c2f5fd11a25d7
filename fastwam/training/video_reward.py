"""The part of a run that learns from a reward model, beside what `reward.signal` allows."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastwam.agents.adapter import Sb3Agent
from fastwam.config.tasks import task_key
from fastwam.data.episodes import Episode
from fastwam.envs.rendering import open_camera, open_training_camera, resize
from fastwam.envs.types import Env
from fastwam.errors import InputError
from fastwam.rewards.buffer import RelabellingBuffer
from fastwam.rewards.curves import RewardCurves
from fastwam.rewards.demonstrations import ScoredDemonstrations
from fastwam.rewards.fitted import FittedReward
from fastwam.rewards.refit import Refit
from fastwam.rewards.wrappers import LearnedVisualReward, RewardCamera
from fastwam.runs.machine import require_memory
from fastwam.training.agents import Traits
from fastwam.training.envs import EnvRecipe
from fastwam.training.matching import view
from fastwam.training.parts import Setup, Stateful

_REWARD_WRAPPERS = ("fastwam.envs.RewardScale", "fastwam.envs.TerminateOnSuccess")
_TRANSFER = "or set reward.transfer=true to use the model on another task or view on purpose"
_OTHER_VIEW = 15  # of 255: the mean difference from the most alike of the videos' first frames


class VideoReward:
    """Off-policy agents get their rewards from the buffer, and the others from `wrapper`.

    Args:
        chunk: The env's steps in each of the agent's.
    """

    def __init__(self, setup: Setup, recipe: EnvRecipe, chunk: int) -> None:
        assert setup.settings.reward is not None
        self._settings = setup.settings
        self._off_policy = Traits.of(setup.settings.algo).replays
        self._refuse_env_rewards(setup, recipe)
        self.reward = FittedReward.load(Path(str(setup.settings.reward_path)).expanduser())
        self._digest = self.reward.digest()
        if setup.last is None:
            self._require_refits()
        frame_rate = setup.settings.reward.frame_rate
        steps = setup.rate / chunk / frame_rate if setup.rate and frame_rate else 1
        self._draw_every = math.ceil(round(steps, 4))  # 1 / dt is seldom exact
        self.wrapper = self._outer_wrapper(setup, recipe)

    def attach(self, agent: Sb3Agent, shown: Sequence[Episode] | None) -> dict[str, Stateful]:
        """Have `agent` learn from the reward, and return the parts with state that this adds.

        `shown` are the episodes in its buffer of demonstrations.
        """
        assert self._settings.reward is not None
        model: Any = agent.model
        rules = self._settings.reward.refit
        refits, buffer = self.reward.can_refit and rules.every > 0, None
        parts: dict[str, Any] = {"digest": self, "model": self.reward.model}
        if self._off_policy:
            if refits:
                frames = min(self._settings.steps, model.buffer_size)
                needed = frames // self._draw_every * 2 * self.reward.spec.size**2  # compressed
                job = f"Relabelling the frames of {frames:,} steps"
                require_memory(job, needed, "Lower algo.buffer_size.")
            self.reward.model.to(model.device)
            parts["buffer"] = buffer = RelabellingBuffer(
                model, self.reward.model, keep_frames=refits, adds=self._settings.signal != "none"
            )
            if shown is not None:
                parts["demonstrations"] = ScoredDemonstrations(model, self.reward.model, shown)
            if refits:
                knows_success = self._settings.signal == "success"
                scored = parts.get("demonstrations")
                parts["refit"] = Refit(self.reward, buffer, rules, knows_success, scored)
        parts["curves"] = RewardCurves(buffer)
        agent.callbacks += [parts[name] for name in ("curves", "refit") if name in parts]
        return {f"reward_{name}": part for name, part in parts.items()}

    def state_dict(self) -> str:
        return self._digest

    def load_state_dict(self, digest: str) -> None:
        if digest != self._digest:
            raise InputError("reward.path no longer holds the model that this run began with.")

    def _require_refits(self) -> None:
        """An agent learns to exploit a reward that stays fixed, so that must be asked for."""
        assert self._settings.reward is not None
        if not self._settings.reward.refit.every:
            return
        fixed = "or set reward.refit.every=0 to train on a fixed reward, which an agent may exploit"
        if not self._off_policy:
            raise InputError(f"Only off-policy agents refit the reward. Choose algo=sac, {fixed}.")
        if not self.reward.can_refit:
            raise InputError(
                f"reward.path={self._settings.reward_path} holds no videos to refit on. Fit it "
                f"again with `fastwam reward`, {fixed}."
            )

    def _refuse_env_rewards(self, setup: Setup, recipe: EnvRecipe) -> None:
        settings, learned = setup.settings, "but the reward is learned"
        is_blind = settings.signal == "none"
        refused = _REWARD_WRAPPERS if is_blind else _REWARD_WRAPPERS[:1]
        if settings.normalizer.rewards and self._off_policy:
            raise InputError("normalizer.rewards cannot scale rewards that the buffer relabels.")
        for name in recipe.env["wrappers"]:
            if settings.wrapper[name].get("_target_") in refused:
                raise InputError(f"{name} uses the env's own reward or success, {learned}.")
        for key, schedule in setup.schedules.adaptive.items():
            if is_blind and schedule.metric.startswith(("return", "success")):
                raise InputError(f"{key} follows the env's own {schedule.metric}, {learned}.")

    def _outer_wrapper(self, setup: Setup, recipe: EnvRecipe) -> Callable[[Env], Env]:
        assert self._settings.reward is not None
        spec, seen = self.reward.spec, view(recipe.env, recipe.wrapper)
        looks = {
            "res_hw": (spec.size, spec.size),
            "resolution": spec.resolution,
            "camera": recipe.wrapper["camera"]["camera"],
            "draft": seen["draft"],
            "draw_every": self._draw_every,
        }
        if setup.last is None and not self._settings.reward.transfer:
            self._require_same_settings(setup.evaluation_envs[0][0], {**seen, "task": recipe.name})
            self._require_same_scene(setup, recipe, seen["draft"])
        if self._off_policy:
            return partial(RewardCamera, **looks)
        return partial(LearnedVisualReward, model=self.reward.model, **looks)

    def _require_same_settings(self, env: Env, ours: dict[str, Any]) -> None:
        keys = {"camera": "wrapper.camera.camera", "draft": "wrapper.camera.draft"}
        for name, key in {"task": f"env.{task_key(self._settings.env or {})}", **keys}.items():
            theirs = getattr(self.reward.spec, name)
            # An env's id may begin with the module to import, as in `robot:Arm-v0`.
            if theirs is None or str(theirs).split(":")[-1] == str(ours[name]).split(":")[-1]:
                continue
            # A data set's name for its camera means nothing to an env that has no such camera.
            if name != "camera" or (ours[name] is not None and _has_camera(env, theirs)):
                raise InputError(
                    f"The reward model was fitted with {name} {theirs}, but this run has "
                    f"{ours[name]}. Set {key}={theirs}, {_TRANSFER}."
                )

    def _require_same_scene(self, setup: Setup, recipe: EnvRecipe, draft: bool) -> None:
        spec, env, frames = self.reward.spec, setup.evaluation_envs[0][0], []
        camera = open_training_camera(
            env, spec.resolution, recipe.wrapper["camera"]["camera"], draft
        )
        with setup.checking(), closing(camera):
            for seed in setup.checked_seeds:
                env.reset(seed=seed)
                frames.append(resize(camera.capture(), (spec.size, spec.size)))
        starts = np.stack([clip[0] for clip in self.reward.clips]).astype(np.int16)
        if min(np.abs(starts - frame).mean((1, 2, 3)).min() for frame in frames) > _OTHER_VIEW:
            raise InputError(
                "An episode's first frame looks unlike the first frames of the reward's videos. "
                f"Choose the camera that filmed them with wrapper.camera.camera, {_TRANSFER}."
            )


def _has_camera(env: Env, name: str) -> bool:
    try:
        open_camera(env, None, name).close()
    except InputError:
        return False
    return True
