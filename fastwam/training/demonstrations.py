"""Turns demonstrations into what a run's agent would have stored of them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from fastwam.agents.demonstrations import demonstration_buffer
from fastwam.agents.residual import in_chunks
from fastwam.agents.sac import FastSAC
from fastwam.config.settings import TrainSettings
from fastwam.config.tasks import task_names
from fastwam.data.episodes import Demonstrations, Episode
from fastwam.data.tasks import task_indices
from fastwam.envs.mixture import TASK_CODE
from fastwam.envs.normalize import FLAT_KEY
from fastwam.errors import InputError
from fastwam.policies.residual import FrozenPolicy
from fastwam.policies.sac import frame_keys
from fastwam.rewards.demonstrations import with_reward_frames
from fastwam.rewards.wrappers import FRAME
from fastwam.training.data import DataDigest
from fastwam.training.envs import EnvFactory
from fastwam.training.matching import matched_data
from fastwam.training.schedules import at_start
from fastwam.training.setup import Setup
from fastwam.training.video_reward import VideoReward
from fastwam.training.wrapped_data import as_wrapped, with_frames_for

log = logging.getLogger(__name__)

# What is known of the endings of our own envs and wrappers.
_END_ON_SUCCESS = {"fastwam.envs.PushTEnv", "fastwam.envs.TerminateOnSuccess"}
_END_NO_OTHER_WAY = {f"fastwam.envs.{name}Env" for name in ("MetaWorld", "PushT", "Robosuite")}


def matched_demonstrations(
    setup: Setup, factory: EnvFactory, base: FrozenPolicy | None
) -> Demonstrations | None:
    """Return the run's demonstrations in its env's conventions, or refuse those of another env."""
    if (episodes := setup.demonstrations) is None:
        return None
    settings, env = setup.settings, setup.evaluation_envs[0][0]
    cameras = list(_cameras(setup, base))
    if missing := [key for key in cameras if key not in episodes[0].frames]:
        raise InputError(
            f"The agent sees {', '.join(missing)}, but {episodes[0].source} has "
            f"{', '.join(episodes[0].frames) or 'no frames'}. `fastwam collect frames=true` "
            "records them, and wrapper.camera.key names the env's."
        )
    if base is None:
        episodes = as_wrapped(episodes, factory, env.observation_space)
    uses_rewards = settings.signal == "env"
    return matched_data(
        episodes, settings.data, factory, env, cameras, uses_rewards, may_scale=True
    )


def mix_in(
    episodes: Sequence[Episode],
    model: BaseAlgorithm,
    setup: Setup,
    base: FrozenPolicy | None,
    reward: VideoReward | None,
) -> list[Episode]:
    """Give `model` the demonstrations, and return them as its buffer holds them."""
    settings, tasks = setup.settings, setup.tasks
    if not isinstance(model, FastSAC):
        name = type(model).__name__
        raise InputError(f"data.path is set, but {name} takes no demonstrations. algo=sac does.")
    if settings.data.transforms and base is None:
        raise InputError("data.transforms is for imitation: SAC acts in the env's own units.")
    if "reward_scale" in (settings.env or {})["wrappers"] or settings.normalizer.rewards:
        raise InputError("Demonstrations hold the env's own rewards, so do not rescale them.")

    if reward is not None:
        episodes = with_reward_frames(episodes, reward.spec)
    episodes = with_frames_for(episodes, _cameras(setup, base), [FRAME] if reward else [])
    stored = []
    indices = task_indices(episodes, tasks) if tasks else [0] * len(episodes)
    for episode, task in zip(with_endings(episodes, settings), indices, strict=True):
        for each in [episode] if base is None else in_chunks(episode, base, task):
            each = _rewarded(each, settings.signal)
            stored.append(_with_code(each, task, model.observation_space) if tasks else each)
    model.use_demonstrations(demonstration_buffer(model, stored))
    log.info("Mixing in %d demonstrations.", len(episodes))
    return stored


def demonstrations_digest(episodes: Demonstrations | None, setup: Setup) -> DataDigest:
    settings, more = setup.settings, []
    for episode in episodes or ():
        more.append(str(episode.task).encode() if setup.tasks else b"")
        if settings.signal == "success" and episode.successes is not None:
            more.append(episode.successes.tobytes())
    return DataDigest(settings.data, episodes, more)


def with_endings(episodes: Sequence[Episode], settings: TrainSettings) -> Sequence[Episode]:
    """Return the episodes with the successes and the endings that the run's env would give."""
    if settings.signal == "success":
        episodes = _with_successes(episodes, reads_rewards=settings.data.version > 2)
    if settings.data.version > 2:
        episodes = [_ending_as_in_env(episode, settings) for episode in episodes]
    return episodes


