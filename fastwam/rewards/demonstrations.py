"""Demonstrations whose rewards come from a reward model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import nn

from fastwam.agents.demonstrations import count_transitions
from fastwam.agents.sac import FastSAC
from fastwam.data.episodes import Episode
from fastwam.data.frame_cache import with_scaled_frames
from fastwam.errors import InputError
from fastwam.rewards.fitted import RewardSpec
from fastwam.rewards.models import score_frames
from fastwam.rewards.wrappers import FRAME


def with_reward_frames(episodes: Sequence[Episode], spec: RewardSpec) -> list[Episode]:
    """Give each step the frame after it, as `RewardCamera` does. The last has only its own."""
    cameras = list(episodes[0].frames)
    named = [name for name in cameras if name.removesuffix("_image") == spec.camera] or cameras
    if len(named) != 1:
        raise InputError(
            f"The learned reward scores demonstrations through the camera {spec.camera}, but "
            f"{episodes[0].source} has {', '.join(cameras) or 'no frames'}."
        )
    scaled = with_scaled_frames(episodes, named, (spec.size, spec.size))
    clips = (episode.frames[named[0]] for episode in scaled)
    return [
        replace(episode, frames={FRAME: np.concatenate([clip[1:], clip[-1:]])})
        for episode, clip in zip(scaled, clips, strict=True)
    ]


class ScoredDemonstrations:
    """Adds `model`'s reward to that of the `episodes` in `agent`'s buffer of demonstrations."""

    def __init__(self, agent: FastSAC, model: nn.Module, episodes: Sequence[Episode]) -> None:
        assert agent.demonstrations is not None
        self._agent, self._model, self._buffer = agent, model, agent.demonstrations
        self._frames = np.concatenate([e.frames[FRAME][: count_transitions(e)] for e in episodes])
        self._signal = self._buffer.rewards[: len(self._frames)].copy()
        self.relabel()

    def relabel(self) -> None:
        learned = score_frames(self._model, self._frames)
        self._buffer.rewards[: len(learned)] = self._signal + learned[:, None]
        self._agent.use_demonstrations(self._buffer)

    def state_dict(self) -> None:
        """The rewards follow from the model, which is restored first."""

    def load_state_dict(self, state: None) -> None:
        self.relabel()
