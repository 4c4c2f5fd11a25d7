"""Wrappers that change what the agent sees, does or earns."""

import logging
from collections import deque
from collections.abc import Sequence
from copy import copy, deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from fastwam.envs.success import SuccessSignal, either
from fastwam.envs.types import Env, Info, Reset, Step, Wrapper
from fastwam.errors import InputError, require_count, require_number

log = logging.getLogger(__name__)


class FrameStack(Wrapper):
    """Joins the last `k` observations, oldest first, along their first axis.

    A channels-last image is joined along its channels, and a dict key by key. The keys in `keep`
    are not stacked, as hindsight's goals must not be.
    """

    def __init__(self, env: Env, k: int, keep: Sequence[str] = ()) -> None:
        super().__init__(env)
        require_count("k", k)
        self._frames: deque[Any] = deque(maxlen=k)
        self.k, self._keep = k, keep
        self.observation_space = _stack_space(env.observation_space, k, keep)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        obs, info = self.env.reset(seed=seed, options=options)
        self._frames.extend([deepcopy(obs)] * self.k)
        return _stack(self.env.observation_space, self._frames, self._keep), info

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._frames.append(deepcopy(obs))  # some simulators reuse their array
        stacked = _stack(self.env.observation_space, self._frames, self._keep)
        return stacked, reward, terminated, truncated, info


def _stack_space(space: spaces.Space[Any], k: int, keep: Sequence[str] = ()) -> spaces.Space[Any]:
    if isinstance(space, spaces.Dict):
        return spaces.Dict(
            {key: part if key in keep else _stack_space(part, k) for key, part in space.items()}
        )
    if not isinstance(space, spaces.Box):
        raise InputError(f"FrameStack needs array observations, but the env has {space}.")
    low, high = _stack(space, [space.low] * k), _stack(space, [space.high] * k)
    return spaces.Box(low, high, dtype=low.dtype.type)


def _stack(space: Any, frames: Sequence[Any], keep: Sequence[str] = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {
            key: frames[-1][key] if key in keep else _stack(part, [x[key] for x in frames])
            for key, part in space.items()
        }
    shape = space.shape
    channels_last = len(shape) == 3 and space.dtype == np.uint8 and shape[2] < min(shape[:2])
    return np.concatenate([np.atleast_1d(frame) for frame in frames], -1 if channels_last else 0)


class ActionRepeat(Wrapper):
    """Applies each action `repeat` times, or until the episode ends, and sums the rewards.

    `info` is the last inner step's. To it are added `sim_steps`, the simulator steps taken,
    `success_in_repeat`, whether any of them succeeded, and `metrics_in_repeat`, each metric's value
    at each of them.

    Attributes:
        metric_keys: The keys of `info` that an `InfoMetric` further out wants from every step.
    """

    def __init__(self, env: Env, repeat: int) -> None:
        super().__init__(env)
        require_count("repeat", repeat)
        self.repeat = repeat
        self.metric_keys: list[str] = []
        self._success = SuccessSignal(env, strict=False)

    def step(self, action: Any) -> Step:
        total = env_total = 0.0
        sim_steps = 0
        success = None
        metrics: dict[str, list[Any]] = {}
        for _ in range(max(1, round(self.repeat))):  # a schedule may set a fraction
            obs, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            env_total += info.get("env_reward", float(reward))
            sim_steps += info.get("sim_steps", 1)
            success = either(success, self._success.during(info))
            asked = {key: [info[key]] for key in self.metric_keys if key in info}
            for name, values in (asked | metric_values(info)).items():
                metrics.setdefault(name, []).extend(map(copy, values))
            if terminated or truncated:
                break

        info = {**info, "sim_steps": sim_steps}
        if "env_reward" in info:
            info["env_reward"] = env_total
        if success is not None:
            info["success_in_repeat"] = success
        if metrics:
            info["metrics_in_repeat"] = metrics
        return obs, total, terminated, truncated, info


def metric_values(info: Info) -> dict[str, list[Any]]:
    """Return each metric's values in one agent step, which has several if its action repeats."""
    last = {name: [value] for name, value in info.get("metrics", {}).items()}
    return {**last, **info.get("metrics_in_repeat", {})}


class RewardScale(Wrapper):
    """Multiplies the reward by `scale`, and keeps the original in `info["env_reward"]`."""

    def __init__(self, env: Env, scale: float) -> None:
        super().__init__(env)
        require_number("scale", scale)
        self.scale = scale

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        info = {"env_reward": float(reward), **info}
        return obs, float(reward) * self.scale, terminated, truncated, info


class EnforceMaxPathLength(Wrapper):
    """Truncates an episode after `max_path_length` steps, counted in `info["episode_steps"]`."""

    def __init__(self, env: Env, max_path_length: int = 300) -> None:
        super().__init__(env)
        require_count("max_path_length", max_path_length)
        self.max_path_length = max_path_length
        self._steps = 0
        self._warned = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        at_limit = self._steps >= self.max_path_length
        if truncated and not at_limit and not self._warned:
            self._warned = True
            log.warning(
                "The env's own time limit ended an episode after %d steps, short of "
                "max_path_length=%s.",
                self._steps,
                self.max_path_length,
            )
        info = {**info, "episode_steps": self._steps}
        return obs, reward, terminated, truncated or at_limit, info


class TerminateOnSuccess(Wrapper):
    """Ends the episode at its first success.

    Under a positive dense reward this punishes success, because the agent loses the reward that it
    would have gone on earning.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._success = SuccessSignal(env, strict=False)

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._success.during(info):
            return obs, reward, True, truncated, {**info, "is_success": True}
        return obs, reward, terminated, truncated, info


class RoundedActions(gym.ActionWrapper[Any, Any, Any]):
    """Offers a `Box` of whole numbers as a continuous one, and rounds each action."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        inner: Any = env.action_space
        self.action_space = spaces.Box(inner.low.astype(np.float32), inner.high.astype(np.float32))

    def action(self, action: Any) -> np.ndarray:
        inner: Any = self.env.action_space
        rounded: np.ndarray = np.rint(action).clip(inner.low, inner.high).astype(inner.dtype)
        return rounded
