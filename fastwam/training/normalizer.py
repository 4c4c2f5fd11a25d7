"""Finds a run's statistics, and wraps its envs in the normalizer."""

import logging
from contextlib import closing
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from fastwam.config.settings import NormalizerSettings, TrainSettings
from fastwam.data.cache import cached_stats
from fastwam.data.episodes import Demonstrations, Episode
from fastwam.data.normalizer import LinearNormalizer, needs_stats
from fastwam.data.stats import Stats, compute_stats
from fastwam.data.stats_file import load_stats
from fastwam.envs.normalize import FLAT_KEY, float_fields, normalize_fixed, normalize_running
from fastwam.envs.probe import probe_episodes
from fastwam.errors import InputError
from fastwam.runs.seeds import own_randomness
from fastwam.training.data import data_stats, read_stats
from fastwam.training.envs import EnvFactory

log = logging.getLogger(__name__)

_RUNNING, _Z_SCORE = "running", "z-score"
# The seed is not the run's, so that all the seeds of a sweep share one entry of the cache.
_PROBE = {"hold": 5, "seed": 0}
_MOST_SHARES = 4  # into which several tasks divide the steps, so that each has a few episodes


def given_stats(run: TrainSettings, episodes: Demonstrations | None) -> Stats | None:
    """Return the statistics that the mode needs from a file or the data, if the run has either."""
    settings = run.normalizer
    if not _uses_stats(settings):
        if settings.stats is not None:
            raise InputError(
                f"normalizer.stats is set, but the mode {settings.mode} uses no statistics. "
                "Choose normalizer=zscore, minmax or quantile."
            )
        return None
    if episodes is not None:
        data = replace(run.data, horizon=1)
        if settings.stats is not None:
            return read_stats(settings.stats, episodes, data)
        return data_stats(data, episodes, settings.cache_dir, settings.strict_cache)
    return None if settings.stats is None else load_stats(settings.stats)


def needs_probe(
    settings: NormalizerSettings, factory: EnvFactory, space: spaces.Space[Any]
) -> bool:
    """Say whether a run that is given no statistics takes them from random episodes."""
    if not _uses_stats(settings) or not float_fields(space):
        return False
    if factory.is_real and (settings.mode != _Z_SCORE or settings.exception_mode):
        raise InputError(
            "This normalizer takes its statistics from random actions, which env.real=true rules "
            "out. Give normalizer.stats= or data.path=, or choose normalizer=running."
        )
    return not factory.is_real


def _uses_stats(settings: NormalizerSettings) -> bool:
    modes = [settings.mode, *settings.exception_mode.values()]
    return settings.mode not in (None, _RUNNING) and any(needs_stats(str(mode)) for mode in modes)


def unit_stats(space: spaces.Space[Any]) -> Stats:
    """Return statistics with which a run can be built and checked before its probe is played."""
    fields = float_fields(space).items()
    state = {key: np.outer([-1.0, 1.0], np.ones(spaces.flatdim(part))) for key, part in fields}
    return compute_stats([Episode(action={"action": np.zeros((2, 1))}, state=state)])


def probed_stats(
    settings: NormalizerSettings, factory: EnvFactory, space: spaces.Space[Any]
) -> Stats:
    """Return the statistics of seeded random episodes."""
    factory = factory.without_recorders()
    inputs = {
        "env": factory.simulator,
        **({"tasks": factory.tasks} if factory.tasks[1:] else {}),
        "wrappers": [factory.wrapper[name] for name in factory.env["wrappers"]],
        "probe": {"steps": settings.probe_steps, **_PROBE},
        "versions": {name: metadata.version(name) for name in ("gymnasium", "metaworld", "mujoco")},
        "space": str(space),
    }

    def probe() -> Stats:
        steps, episodes = settings.probe_steps // min(len(factory.tasks), _MOST_SHARES) or 1, []
        for each in factory.each:
            with own_randomness(0), closing(each.stack("wrappers")[0]) as env:
                episodes += probe_episodes(env, steps, **_PROBE)
        return compute_stats(episodes)

    if not all(map(_is_published, factory.each)):
        return probe()
    return cached_stats(Path(settings.cache_dir).expanduser(), inputs, probe, settings.strict_cache)


def _is_published(factory: EnvFactory) -> bool:
    """Say whether versions decide all of the env's code and files. A user's own may be edited."""
    layers = [factory.env, *(factory.wrapper[name] for name in factory.env["wrappers"])]
    sources = [layer["_target_"] for layer in layers]
    if "id" in factory.env:
        sources.append(getattr(gym.registry.get(factory.env["id"]), "entry_point", None))
    is_ours = all(str(source).startswith(("fastwam.", "gymnasium.")) for source in sources)
    return is_ours and not factory.env.get("kwargs")  # which may name a file


def normalize(
    envs: VecEnv, settings: NormalizerSettings, stats: Stats | None, gamma: float
) -> VecEnv:
    """Wrap `envs` as `settings` say, if they ask for anything."""
    reward_gamma = gamma if settings.rewards else None
    parts = float_fields(envs.observation_space)
    if settings.exception_mode and settings.mode in (None, _RUNNING):
        raise InputError(f"normalizer.exception_mode does not go with the mode {settings.mode}.")
    if settings.mode is None or not parts:
        return envs if reward_gamma is None else normalize_fixed(envs, {}, reward_gamma)
    if settings.mode == _RUNNING or (settings.mode == _Z_SCORE and stats is None):  # on hardware
        return normalize_running(envs, settings.min_std, reward_gamma)

    state = (stats or {}).get("state", {})
    if list(parts) == [FLAT_KEY] and state and FLAT_KEY not in state:  # the keys, side by side
        shared = set.intersection(*map(set, state.values()))
        state = {FLAT_KEY: {n: torch.cat([s[n] for s in state.values()], -1) for n in shared}}
    normalizer = LinearNormalizer(
        shape_meta={"state": [{"key": k, "shape": spaces.flatdim(v)} for k, v in parts.items()]},
        use_stepwise_action_norm=False,
        default_mode=settings.mode,
        exception_mode={"state": settings.exception_mode},
        stats={"state": state},
        min_std=settings.min_std,
    )
    return normalize_fixed(envs, normalizer.normalizers["state"], reward_gamma)