def _cameras(setup: Setup, base: FrozenPolicy | None) -> dict[str, spaces.Space[Any]]:
    """Return the space of each camera whose frames the agent, or its frozen policy, needs."""
    if setup.settings.algo.get("state_estimator"):
        return {}
    if base is not None:
        return {key: base.spec.inputs[key] for key in base.spec.cameras}
    space = setup.evaluation_envs[0][0].observation_space
    return {key: space[key] for key in frame_keys(space)}  # type: ignore[index]


def _with_successes(episodes: Sequence[Episode], reads_rewards: bool) -> list[Episode]:
    """Where the data has no flags, sparse rewards tell a success, or else the last step is one."""
    levels = {x for e in episodes if e.reward is not None for x in e.reward.tolist()}
    is_sparse = reads_rewards and levels in ({0, 1}, {-1, 0})

    def successes(episode: Episode) -> np.ndarray:
        if episode.successes is not None:
            return episode.successes
        if is_sparse and episode.reward is not None:
            return np.asarray(episode.reward == max(levels))
        return np.asarray(np.arange(episode.length) == episode.length - 1)

    return [_keeping_last_step(replace(e, successes=successes(e))) for e in episodes]


def _keeping_last_step(episode: Episode) -> Episode:
    """Without the observation after it, the last step leads to its own state."""
    final = episode.final_state or {key: rows[-1] for key, rows in episode.state.items()}
    return replace(episode, final_state=final)


def _ending_as_in_env(episode: Episode, settings: TrainSettings) -> Episode:
    """Make the episode terminal where the run's env would end it, and nowhere else."""
    env, successes = settings.env or {}, episode.successes
    layers = {env["_target_"], *(settings.wrapper[name]["_target_"] for name in env["wrappers"])}
    ends_on_success = bool(layers & _END_ON_SUCCESS)
    if ends_on_success and successes is not None and successes.any():
        return replace(episode.take(np.arange(successes.argmax() + 1)), terminated=True)
    if not episode.terminated:
        return episode

    if episode.may_be_truncated and episode.length >= _time_limit(settings):
        terminated = False
    elif ends_on_success and successes is None:
        terminated = True
    elif layers & _END_NO_OTHER_WAY:
        terminated = False
    elif not episode.may_be_truncated:
        terminated = True
    elif settings.data.terminal is not None:
        terminated = settings.data.terminal
    else:
        raise InputError(
            f"{episode.source} is marked done after {episode.length} steps, and the file does not "
            "say whether the env terminated or the recording was stopped. Set data.terminal=true "
            "if the env itself ends such an episode, and data.terminal=false if it would go on."
        )
    succeeds = successes is not None and successes[-1]
    return replace(_keeping_last_step(episode) if succeeds else episode, terminated=terminated)


def _time_limit(settings: TrainSettings) -> float:
    """Return the most agent steps in an episode of the run's env, of any of its tasks."""
    env = settings.env or {}
    specs = (gym.registry.get(name.rpartition(":")[2]) for name in task_names(env))
    registered = max(getattr(spec, "max_episode_steps", None) or np.inf for spec in specs)
    limit = (env.get("kwargs") or {}).get("max_episode_steps") or env.get("horizon") or registered
    for name in env["wrappers"]:  # innermost first
        wrapper = at_start(f"wrapper.{name}", settings.wrapper[name])
        limit = np.ceil(limit / wrapper.get("repeat", 1))
        limit = min(limit, wrapper.get("max_path_length", limit))
    return float(limit)


def _rewarded(episode: Episode, signal: str) -> Episode:
    if signal == "env":
        return episode
    earns = episode.successes if signal == "success" else np.zeros(episode.length)
    return replace(episode, reward=np.asarray(earns, np.float32))


def _with_code(episode: Episode, task: int, space: spaces.Space[object]) -> Episode:
    assert isinstance(space, spaces.Dict)
    code = np.eye(spaces.flatdim(space[TASK_CODE]), dtype=np.int8)[task]

    def coded(state: dict[str, np.ndarray], codes: np.ndarray) -> dict[str, np.ndarray]:
        is_flat = list(space) == [FLAT_KEY, TASK_CODE]
        parts = {FLAT_KEY: np.hstack(list(state.values()))} if is_flat else state
        return {**parts, TASK_CODE: codes}

    final = None if episode.final_state is None else coded(episode.final_state, code)
    state = coded(episode.state, np.tile(code, (episode.length, 1)))
    return replace(episode, state=state, final_state=final)
