"""The part of a run that learns from a reward model, beside what `reward.signal` allows."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastwam.config.tasks import task_key
from fastwam.data.episodes import Episode
from fastwam.data.tasks import find_task
from fastwam.envs.pixels import first_view
from fastwam.envs.rendering import open_camera, open_training_camera, resize
from fastwam.envs.types import Env
from fastwam.errors import InputError
from fastwam.rewards.buffer import RelabellingBuffer
from fastwam.rewards.curves import RewardLogCallback
from fastwam.rewards.demonstrations import ScoredDemonstrations
from fastwam.rewards.fitted import FittedReward, RewardSpec
from fastwam.rewards.refit import RefitCallback
from fastwam.rewards.views import split_views
from fastwam.rewards.wrappers import LearnedVisualReward, RewardCamera
from fastwam.runs.machine import require_memory
from fastwam.training.agents import AlgorithmTraits
from fastwam.training.envs import EnvFactory
from fastwam.training.matching import view
from fastwam.training.setup import Setup

_REWARD_WRAPPERS = ("fastwam.envs.RewardScale", "fastwam.envs.TerminateOnSuccess")
_TRANSFER = "or set reward.transfer=true to use the model on another task or view on purpose"
_OTHER_VIEW = 15  # of 255: the mean difference from the most alike of the videos' first frames


class VideoReward:
    """Off-policy agents get their rewards from the buffer, and the others from `wrappers`.

    Each task has a model of its own, and `wrappers` has each one's by the task's index.

    Args:
        chunk: The env's steps in each of the agent's.
    """

    def __init__(self, setup: Setup, factory: EnvFactory, chunk: int) -> None:
        assert setup.settings.reward is not None
        self._settings, self._rules = setup.settings, setup.settings.reward
        self._off_policy = AlgorithmTraits.of(setup.settings.algo).replays
        self._refuse_env_rewards(setup, factory)
        paths = self._rules.paths
        if len(paths) != len(factory.tasks):
            raise InputError(
                f"reward.path needs a model for each of the run's tasks, in their order "
                f"({', '.join(factory.tasks)}), but it has {len(paths)}."
            )
        indices = [find_task(name, setup.tasks) for name in factory.tasks] if setup.tasks else [0]
        self._rewards = dict(zip(indices, map(FittedReward.load, paths), strict=True))
        self.spec = self._rewards[indices[0]].spec
        specs = [reward.spec for reward in self._rewards.values()]
        if len({(spec.size, spec.camera, *spec.further_cameras) for spec in specs}) > 1:
            raise InputError("The models in reward.path must share their camera and reward.size.")
        self._digest = "".join(reward.digest() for reward in self._rewards.values())
        frame_rate = self._rules.frame_rate
        steps = setup.rate / chunk / frame_rate if setup.rate and frame_rate else 1
        self._draw_every = math.ceil(round(steps, 4))  # 1 / dt is seldom exact
        tasks = zip(self._rewards.values(), factory.each, setup.evaluation_envs[0], strict=True)
        for (reward, task, env), path in (
            zip(tasks, paths, strict=True) if setup.last is None else ()
        ):
            self._require_refits(reward, path)
            if not self._rules.transfer:
                _require_same_settings(reward.spec, task, env)
                _require_same_scene(reward, task, env, setup)
        self.wrappers = {task: self._wrapper(x, factory) for task, x in self._rewards.items()}

    def attach(self, agent: Any, demonstrations: Sequence[Episode] | None) -> dict[str, Any]:
        """Have `agent` learn from the reward, and return the parts that this adds, by name."""
        rules, signal = self._rules.refit, self._settings.signal
        models = {task: reward.model for task, reward in self._rewards.items()}
        suffixes = {task: f"_{task}" if len(models) > 1 else "" for task in models}
        parts: dict[str, Any] = {"digest": self}
        parts |= {f"model{suffixes[task]}": model for task, model in models.items()}
        refits = rules.every > 0 and all(reward.can_refit for reward in self._rewards.values())
        if self._off_policy:
            if refits:
                frames = min(self._settings.steps, agent.buffer_size)
                pixels = self.spec.views * self.spec.size**2
                needed = frames // self._draw_every * 2 * pixels  # compressed
                job = f"Relabelling the frames of {frames:,} steps"
                require_memory(job, needed, "Lower algo.buffer_size.")
            models = {task: model.to(agent.device) for task, model in models.items()}
            parts["buffer"] = RelabellingBuffer(
                agent, models, keep_frames=refits, adds=signal != "none"
            )
            if demonstrations is not None:
                parts["demonstrations"] = ScoredDemonstrations(agent, models, demonstrations)
        parts["curves"] = RewardLogCallback(parts.get("buffer"))
        for task, reward in self._rewards.items() if refits and self._off_policy else ():
            parts[f"refit{suffixes[task]}"] = RefitCallback(
                reward,
                parts["buffer"],
                rules,
                signal == "success",
                parts.get("demonstrations"),
                task,
            )
        return {f"reward_{name}": part for name, part in parts.items()}

    def state_dict(self) -> str:
        return self._digest

    def load_state_dict(self, digest: str) -> None:
        if digest != self._digest:
            raise InputError("reward.path no longer holds the model that this run began with.")

    def _require_refits(self, reward: FittedReward, path: Path) -> None:
        """An agent learns to exploit a reward that stays fixed, so that must be asked for."""
        if not self._rules.refit.every:
            return
        fixed = "or set reward.refit.every=0 to train on a fixed reward, which an agent may exploit"
        if not self._off_policy:
            raise InputError(f"Only off-policy agents refit the reward. Choose algo=sac, {fixed}.")
        if not reward.can_refit:
            raise InputError(
                f"reward.path={path} holds no videos to refit on. Fit it "
                f"again with `fastwam reward`, {fixed}."
            )

    def _refuse_env_rewards(self, setup: Setup, factory: EnvFactory) -> None:
        settings, learned = setup.settings, "but the reward is learned"
        is_blind = settings.signal == "none"
        refused = _REWARD_WRAPPERS if is_blind else _REWARD_WRAPPERS[:1]
        if settings.normalizer.rewards and self._off_policy:
            raise InputError("normalizer.rewards cannot scale rewards that the buffer relabels.")
        for name in factory.env["wrappers"]:
            if settings.wrapper[name].get("_target_") in refused:
                raise InputError(f"{name} uses the env's own reward or success, {learned}.")
        for key, schedule in setup.schedules.adaptive.items():
            if is_blind and schedule.metric.startswith(("return", "success")):
                raise InputError(f"{key} follows the env's own {schedule.metric}, {learned}.")

    def _wrapper(self, reward: FittedReward, factory: EnvFactory) -> Callable[[Env], Env]:
        looks = {
            "res_hw": (reward.spec.size, reward.spec.size),
            "resolution": reward.spec.resolution,
            "camera": first_view(factory.wrapper["camera"]["camera"]),
            "draft": factory.wrapper["camera"].get("draft"),
            "draw_every": self._draw_every,
            "further_cameras": reward.spec.further_cameras,
        }
        if self._off_policy:
            return partial(RewardCamera, **looks)
        return partial(LearnedVisualReward, model=reward.model, **looks)


def _require_same_settings(spec: RewardSpec, factory: EnvFactory, env: Env) -> None:
    ours = {**view(factory.env, factory.wrapper), "task": factory.name}
    keys = {"camera": "wrapper.camera.camera", "draft": "wrapper.camera.draft"}
    for name, key in {"task": f"env.{task_key(factory.env)}", **keys}.items():
        theirs = getattr(spec, name)
        # An env's id may begin with the module to import, as in `robot:Arm-v0`.
        if theirs is None or str(theirs).split(":")[-1] == str(ours[name]).split(":")[-1]:
            continue
        # A data set's name for its camera means nothing to an env that has no such camera.
        if name != "camera" or (ours[name] is not None and _has_camera(env, theirs)):
            raise InputError(
                f"The reward model was fitted with {name} {theirs}, but this run has "
                f"{ours[name]}. Set {key}={theirs}, {_TRANSFER}."
            )


def _require_same_scene(reward: FittedReward, factory: EnvFactory, env: Env, setup: Setup) -> None:
    spec, looks, frames = reward.spec, factory.wrapper["camera"], []
    camera = open_training_camera(
        env, spec.resolution, first_view(looks["camera"]), looks.get("draft")
    )
    with setup.checking(), closing(camera):
        for seed in setup.checked_seeds:
            env.reset(seed=seed)
            frames.append(resize(camera.capture(), (spec.size, spec.size)))
    starts = split_views(np.stack([clip[0] for clip in reward.clips]))[0].astype(np.int16)
    if min(np.abs(starts - frame).mean((1, 2, 3)).min() for frame in frames) > _OTHER_VIEW:
        raise InputError(
            "An episode's first frame looks unlike the first frames of the reward's videos. "
            f"Choose the camera that recorded them with wrapper.camera.camera, {_TRANSFER}."
        )


def _has_camera(env: Env, name: str) -> bool:
    try:
        open_camera(env, None, name).close()
    except InputError:
        return False
    return True
