"""Turns demonstrations into what a run's agent would have stored of them."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from fastwam.agents.demonstrations import demonstration_buffer
from fastwam.agents.residual import in_chunks
from fastwam.agents.sac import FastSAC
from fastwam.config.settings import TrainSettings
from fastwam.data.episodes import Episode
from fastwam.data.tasks import task_indices
from fastwam.envs.mixture import TASK_CODE
from fastwam.envs.normalize import FLAT_KEY
from fastwam.errors import InputError
from fastwam.policies.residual import Base

log = logging.getLogger(__name__)


def mix_in(
    episodes: Sequence[Episode],
    model: BaseAlgorithm,
    settings: TrainSettings,
    base: Base | None,
    tasks: Sequence[str],
) -> list[Episode]:
    """Give `model` the demonstrations, and return them as its buffer holds them."""
    if not isinstance(model, FastSAC) or model.takes_frames:
        name = type(model).__name__
        raise InputError(f"data.path is set, but {name} takes no demonstrations. algo=sac does.")
    if settings.data.transforms and base is None:
        raise InputError("data.transforms is for imitation: SAC acts in the env's own units.")
    if "reward_scale" in (settings.env or {})["wrappers"] or settings.normalizer.rewards:
        raise InputError("Demonstrations hold the env's own rewards, so do not rescale them.")

    stored = []
    indices = task_indices(episodes, tasks) if tasks else [0] * len(episodes)
    for episode, task in zip(episodes, indices, strict=True):
        episode = _with_successes(episode) if settings.signal == "success" else episode
        for each in [episode] if base is None else in_chunks(episode, base, task):
            each = _rewarded(each, settings.signal)
            stored.append(_with_code(each, task, model.observation_space) if tasks else each)
    model.use_demonstrations(demonstration_buffer(model, stored))
    log.info("Mixing in %d demonstrations.", len(episodes))
    return stored


def _with_successes(episode: Episode) -> Episode:
    """Without flags, the last step is the success. It must then be kept, so it leads to itself."""
    last = np.arange(episode.length) == episode.length - 1
    final = episode.final_state or {key: rows[-1] for key, rows in episode.state.items()}
    flags = last if episode.successes is None else episode.successes
    return replace(episode, successes=flags, final_state=final)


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

    final = episode.final_state and coded(episode.final_state, code)
    state = coded(episode.state, np.tile(code, (episode.length, 1)))
    return replace(episode, state=state, final_state=final)
