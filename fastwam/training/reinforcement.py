"""Builds a run that learns from rewards, with demonstrations or a learned reward if it has them."""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from fastwam.agents.adapter import Sb3Agent
from fastwam.agents.demonstrations import demonstration_buffer
from fastwam.agents.guard import VecFiniteGuard
from fastwam.agents.sac import FastSAC
from fastwam.agents.schedules import ScheduleCallback
from fastwam.data.episodes import Demonstrations
from fastwam.envs.normalize import ObservationNormalizer, capture_normalizer, restore_normalizer
from fastwam.envs.spaces import describe_spaces
from fastwam.errors import InputError
from fastwam.policies.actors import StepActor
from fastwam.policies.policy import Policy
from fastwam.policies.stored import stored_stats
from fastwam.training.agents import make_agent, require_suitable_agent
from fastwam.training.data import DataDigest
from fastwam.training.envs import EnvRecipe
from fastwam.training.matching import matched_data
from fastwam.training.normalizer import find_stats, normalize
from fastwam.training.parts import Parts, Setup, Stateful
from fastwam.training.video_reward import VideoReward

log = logging.getLogger(__name__)


def build_reinforcement(setup: Setup) -> Parts:
    settings, recipe, episodes = setup.settings, setup.recipe, setup.demonstrations
    if recipe is None:
        raise InputError("env=none is for imitation, such as algo=flow. RL needs a simulator.")
    if settings.limits.are_set:
        raise InputError("RL trains within the env's bounds. Set limits when you serve or export.")
    if settings.data.history > 1 or settings.data.by_task:
        raise InputError("data.history and data.by_task are for imitation. RL has frame_stack.")
    reward = VideoReward(setup, recipe) if settings.reward_path else None

    outer = None if reward is None else reward.wrapper
    raw = recipe.training_envs(settings.n_envs, settings.subprocess, outer, setup.stop)
    envs = setup.cleanup.enter_context(closing(VecFiniteGuard(raw)))
    eval_env, eval_layers = recipe.stack("eval_wrappers")
    setup.cleanup.callback(eval_env.close)
    if (ours := describe_spaces(raw)) != (theirs := describe_spaces(eval_env)):
        raise InputError(f"env.wrappers gives {ours}, but env.eval_wrappers gives {theirs}.")
    require_suitable_agent(settings, envs)
    evaluator = setup.evaluator(eval_env, may_stop=reward is None)
    if episodes is not None:
        episodes = matched_data(episodes, settings.data, recipe, eval_env, uses_rewards=True)

    space = envs.observation_space
    stats = (
        stored_stats(setup.last) if setup.last else find_stats(settings, recipe, space, episodes)
    )
    channels_first = BaseAlgorithm._wrap_env(envs)  # for images, and before the normalizer
    gamma = settings.algo.get("gamma", 0.99)
    normalized = normalize(channels_first, settings.normalizer, stats, gamma)
    model = make_agent(settings, normalized, setup.schedules.live)
    if episodes is not None:
        _mix_in(episodes, model, setup, recipe)

    driven = setup.schedules.driven(model, envs, eval_layers)
    agent = Sb3Agent(model, [ScheduleCallback(driven)])
    stateful: dict[str, Stateful] = {
        "data": DataDigest(settings.data, episodes),
        **({} if reward is None else reward.attach(agent)),
        "agent": agent,
        "schedules": setup.schedules,
        "envs": _EnvState(envs, model.get_vec_normalize_env()),
    }

    def policy() -> Policy:
        actor = StepActor(model.policy, ObservationNormalizer.of(model.get_vec_normalize_env()))
        return Policy.of(replace(actor.spec(space), rate=setup.rate), actor)

    return Parts(
        *(setup, agent, evaluator, policy, stats, stateful),
        sim_steps=lambda: envs.sim_steps,
        scheduled=lambda: {each.name: each.value for each in driven if each.value is not None},
        scores_choose=reward is None,
    )


def _mix_in(
    episodes: Demonstrations, model: BaseAlgorithm, setup: Setup, recipe: EnvRecipe
) -> None:
    if not isinstance(model, FastSAC) or model.takes_frames:
        name = type(model).__name__
        raise InputError(f"data.path is set, but {name} takes no demonstrations. algo=sac does.")
    if setup.settings.data.transforms:
        raise InputError("data.transforms is for imitation: SAC acts in the env's own units.")
    if "reward_scale" in recipe.env["wrappers"] or setup.settings.normalizer.rewards:
        raise InputError("Demonstrations hold the env's own rewards, so do not rescale them.")
    model.use_demonstrations(demonstration_buffer(model, episodes))
    log.info("Mixing in %d demonstrations.", len(episodes))


@dataclass
class _EnvState:
    """The episodes under way, the steps so far, and the normalizer's moments."""

    envs: VecFiniteGuard
    normalized: VecNormalize | None

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": (self.envs.steps, self.envs.sim_steps),
            "episodes": self.envs.env_method("journal"),
            "normalizer": self.normalized and capture_normalizer(self.normalized),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.envs.steps, self.envs.sim_steps = state["steps"]
        if self.normalized is not None:
            restore_normalizer(self.normalized, state["normalizer"])
        for index, journal in enumerate(state["episodes"]):
            if not self.envs.env_method("replay", journal, indices=index)[0]:
                log.warning(
                    "Env %d did not repeat its episode from the seed and the actions, so the run "
                    "will differ from an unbroken one.",
                    index,
                )
