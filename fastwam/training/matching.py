"""Refuses demonstrations that were not recorded on an env like the run's."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from fastwam.config.data import DataSettings
from fastwam.config.tasks import task_key, task_names
from fastwam.data.chunks import pool
from fastwam.data.episodes import PREVIOUS, Demonstrations
from fastwam.data.pooling import compare_rates
from fastwam.envs.normalize import FLAT_KEY, float_fields
from fastwam.envs.pixels import first_view
from fastwam.envs.rate import control_rate
from fastwam.envs.spaces import describe
from fastwam.envs.types import Env
from fastwam.errors import InputError
from fastwam.training.envs import STACKS, EnvFactory
from fastwam.training.robomimic import as_in_our_lift, compare_env_args

log = logging.getLogger(__name__)

_BOUND_SLACK = 0.25  # of the range
_MOST_OUTSIDE = 0.01  # of the steps
_MOST_LONGER = 0.05  # of the episodes


def matched_data(
    episodes: Demonstrations,
    settings: DataSettings,
    factory: EnvFactory,
    env: Env,
    cameras: Sequence[str] = (),
    uses_rewards: bool = False,
    may_scale: bool = False,
) -> Demonstrations:
    """Compare the data with the env, and return it in the env's conventions."""
    where = f"data.path={settings.path}"
    for recorded in filter(None, episodes.envs):
        _compare_settings(where, recorded, factory, bool(cameras), may_scale)
    _compare_tasks(where, episodes, factory, settings)

    sizes = episodes[0].sizes
    if settings.previous_action and not uses_rewards:  # the policy remembers that itself
        for key in sizes["action"]:
            del sizes["state"][PREVIOUS + key]
    fields = {k: math.prod(part.shape) for k, part in float_fields(env.observation_space).items()}
    # Several keys make one array only in an order that the user has given.
    joins = list(fields) == [FLAT_KEY] and (len(sizes["state"]) == 1 or settings.state_keys)
    state_fits = (
        sum(sizes["state"].values()) == fields[FLAT_KEY]
        if joins
        else sizes["state"].items() <= fields.items() and bool(sizes["state"] or cameras)
    )
    observed = env.observation_space
    has_cameras = set(cameras) <= set(observed.keys() if isinstance(observed, spaces.Dict) else ())
    actions = env.action_space
    action_fits = isinstance(actions, spaces.Box) and (
        sum(sizes["action"].values()) == math.prod(actions.shape)
    )
    if not (state_fits and has_cameras and action_fits):
        frames = f", frames {list(cameras)}" if cameras else ""
        is_stacked = "frame_stack" in factory.env["wrappers"]
        raise InputError(
            f"{where} has state {sizes['state']}{frames} and action {sizes['action']}, but "
            f"{factory.name} has observations {describe(observed)} and actions "
            f"{describe(actions)}. "
            "data.state_keys picks and orders keys, and env=none imitates without a simulator."
            + " For imitation, data.history takes frame_stack's place."
            * is_stacked
        )
    assert isinstance(actions, spaces.Box)
    _compare_bounds(where, episodes, actions, factory.name, settings)
    for source, rate in {e.about.source: e.about.fps for e in episodes}.items():
        compare_rates(f"{source} and {factory.name}", rate, control_rate(env), settings.refuse)
    _compare_lengths(where, episodes, env, factory)
    return (
        episodes
        if settings.version == 1
        else _as_in_robosuite(episodes, env, uses_rewards, settings)
    )


def _compare_bounds(
    where: str, episodes: Demonstrations, space: spaces.Box, task: str, settings: DataSettings
) -> None:
    """An env clips what a person commands, so real data passes its bounds a little."""
    rows = np.concatenate(list(pool([episode.action for episode in episodes]).values()), 1)
    low, high = space.low.ravel(), space.high.ravel()
    slack = np.nan_to_num(_BOUND_SLACK * (high - low), posinf=0.0)
    shares = ((rows < low - slack) | (rows > high + slack)).mean(0)
    if shares[worst := int(shares.argmax())] > _MOST_OUTSIDE:
        settings.refuse(
            "bounds",
            f"{where} has actions far outside the bounds of {task} in dimensions "
            f"{np.flatnonzero(shares > _MOST_OUTSIDE).tolist()}. Dimension {worst} runs from "
            f"{rows[:, worst].min():.3g} to {rows[:, worst].max():.3g}, and its bounds from "
            f"{low[worst]:.3g} to {high[worst]:.3g}. They may be in other units, and would be "
            "clipped.",
        )


