"""Demonstrations as a replay buffer, to mix into an agent's batches as RLPD does."""

from collections.abc import Sequence

import numpy as np
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from fastwam.data.episodes import Arrays, Episode
from fastwam.errors import InputError


def demonstration_buffer(
    model: OffPolicyAlgorithm, episodes: Sequence[Episode]
) -> NStepReplayBuffer:
    """Store `episodes` as `model` stores its own steps."""
    buffer = NStepReplayBuffer(
        sum(episode.length for episode in episodes),
        model.observation_space,
        model.action_space,
        model.device,
        n_steps=model.n_steps,
        gamma=model.gamma,
    )
    for episode in episodes:
        if episode.reward is None:
            raise InputError(f"{episode.source} has no rewards, which SAC needs.")
        states = _flat(episode.state)
        # Without the last observation, the last step is of use only if nothing follows it.
        known = episode.final_state is not None
        states = np.vstack([states, _flat(episode.final_state or {}) if known else states[-1]])
        steps = episode.length if known or episode.terminated else episode.length - 1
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


def _flat(arrays: Arrays) -> np.ndarray:
    return np.concatenate(list(arrays.values()), axis=-1)
