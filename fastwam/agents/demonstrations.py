"""Demonstrations as a replay buffer, to mix into an agent's batches as RLPD does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from fastwam.agents.buffers import NStepBuffer
from fastwam.agents.sac import FastSAC
from fastwam.data.episodes import Arrays, Episode
from fastwam.errors import InputError
from fastwam.policies.sac import frame_keys


def demonstration_buffer(model: FastSAC, episodes: Sequence[Episode]) -> NStepBuffer:
    """Store `episodes` as `model` stores its own steps."""
    buffer = model.make_buffer(sum(episode.length for episode in episodes), demonstrated=True)
    for episode in episodes:
        if episode.reward is None:
            raise InputError(f"{episode.source} has no rewards, which SAC needs.")
        states = _observations(buffer.observation_space, episode)
        steps = count_transitions(episode)
        actions = model.policy.scale_action(_flat(episode.action)).clip(-1, 1)
        for step in range(steps):
            done = step == steps - 1
            info = {"TimeLimit.truncated": done and not episode.terminated}
            reward = episode.reward[step]
            buffer.add(
                states[step], states[step + 1], actions[step], reward, np.array(done), [info]
            )
    if not buffer.size():
        raise InputError("The demonstrations hold no whole transition.")
    return buffer


def count_transitions(episode: Episode) -> int:
    """Without the last observation, the last step is of use only if nothing follows it."""
    return episode.length - (episode.final_state is None and not episode.terminated)


def stack_indices(length: int, k: int) -> np.ndarray:
    """Return each step's last `k` steps, (length, k), where the first repeats at the start."""
    return (np.arange(length)[:, None] + np.arange(1 - k, 1)).clip(min=0)


def visited_frames(episode: Episode, camera: str) -> np.ndarray:
    """Return (T + 1, H, W, 3) frames. Data sets lack the last, so the one before repeats."""
    frames = episode.frames[camera]
    return np.concatenate([frames, frames[-1:]])


def _observations(space: spaces.Space[Any], episode: Episode) -> Any:
    """Return each step's observation as a batch of one."""
    states = episode.visited_states()
    for key in frame_keys(space):
        frames, channels = visited_frames(episode, key), space[key].shape[0]  # type: ignore[index]
        states[key] = frames.transpose(0, 3, 1, 2)[stack_indices(len(frames), channels // 3)]
    if not isinstance(space, spaces.Dict):
        return _flat(states)[:, None]
    if set(states) != set(space.keys()):
        raise InputError(f"The demonstrations have {list(states)}, but SAC sees {list(space)}.")
    parts = (states[key].reshape(-1, 1, *part.shape or ()) for key, part in space.items())
    return [dict(zip(space.keys(), step, strict=True)) for step in zip(*parts, strict=True)]


def _flat(arrays: Arrays) -> np.ndarray:
    return np.concatenate(list(arrays.values()), axis=-1)
