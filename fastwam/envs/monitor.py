"""Episode statistics, in the env's own units."""

import math
import time
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, SupportsFloat

from fastwam.envs.success import SuccessSignal, either
from fastwam.envs.types import Env, Info, Reset, Step, Wrapper


@dataclass
class Tally:
    """One episode's running totals. Success stays None while the env has given no signal."""

    total_reward: float = 0.0
    max_reward: float = -math.inf
    length: int = 0
    success_any: bool | None = None
    success_final: bool | None = None

    def add(self, reward: SupportsFloat, info: Info, signal: SuccessSignal) -> None:
        """Count one step."""
        own = float(info.get("env_reward", reward))
        self.total_reward, self.max_reward = self.total_reward + own, max(self.max_reward, own)
        self.length += 1
        self.success_any = either(self.success_any, signal.during(info))
        self.success_final = signal.now(info)


class EpisodeMonitor(Wrapper):
    """Adds `info["total"]` to each step, and `info["episode"]` to an episode's last.

    `episode` holds `return`, `length` and `duration`, also under SB3's `r`, `l` and `t`. Where the
    env signals success it holds `success` (at any step) and `success_final`, and each step's `info`
    has `is_success`.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._success = SuccessSignal(env)
        self._timesteps = 0
        self._tally = Tally()
        self._created = self._started = time.perf_counter()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._tally = Tally()
        self._started = time.perf_counter()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._timesteps += 1
        self._tally.add(reward, info, self._success)
        info = {**info, "total": {"timesteps": self._timesteps}}
        if self._tally.success_final is not None:
            info["is_success"] = self._tally.success_final
        elif "is_success" in info or "success" in info:  # it could not be read, and SB3 would try
            info["is_success"] = None
        if terminated or truncated:
            info["episode"] = self._summary()
            obs = deepcopy(obs)  # a VecEnv keeps it past the reset, which may reuse the array
        return obs, reward, terminated, truncated, info

    def _summary(self) -> Info:
        tally, now = self._tally, time.perf_counter()
        summary: Info = {
            "return": tally.total_reward,
            "length": tally.length,
            "duration": now - self._started,
            "r": tally.total_reward,
            "l": tally.length,
            "t": now - self._created,  # SB3 counts from the monitor's creation
        }
        if tally.success_any is not None:
            summary["success"] = tally.success_any
            summary["success_final"] = bool(tally.success_final)
        return summary
