"""The part of a run that learns from a reward model, beside what `reward.signal` allows."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastwam.agents.adapter import Sb3Agent
from fastwam.data.episodes import Episode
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

log = logging.getLogger(__name__)

_REWARD_WRAPPERS = ("fastwam.envs.RewardScale", "fastwam.envs.TerminateOnSuccess")
_COMPARED_STARTS = 5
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
        frame_rate = setup.settings.reward.frame_rate
        steps = setup.rate / chunk / frame_rate if setup.rate and frame_rate else 1
        self._draw_every = math.ceil(steps)
        self.wrapper = self._outer_wrapper(recipe)

    def attach(self, agent: Sb3Agent, shown: Sequence[Episode] | None) -> dict[str, Stateful]:
        """Have `agent` learn from the reward, and return the parts with state that this adds.

        `shown` are the episodes in its buffer of demonstrations.
        """
        assert self._settings.reward is not None
        model: Any = agent.model
        rules = self._settings.reward.refit
        refits, buffer = self.reward.can_refit and rules.every > 0, None
        if rules.every and not refits:
            log.warning("This model holds no videos to refit on. `fastwam reward` fits one anew.")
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
        elif refits:
            log.warning("Only off-policy agents refit the reward, so this one may exploit it.")
        parts["curves"] = RewardCurves(buffer)
        agent.callbacks += [parts[name] for name in ("curves", "refit") if name in parts]
        return {f"reward_{name}": part for name, part in parts.items()}

    def state_dict(self) -> str:
        return self._digest

    def load_state_dict(self, digest: str) -> None:
        if digest != self._digest:
            raise InputError("reward.path no longer holds the model that this run began with.")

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

    def _outer_wrapper(self, recipe: EnvRecipe) -> Callable[[Env], Env]:
        spec, seen = self.reward.spec, view(recipe.env, recipe.wrapper)
        looks = {
            "res_hw": (spec.size, spec.size),
            "resolution": spec.resolution,
            "camera": recipe.wrapper["camera"]["camera"],
            "draft": seen["draft"],
            "draw_every": self._draw_every,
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
