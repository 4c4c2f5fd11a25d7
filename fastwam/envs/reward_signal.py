"""What an agent gets from the env, as `reward.signal` chooses."""

from contextlib import closing
from typing import Any

from fastwam.envs.types import Env, Step, Wrapper
from fastwam.errors import InputError
from fastwam.runs.seeds import own_randomness

SIGNALS = ("env", "success", "none")


class RewardSignal(Wrapper):
    """Gives the env's own reward, or 1 at a successful step. It goes outside an `EpisodeMonitor`.

    Args:
        kind: "env" or "success".
        adds: Add it to the reward so far, which is then a learned one.
    """

    def __init__(self, env: Env, kind: str, adds: bool) -> None:
        super().__init__(env)
        self._is_success, self._adds = kind == "success", adds

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        info = {"env_reward": float(reward), **info}
        signal = bool(info.get("is_success")) if self._is_success else info["env_reward"]
        return obs, self._adds * float(reward) + signal, terminated, truncated, info


def require_success(env: Env, name: str, max_steps: int) -> None:
    """Refuse an env that says nothing of success in a whole episode, and close it."""
    with closing(env), own_randomness(0):
        env.reset(seed=0)
        env.action_space.seed(0)
        for _ in range(max_steps):
            *_, terminated, truncated, info = env.step(env.action_space.sample())
            if info.get("is_success") is not None:
                return
            if terminated or truncated:
                break
    raise InputError(f"reward.signal=success, but {name} has no is_success or success in its info.")
