"""A gymnasium `VectorEnv` as SB3's `VecEnv`, for training on all of its envs at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn
from torch.utils._pytree import tree_leaves, tree_map

from fastwam.envs.spaces import as_float32, cast
from fastwam.envs.success import SUCCESS_KEYS, SuccessSignal, find_flag
from fastwam.envs.types import Info

REWARD_TERM = "reward_"  # begins the keys of `info` that hold a reward's terms
_ENDING_KEYS = ("final_obs", "final_info", *SUCCESS_KEYS, *(f"_{key}" for key in SUCCESS_KEYS))
Batch = VectorEnv[Any, Any, Any]


class ArrayBatch:
    """Steps a `VectorEnv` through NumPy arrays, whether it uses those or torch tensors.

    Attributes:
        observation_space: One env's, in float32. So is `action_space`.
        mode: Who resets an env that has ended. Where it can be the caller, that is `DISABLED`.
    """

    def __init__(self, envs: Batch) -> None:
        self.envs, self.size = envs, envs.num_envs
        self.observation_space = as_float32(envs.single_observation_space)
        self.action_space = as_float32(envs.single_action_space)
        self.mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if self.mode is AutoresetMode.NEXT_STEP and type(envs) in (SyncVectorEnv, AsyncVectorEnv):
            self.mode = AutoresetMode.DISABLED
        self._device: torch.device | None = None

    def reset(self, seed: int | None = None, mask: np.ndarray | None = None) -> Any:
        options = None if mask is None else {"reset_mask": mask}
        obs, _ = self.envs.reset(seed=seed, options=options)
        self._device = next((x.device for x in tree_leaves(obs) if torch.is_tensor(x)), None)
        return cast(self.observation_space, self._on_host(obs))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        sent = actions if self._device is None else torch.tensor(actions, device=self._device)
        obs, rewards, terminated, truncated, info = self._on_host(self.envs.step(sent))
        flags = (np.array(x, bool).reshape(self.size) for x in (terminated, truncated))
        rewards = np.array(rewards, np.float32).reshape(self.size)
        return cast(self.observation_space, obs), rewards, next(flags), next(flags), info

    def outcome(self, row: int, obs: Any, info: Info, has_ended: bool) -> tuple[Any, Info]:
        """Return one env's observation and `info` after a step, from before any reset."""
        if has_ended and self.mode is AutoresetMode.SAME_STEP:
            final = self._on_host(_row(info["final_obs"], row))
            return cast(self.observation_space, final), _row_of_info(info["final_info"], row)
        return cast(self.observation_space, _row(obs, row)), _row_of_info(info, row)

    def _on_host(self, values: Any) -> Any:
        if self._device is None:
            return values
        return tree_map(lambda x: x.detach().cpu().numpy() if torch.is_tensor(x) else x, values)


class BatchedVecEnv(VecEnv):
    """Follows each of gymnasium's autoreset modes. Only an env that ends costs any Python.

    Under `NEXT_STEP`, an env spends the step after its episode's last on its reset, while SB3
    stores a step of every env. That row therefore repeats another env's step, as an episode of its
    own. `RepeatedStepsCallback` copies the half of it that the agent holds.

    Args:
        seed: For the first reset.
        success: As `env.success` in a config.

    Attributes:
        repeated: The rows of the last step that repeat others, and those others.
    """

    def __init__(self, envs: Batch, seed: int, success: str | bool | None = None) -> None:
        self._batch = batch = ArrayBatch(envs)
        self._seed: int | None = seed
        self._success, self._is_resetting = success, np.zeros(batch.size, bool)
        self._returns, self._lengths = np.zeros(batch.size), np.zeros(batch.size, int)
        self.repeated = (np.zeros(0, int), np.zeros(0, int))
        super().__init__(batch.size, batch.observation_space, batch.action_space)

    def reset(self) -> VecEnvObs:
        seed, self._seed = self._seed, None
        self._is_resetting[:], self._returns[:], self._lengths[:] = False, 0.0, 0
        obs: VecEnvObs = self._batch.reset(seed)
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        batch, was_resetting = self._batch, self._is_resetting
        obs, rewards, terminated, truncated, info = batch.step(self._actions)
        dones = (terminated | truncated) & ~was_resetting
        self._returns += np.where(was_resetting, 0.0, rewards)
        self._lengths += ~was_resetting
        infos: list[Info] = [{}] * self.num_envs  # shared, as SB3 writes only where an env ends
        infos[0] = _reward_terms(info)
        if not isinstance(self._success, str):  # an `info` may have dozens of other keys
            info = {key: info[key] for key in _ENDING_KEYS if key in info}
        for row in np.flatnonzero(dones).tolist():
            last, own = batch.outcome(row, obs, info, has_ended=True)
            infos[row] = infos[row] | _ending(last, terminated[row]) | self._summary(row, own)

        rows, others = np.flatnonzero(was_resetting), np.flatnonzero(~was_resetting)
        sources = others[np.searchsorted(others, rows) % len(others)]
        self.repeated, rewards[rows] = (rows, sources), rewards[sources]
        for row, source in zip(rows.tolist(), sources.tolist(), strict=True):
            infos[row] = _ending(
                cast(self.observation_space, _row(obs, source)), terminated[source]
            )

        self._is_resetting = dones & (batch.mode is AutoresetMode.NEXT_STEP)
        if self._is_resetting.all():  # no env would have a step to repeat
            obs, self._is_resetting = batch.step(self._actions)[0], ~self._is_resetting
        elif batch.mode is AutoresetMode.DISABLED and dones.any():
            obs = batch.reset(mask=dones)
        return obs, rewards, dones | was_resetting, infos

    def _summary(self, row: int, info: Info) -> Info:
        summary: Info = {"episode": {"r": float(self._returns[row]), "l": int(self._lengths[row])}}
        self._returns[row], self._lengths[row] = 0.0, 0
        if isinstance(self._success, str):
            summary["is_success"] = find_flag(info, self._success)
        elif self._success is None:
            summary["is_success"] = SuccessSignal().now(info)
        return summary

    def close(self) -> None:
        self._batch.envs.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._batch.envs, attr_name)] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self._batch.envs, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kw: Any) -> list[Any]:
        return [getattr(self._batch.envs, method_name)(*args, **kw)]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs


def _ending(last_obs: Any, terminated: bool) -> Info:
    return {"terminal_observation": last_obs, "TimeLimit.truncated": not terminated}


def _reward_terms(info: Info) -> Info:
    """Return each term's mean over the envs."""
    terms = {key: np.asarray(x) for key, x in info.items() if str(key).startswith(REWARD_TERM)}
    return {key: float(x.sum() / x.size) for key, x in terms.items()}  # faster than `mean`


def _row(values: Any, row: int) -> Any:
    return {k: x[row] for k, x in values.items()} if isinstance(values, Mapping) else values[row]


def _row_of_info(info: Info, row: int) -> Info:
    """Beside a key, gymnasium keeps a mask `_key` of the envs that have it."""
    own = {}
    for key, values in info.items():
        if str(key).startswith("_") or (f"_{key}" in info and not info[f"_{key}"][row]):
            continue
        if isinstance(values, Mapping):
            own[key] = _row_of_info(dict(values), row)
        else:
            own[key] = values[row] if isinstance(values, np.ndarray) and values.ndim else values
    return own
