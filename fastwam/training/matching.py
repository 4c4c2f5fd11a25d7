"""Refuses demonstrations that were not recorded on an env like the run's."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import spaces

from fastwam.config.data import DataSettings
from fastwam.data.episodes import Demonstrations
from fastwam.envs.normalize import FLAT_KEY, float_fields
from fastwam.envs.spaces import describe
from fastwam.envs.types import Env
from fastwam.errors import InputError
from fastwam.training.envs import STACKS, EnvRecipe

log = logging.getLogger(__name__)


def require_matching_data(
    episodes: Demonstrations,
    settings: DataSettings,
    recipe: EnvRecipe,
    env: Env,
    cameras: Sequence[str] = (),
) -> None:
    """Compare the keys and sizes and, where the data has them, the env's settings."""
    where = f"data.path={settings.path}"
    for recorded in filter(None, episodes.envs):
        _compare_settings(where, recorded, recipe, bool(cameras))

    sizes = episodes[0].sizes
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
        raise InputError(
            f"{where} has state {sizes['state']}{frames} and action {sizes['action']}, but "
            f"{recipe.name} has observations {describe(observed)} and actions {describe(actions)}. "
            "data.state_keys picks and orders keys, and env=none imitates without a simulator."
        )


def _compare_settings(
    where: str, recorded: Mapping[str, Any], recipe: EnvRecipe, uses_frames: bool
) -> None:
    theirs = _action_repeat(recorded["env"]["wrappers"], recorded["wrapper"])
    for stack in STACKS:
        if (ours := _action_repeat(recipe.env[stack], recipe.wrapper)) != theirs:
            raise InputError(
                f"{where} was recorded with action repeat {theirs}, but env.{stack} has {ours}."
            )
    if uses_frames:
        filmed = view(recorded["env"], recorded["wrapper"])
        if filmed != (own := view(recipe.env, recipe.wrapper)):
            raise InputError(f"{where} was filmed with {filmed}, but this run's env has {own}.")
    task = recorded_task(recorded)
    if task and task != recipe.name:
        log.warning("%s was recorded on %s, but this run is on %s.", where, task, recipe.name)


def _action_repeat(names: Sequence[str], wrappers: Mapping[str, Any]) -> Any:
    repeats = [wrappers[name].get("repeat", 1) for name in names]
    return math.prod(repeats) if all(isinstance(r, int) for r in repeats) else "a schedule"


def recorded_task(recorded: Mapping[str, Any]) -> str | None:
    task: str | None = recorded["env"].get("task") or recorded["env"].get("id")
    return task


def view(env: Mapping[str, Any], wrappers: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that decide how the camera wrapper's frames look."""
    camera = wrappers.get("camera", {})
    return {
        "camera": camera.get("camera") or env.get("camera"),
        "resolution": camera.get("resolution"),
        "draft": camera.get("draft"),
        "shadows": not camera.get("draft") and env.get("shadows"),
    }
