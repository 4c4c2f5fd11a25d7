"""What an agent gets from the env, as `reward.signal` chooses."""

from typing import Any

from fastwam.envs.types import Env, Step, Wrapper
from fastwam.errors import InputError

SIGNALS = ("env", "success", "none")


class RewardSignal(Wrapper):
    """Gives the env's own reward, or 1 at a successful step. It goes outside an `EpisodeMonitor`.

    Args:
        kind: "env" or "success".
        adds: Add it to the reward so far, which is then a learned one.
        patience: Refuse an env that gives no success signal in its first episode, or in so many
            steps. None is for an env that has been checked.
    """

    def __init__(self, env: Env, kind: str, adds: bool, patience: int | None = None) -> None:
        super().__init__(env)
        self._is_success, self._adds = kind == "success", adds
        self._patience = patience if self._is_success else None

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._patience is not None:
            self._patience = self._patience - 1 if info.get("is_success") is None else None
            if self._patience is not None and (terminated or truncated or not self._patience):
                raise no_success("reward.signal=success", "the env")
        info = {"env_reward": float(reward), **info}
        signal = bool(info.get("is_success")) if self._is_success else info["env_reward"]
        return obs, self._adds * float(reward) + signal, terminated, truncated, info


def no_success(need: str, env_name: str) -> InputError:
    return InputError(
        f"{need}, but {env_name} has no success signal: no is_success or success in its info. "
        "env.success=KEY names another key."
    )
