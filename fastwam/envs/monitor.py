"""Episode statistics, in the env's own units."""

import math
import time
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, SupportsFloat

from gymnasium.wrappers import NormalizeReward

from fastwam.envs.success import SuccessSignal, either
from fastwam.envs.types import Env, Info, Reset, Step, Wrapper, layers_of


def own_reward(reward: SupportsFloat, info: Info) -> float:
    """Return a step's reward as it was before any wrapper changed it."""
    return float(info["base_reward"] if "base_reward" in info else info.get("env_reward", reward))


@dataclass
class EpisodeStats:
    """One episode's running totals. Success stays None while the env has given no signal."""

    total_reward: float = 0.0
    max_reward: float = -math.inf
    length: int = 0
    success_any: bool | None = None
    success_final: bool | None = None

    def add(self, reward: SupportsFloat, info: Info, signal: SuccessSignal) -> None:
        """Count one step."""
        own = own_reward(reward, info)
        self.total_reward, self.max_reward = self.total_reward + own, max(self.max_reward, own)
        self.length += 1
        self.success_any = either(self.success_any, signal.during(info))
        self.success_final = signal.now(info)


class _RewardMeter:
    """Adds up what an inner layer's steps earn, since a wrapper may take several for each one."""

    def __init__(self, layer: Env) -> None:
        self._step = layer.step
        self._total: float | None = None
        layer.step = self._counted_step  # type: ignore[method-assign]

    def _counted_step(self, action: Any) -> Step:
        result = self._step(action)
        self._total = (self._total or 0.0) + own_reward(result[1], result[4])
        return result

    def take(self) -> float | None:
        """Return the sum since the last call, or None if the layer took no step."""
        total, self._total = self._total, None
        return total


class EpisodeMonitor(Wrapper):
    """Adds `info["total"]` to each step, and `info["episode"]` to an episode's last.

    `episode` holds `return`, `length` and `duration`, also under SB3's `r`, `l` and `t`. Where the
    env signals success it holds `success` (at any step) and `success_final`, and each step's `info`
    has `is_success`.

    Args:
        env: The env to watch.
        source: The layer of `env` whose rewards count, if not the outermost. Where the wrappers
            outside it change the reward, `info["base_reward"]` has the original. Gymnasium's
            `NormalizeReward` never counts.
    """

    def __init__(self, env: Env, source: Env | None = None) -> None:
        super().__init__(env)
        source = source or env
        inner = (layer.env for layer in layers_of(source) if isinstance(layer, NormalizeReward))
        self._meter = None if (source := next(inner, source)) is env else _RewardMeter(source)
        self._success = SuccessSignal(env)
        self._timesteps = 0
        self._stats = EpisodeStats()
        self._created = self._started = time.perf_counter()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._stats = EpisodeStats()
        self._started = time.perf_counter()
        result = self.env.reset(seed=seed, options=options)
        if self._meter is not None:
            self._meter.take()
        return result

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._timesteps += 1
        earned = None if self._meter is None else self._meter.take()
        if earned is not None and earned != own_reward(reward, info):
            info = {**info, "base_reward": earned}
        self._stats.add(reward, info, self._success)
        info = {**info, "total": {"timesteps": self._timesteps}}
        if self._stats.success_final is not None:
            info["is_success"] = self._stats.success_final
        if terminated or truncated:
            info["episode"] = self._summary()
            obs = deepcopy(obs)  # a VecEnv keeps it past the reset, which may reuse the array
        return obs, reward, terminated, truncated, info

    def _summary(self) -> Info:
        stats, now = self._stats, time.perf_counter()
        summary: Info = {
            "return": stats.total_reward,
            "length": stats.length,
            "duration": now - self._started,
            "r": stats.total_reward,
            "l": stats.length,
            "t": now - self._created,  # SB3 counts from the monitor's creation
        }
        if stats.success_any is not None:
            summary["success"] = stats.success_any
            summary["success_final"] = bool(stats.success_final)
        return summary
