"""Demonstrations as a replay buffer, to mix into an agent's batches as RLPD does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from fastwam.agents.buffers import make_buffer
from fastwam.data.episodes import Arrays, Episode
from fastwam.errors import InputError


def demonstration_buffer(model: OffPolicyAlgorithm, episodes: Sequence[Episode]) -> ReplayBuffer:
    """Store `episodes` as `model` stores its own steps."""
    buffer = make_buffer(model, sum(episode.length for episode in episodes), n_envs=1)
    for episode in episodes:
        if episode.reward is None:
            raise InputError(f"{episode.source} has no rewards, which SAC needs.")
        final = episode.final_state or {key: rows[-1] for key, rows in episode.state.items()}
        visited = {key: np.vstack([rows, final[key]]) for key, rows in episode.state.items()}
        states = _observations(model.observation_space, visited)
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


def _observations(space: spaces.Space[Any], states: Arrays) -> Any:
    """Return each step's observation as a batch of one."""
    if not isinstance(space, spaces.Dict):
        return _flat(states)[:, None]
    if set(states) != set(space.keys()):
        raise InputError(f"The demonstrations have {list(states)}, but SAC sees {list(space)}.")
    parts = (states[key].reshape(-1, 1, *part.shape or ()) for key, part in space.items())
    return [dict(zip(space.keys(), step, strict=True)) for step in zip(*parts, strict=True)]


def _flat(arrays: Arrays) -> np.ndarray:
    return np.concatenate(list(arrays.values()), axis=-1)
