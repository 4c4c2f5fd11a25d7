"""Wrappers that give a simulator the noisy sensors and the late commands of a real robot."""

from collections import deque
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from fastwam.envs.normalize import FLAT_KEY, float_fields
from fastwam.envs.types import Env, Info, Reset, Step, Wrapper
from fastwam.errors import InputError, require_count, require_number, suggest
from fastwam.runs.seeds import Stream, episode_generator

Deviation = float | Sequence[float]


class ObservationNoise(gym.ObservationWrapper[Any, Any, Any]):
    """Adds Gaussian noise to the observation's values, and leaves its frames alone.

    Args:
        std: In the observation's units: one number, one for each value, or either by key.
    """

    def __init__(self, env: Env, std: Deviation | Mapping[str, Deviation]) -> None:
        super().__init__(env)
        self._fields, self._generator = float_fields(env.observation_space), np.random.default_rng()
        self.std = std
        for key, deviation in self._by_key().items():
            if key not in self._fields:
                raise InputError(f"std names {key}. {suggest(key, self._fields)}")
            for value in np.ravel(np.array(deviation, object)):
                require_number("std", value, least=0.0)
            if np.shape(deviation) not in ((), shape := self._fields[key].shape):
                raise InputError(f"std has {np.size(deviation)} values, but {key} is {shape}.")

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._generator = episode_generator(seed, Stream.OBSERVATION_NOISE, self._generator)
        return super().reset(seed=seed, options=options)

    def observation(self, observation: Any) -> Any:
        is_dict = isinstance(observation, Mapping)
        parts = dict(observation) if is_dict else {FLAT_KEY: observation}
        for key, deviation in self._by_key().items():
            space = self._fields[key]
            noise = self._generator.normal(0.0, deviation, space.shape)
            parts[key] = (parts[key] + noise).astype(space.dtype)
        return parts if is_dict else parts[FLAT_KEY]

    def _by_key(self) -> Mapping[str, Deviation]:
        return self.std if isinstance(self.std, Mapping) else dict.fromkeys(self._fields, self.std)


class ActionDelay(Wrapper):
    """Applies each action so many steps late. Until then, an episode's first action stands.

    Args:
        steps: A number, or the least and the greatest that an episode draws.
    """

    def __init__(self, env: Env, steps: int | Sequence[int]) -> None:
        super().__init__(env)
        ends = steps if isinstance(steps, Sequence) else [steps, steps]
        if len(ends) != 2:
            raise InputError(f"steps must be a number or [least, greatest], not {steps}.")
        require_count("steps", ends[0], least=0)
        require_count("The greatest of steps", ends[1], least=ends[0])
        self._ends, self._generator = ends, np.random.default_rng()
        self._recent: deque[Any] = deque(maxlen=1)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._generator = episode_generator(seed, Stream.ACTION_DELAY, self._generator)
        delay = int(self._generator.integers(self._ends[0], self._ends[1], endpoint=True))
        self._recent = deque(maxlen=delay + 1)
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        self._recent.append(deepcopy(action))
        return self.env.step(self._recent[0])
