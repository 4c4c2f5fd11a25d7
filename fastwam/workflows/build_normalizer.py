"""Finds a run's statistics, and wraps its envs in the normalizer."""

import logging
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from fastwam.data.cache import cached_stats
from fastwam.data.normalizer import LinearNormalizer, needs_stats
from fastwam.data.stats import Stats, compute_stats
from fastwam.data.stats_file import load_stats
from fastwam.envs.normalize import FLAT_KEY, float_fields, normalize_fixed, normalize_running
from fastwam.envs.probe import probe_episodes
from fastwam.errors import InputError
from fastwam.workflows.build_env import EnvRecipe
from fastwam.workflows.settings import NormalizerSettings

log = logging.getLogger(__name__)

_RUNNING = "running"
# The seed is not the run's, so that all the seeds of a sweep share one entry of the cache.
_PROBE = {"hold": 5, "seed": 0}


def find_stats(
    settings: NormalizerSettings, recipe: EnvRecipe, space: spaces.Space[Any]
) -> Stats | None:
    """Return the statistics that the mode needs, from a file or else from random episodes."""
    modes = [settings.mode, *settings.exception_mode.values()]
    if settings.mode in (None, _RUNNING) or not any(needs_stats(str(mode)) for mode in modes):
        if settings.stats is not None:
            raise InputError(
                f"normalizer.stats is set, but the mode {settings.mode} uses no statistics. "
                "Choose normalizer=zscore, minmax or quantile."
            )
        return None
    if settings.stats is not None:
        return load_stats(settings.stats)
    if not float_fields(space):
        return None

    recipe = recipe.without_filming()
    inputs = {
        "env": recipe.simulator,
        "wrappers": [recipe.wrapper[name] for name in recipe.env["wrappers"]],
        "probe": {"steps": settings.probe_steps, **_PROBE},
        "versions": {name: metadata.version(name) for name in ("gymnasium", "metaworld", "mujoco")},
        "space": str(space),
    }

    def probe() -> Stats:
        with closing(recipe.training_env()) as env:
            return compute_stats(probe_episodes(env.env, settings.probe_steps, **_PROBE))

    return cached_stats(Path(settings.cache_dir).expanduser(), inputs, probe, settings.strict_cache)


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
    if settings.mode == _RUNNING:
        return normalize_running(envs, settings.min_std, reward_gamma)

    state = (stats or {}).get("state", {})
    if list(parts) == [FLAT_KEY] and len(state) == 1:
        state = {FLAT_KEY: next(iter(state.values()))}  # one array each: their names do not matter
    normalizer = LinearNormalizer(
        shape_meta={"state": [{"key": k, "shape": spaces.flatdim(v)} for k, v in parts.items()]},
        use_stepwise_action_norm=False,
        default_mode=settings.mode,
        exception_mode={"state": settings.exception_mode},
        stats={"state": state},
        min_std=settings.min_std,
    )
    return normalize_fixed(envs, normalizer.normalizers["state"], reward_gamma)
