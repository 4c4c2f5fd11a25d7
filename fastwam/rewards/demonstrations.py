"""Demonstrations whose rewards come from a reward model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from torch import nn

from fastwam.agents.demonstrations import count_transitions, visited_frames
from fastwam.agents.sac import FastSAC
from fastwam.data.episodes import Episode, LazyFrames
from fastwam.data.frame_cache import with_scaled_frames
from fastwam.envs.mixture import TASK_CODE
from fastwam.errors import InputError
from fastwam.rewards.fitted import RewardSpec
from fastwam.rewards.models import score_frames
from fastwam.rewards.wrappers import FRAME


def with_reward_frames(episodes: Sequence[Episode], spec: RewardSpec) -> list[Episode]:
    """Give each step the frame after it, as `RewardCamera` does. The last has only its own."""
    cameras = list(episodes[0].frames)
    keys = {key.removesuffix("_image"): key for key in cameras}
    first = keys.get(spec.camera or "", cameras[0] if len(cameras) == 1 else keys.get("image"))
    found = [first, *map(keys.get, spec.further_cameras)]
    if len(named := list(filter(None, found))) < spec.views:
        wanted = " and ".join([spec.camera or "its first", *spec.further_cameras])
        raise InputError(
            f"The learned reward scores demonstrations through the camera {wanted}, but "
            f"{episodes[0].source} has {', '.join(cameras) or 'no frames'}."
        )
    scaled = with_scaled_frames(episodes, named, (spec.size, spec.size))

    def following(episode: Episode) -> np.ndarray:
        return np.concatenate([visited_frames(episode, key)[1:] for key in named], 2)

    framed = []
    for episode, small in zip(episodes, scaled, strict=True):
        assert isinstance(episode.frames, LazyFrames)
        sources = dict(episode.frames.sources)
        sources[FRAME] = partial(following, small)
        framed.append(replace(episode, frames=LazyFrames(sources)))
    return framed


class ScoredDemonstrations:
    """Adds their tasks' learned rewards to those of the `episodes` in `agent`'s buffer of them."""

    def __init__(
        self, agent: FastSAC, models: Mapping[int, nn.Module], episodes: Sequence[Episode]
    ) -> None:
        assert agent.demonstrations is not None
        self._agent, self._models, self._buffer = agent, models, agent.demonstrations
        self._frames = np.concatenate([e.frames[FRAME][: count_transitions(e)] for e in episodes])
        tasks = [e.state[TASK_CODE][0].argmax() if TASK_CODE in e.state else 0 for e in episodes]
        self._tasks = np.repeat(tasks, [count_transitions(episode) for episode in episodes])
        self._signal = self._buffer.rewards[: len(self._frames)].copy()
        self.relabel()

    def relabel(self, only_task: int | None = None) -> None:
        for task, model in self._models.items():
            if only_task in (None, task) and (rows := np.flatnonzero(self._tasks == task)).size:
                learned = score_frames(model, self._frames[rows])
                self._buffer.rewards[rows] = self._signal[rows] + learned[:, None]
        self._agent.use_demonstrations(self._buffer)

    def state_dict(self) -> None:
        """The rewards follow from the model, which is restored first."""

    def load_state_dict(self, state: None) -> None:
        self.relabel()