def _compare_tasks(
    where: str, episodes: Demonstrations, factory: EnvFactory, settings: DataSettings
) -> None:
    """`load_data` has left other tasks out, unless the env's own has no episode."""
    envs = [recorded["env"] for recorded in episodes.envs if recorded]
    known = {task for env in envs if task_key(env) != "_target_" for task in task_names(env)}
    found = sorted(known & {episode.task for episode in episodes} or known)
    if found and not set(found) & set(factory.tasks):
        problem = f"{where} was recorded on {', '.join(found)}, but this run is on {factory.name}."
        settings.refuse("tasks", problem)


def _compare_lengths(where: str, episodes: Demonstrations, env: Env, factory: EnvFactory) -> None:
    """A policy that is as slow as its demonstrations must have the time to finish."""
    names = factory.env["eval_wrappers"]
    limits = {"env.horizon": factory.env.get("horizon")}
    limits |= {
        f"wrapper.{n}.max_path_length": factory.wrapper[n].get("max_path_length") for n in names
    }
    limits["The env's time limit"] = getattr(env.unwrapped.spec, "max_episode_steps", None)
    known = {key: limit for key, limit in limits.items() if isinstance(limit, int)}
    repeat = _action_repeat(names, factory.wrapper)
    if known and isinstance(repeat, int):
        key = min(known, key=known.__getitem__)
        lengths = np.array([episode.length for episode in episodes])
        if (longer := np.mean(lengths > math.ceil(known[key] / repeat))) > _MOST_LONGER:
            log.warning(
                "%s has episodes of up to %d steps. %s is %d, which is too few for %.0f%%.",
                *(where, lengths.max() * repeat, key, known[key], 100 * longer),
            )


def _as_in_robosuite(
    episodes: Demonstrations, env: Env, uses_rewards: bool, settings: DataSettings
) -> Demonstrations:
    if (ours := getattr(env.unwrapped, "env_args", None)) is None:
        return episodes
    for about in {episode.about.source: episode.about for episode in episodes}.values():
        compare_env_args(about.source, about.env_args, ours, uses_rewards, settings.refuse)
    converted = [as_in_our_lift(episode) for episode in episodes]
    if any(new is not old for new, old in zip(converted, episodes, strict=True)):
        log.info("Negating the data's gripper_to_cube_pos, as robosuite 1.5 has the other sign.")
    return replace(episodes, episodes=converted)


def _compare_settings(
    where: str, recorded: Mapping[str, Any], factory: EnvFactory, uses_frames: bool, may_scale: bool
) -> None:
    theirs = _action_repeat(recorded["env"]["wrappers"], recorded["wrapper"])
    for stack in STACKS:
        if (ours := _action_repeat(factory.env[stack], factory.wrapper)) != theirs:
            raise InputError(
                f"{where} was recorded with action repeat {theirs}, but env.{stack} has {ours}."
            )
    if uses_frames:
        theirs_view = view(recorded["env"], recorded["wrapper"])
        own = view(factory.env, factory.wrapper)
        # SAC goes on to learn from the env's own frames, so the data's may be scaled to those.
        if theirs_view != own | ({"resolution": theirs_view["resolution"]} if may_scale else {}):
            raise InputError(
                f"{where} was recorded with {theirs_view}, but this run's env has {own}."
            )


def _action_repeat(names: Sequence[str], wrappers: Mapping[str, Any]) -> Any:
    repeats = [wrappers[name].get("repeat", 1) for name in names]
    return math.prod(repeats) if all(isinstance(r, int) for r in repeats) else "a schedule"


def view(env: Mapping[str, Any], wrappers: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that decide how the camera wrapper's frames look."""
    camera = wrappers.get("camera", {})
    return {
        "camera": first_view(camera.get("camera")) or env.get("camera"),
        "resolution": camera.get("resolution"),
        "draft": camera.get("draft"),
        "oversample": camera.get("oversample", 1),
        "renderer": camera.get("renderer", "opengl"),
        "shadows": not camera.get("draft") and env.get("shadows"),
    }
