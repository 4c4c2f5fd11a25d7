"""DAgger (Ross et al., 2011): a student acts, and a teacher labels what it meets."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastwam.data.episodes import Arrays, Episode
from fastwam.envs.journal import EpisodeJournal
from fastwam.envs.normalize import FLAT_KEY
from fastwam.envs.types import Env, Reset, Step
from fastwam.errors import NonFiniteError
from fastwam.policies.policy import Policy
from fastwam.runs.seeds import own_randomness


class ObservationTap:
    """Keeps an inner layer's latest observation, of which the outer ones pass on only a part."""

    def __init__(self, layer: Env) -> None:
        self._reset, self._step = layer.reset, layer.step
        layer.reset, layer.step = self._tapped_reset, self._tapped_step  # type: ignore[method-assign]
        self.obs: Any = None

    def _tapped_reset(self, **kwargs: Any) -> Reset:
        self.obs, info = self._reset(**kwargs)
        return self.obs, info

    def _tapped_step(self, action: Any) -> Step:
        result = self._step(action)
        self.obs = result[0]
        return result


@dataclass(frozen=True)
class LabelledEpisode:
    """An episode as the student saw it, whose actions are the teacher's.

    Attributes:
        teacher_states: (T, D), the values that the teacher saw.
    """

    episode: Episode
    teacher_states: np.ndarray
    sim_steps: int


@dataclass(frozen=True)
class TaughtTask:
    """One task's env, with the tap at which its teacher looks."""

    name: str
    env: EpisodeJournal
    tap: ObservationTap
    teacher: Policy
    cameras: Sequence[str]
    max_steps: int

    def play(self, student: Policy | None, noise: float, seed: int) -> LabelledEpisode:
        """Play the env's next episode. Without a `student`, the teacher acts.

        Args:
            noise: Its deviation, as a share of half of each action's range.
        """
        space: Any = self.env.action_space
        seen: list[Arrays] = []
        labels, states, sim_steps, memories = [], [], 0, [None, None]
        with own_randomness(seed):
            obs, _ = self.env.reset()
            for step in range(self.max_steps):
                seen.append(deepcopy(obs))
                states.append(self._teacher_state(step))
                action, memories[0] = self.teacher.predict(self.tap.obs, memories[0])
                labels.append(action.ravel())
                if student is not None:
                    action, memories[1] = student.on(self.name).predict(obs, memories[1])
                action = action + np.random.normal(0, noise * (space.high - space.low) / 2)
                action = action.clip(space.low, space.high).astype(space.dtype)
                obs, _, terminated, truncated, info = self.env.step(action)
                sim_steps += info.get("sim_steps", 1)
                if terminated or truncated:
                    break
        parts = {key: np.stack([each[key] for each in seen]) for key in seen[0]}
        frames = {key: parts.pop(key) for key in self.cameras}
        episode = Episode({"action": np.stack(labels)}, parts, frames, task=self.name)
        return LabelledEpisode(episode, np.stack(states), sim_steps)

    def _teacher_state(self, step: int) -> np.ndarray:
        parts = self.tap.obs if isinstance(self.tap.obs, dict) else {FLAT_KEY: self.tap.obs}
        values = [np.ravel(x) for x in parts.values() if np.asarray(x).dtype.kind == "f"]
        state = np.concatenate([[], *values], dtype=np.float32)
        if not np.isfinite(state).all():
            raise NonFiniteError("the observation", step)
        return state
