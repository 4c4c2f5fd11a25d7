"""Gives demonstrations the observations that an env's wrappers would have made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from fastwam.agents.demonstrations import stack_indices
from fastwam.data.episodes import Demonstrations, Episode, LazyFrames
from fastwam.data.frame_cache import with_scaled_frames
from fastwam.envs.normalize import FLAT_KEY, float_fields
from fastwam.envs.pixels import PRIVILEGED
from fastwam.errors import InputError
from fastwam.training.envs import EnvFactory


def as_wrapped(
    episodes: Demonstrations, factory: EnvFactory, space: spaces.Space[Any]
) -> Demonstrations:
    """Cut each state as `ArmState` does and stack it as `FrameStack` does, unless that was done."""
    stack, arm = _layers(factory.env, factory.wrapper)
    was_wrapped = any(any(_layers(x["env"], x["wrapper"])) for x in filter(None, episodes.envs))
    if was_wrapped or not (stack or arm):
        return episodes
    k = 1 if stack is None else stack["k"]
    sizes = {key: spaces.flatdim(part) for key, part in float_fields(space).items()}

    def wrapped(episode: Episode) -> Episode:
        visited = episode.visited_states()
        if arm is not None and PRIVILEGED in sizes and PRIVILEGED not in visited:
            visited[PRIVILEGED] = _whole_state(episode, sizes[PRIVILEGED] // k)
        if arm is not None:
            visited = {key: rows for key, rows in visited.items() if key in sizes}
        for key, rows in visited.items():
            if arm is not None or rows.shape[1] != sizes.get(key, sizes.get(FLAT_KEY)):
                rows = rows[:, : arm["dims"]] if arm is not None and key == FLAT_KEY else rows
                visited[key] = rows[stack_indices(len(rows), k)].reshape(len(rows), -1)
        last = None if episode.final_state is None else {key: x[-1] for key, x in visited.items()}
        return replace(episode, state={key: x[:-1] for key, x in visited.items()}, final_state=last)

    return replace(episodes, episodes=[wrapped(episode) for episode in episodes])


def _whole_state(episode: Episode, size: int) -> np.ndarray:
    rows = episode.visited_states().get(FLAT_KEY)
    if rows is None or rows.shape[1] != size:
        raise InputError(
            f"The critics see the env's whole state, but {episode.source} has no `{FLAT_KEY}` of "
            f"{size} values. With algo.state_estimator=false, they need none."
        )
    return rows


def _layers(env: Mapping[str, Any], wrappers: Mapping[str, Any]) -> list[Any]:
    """Return the settings of the env's `FrameStack` and `ArmState`, or None for one it lacks."""
    used = {wrappers[name]["_target_"]: wrappers[name] for name in env["wrappers"]}
    return [used.get(f"fastwam.envs.{name}") for name in ("FrameStack", "ArmState")]


def with_frames_for(
    episodes: Sequence[Episode], cameras: Mapping[str, Any], kept: Sequence[str]
) -> list[Episode]:
    """Return `episodes` with each camera scaled to its (H, W, C) space, and the `kept` frames."""
    sources: list[dict[str, Any]] = [{k: partial(e.frames.get, k) for k in kept} for e in episodes]
    for key, space in cameras.items():
        scaled = with_scaled_frames(episodes, [key], (space.shape[1], space.shape[0]))
        for own, episode in zip(sources, scaled, strict=True):
            assert isinstance(episode.frames, LazyFrames)
            own.update(episode.frames.sources)
    pairs = zip(episodes, sources, strict=True)
    return [replace(episode, frames=LazyFrames(own)) for episode, own in pairs]
