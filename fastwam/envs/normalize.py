"""Observation normalisation, carried by SB3's `VecNormalize` in every mode.

SB3 then keeps raw observations in its replay buffers, and a checkpoint needs only the moments.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from fastwam.data.normalizer import CLAMP, LinearMap, SingleFieldLinearNormalizer

FLAT_KEY = "state"  # names an observation that is not a dict
_TERMINAL, RAW_TERMINAL = "terminal_observation", "raw_terminal_observation"


def float_fields(space: spaces.Space[Any]) -> dict[str, spaces.Box]:
    """Return the parts of an observation that can be normalised: not images, not discrete ones."""
    parts = space.items() if isinstance(space, spaces.Dict) else [(FLAT_KEY, space)]
    return {
        key: part
        for key, part in parts
        if isinstance(part, spaces.Box) and np.issubdtype(part.dtype or np.uint8, np.floating)
    }


def normalize_running(venv: VecEnv, min_std: float, reward_gamma: float | None) -> VecNormalize:
    """Normalise by running moments. With `reward_gamma`, also scale rewards by the return's."""
    keys = list(float_fields(venv.observation_space))
    return _SplitVecNormalize(venv, keys, min_std, reward_gamma)


def normalize_fixed(
    venv: VecEnv, fields: Mapping[str, SingleFieldLinearNormalizer], reward_gamma: float | None
) -> VecNormalize:
    """Normalise each of `fields` by its fixed map."""
    normalized = _SplitVecNormalize(venv, list(fields), None, reward_gamma)
    for key, moments in _moments(normalized).items():
        scale, offset = fields[key].scale.double().numpy(), fields[key].offset.double().numpy()
        shape = moments.mean.shape
        moments.mean = np.resize(-offset / scale, shape)
        moments.var = np.resize(1 / scale**2, shape)
    return normalized


def normalize_as(venv: VecEnv, kept: "ObservationNormalizer", reward_gamma: float | None) -> VecEnv:
    """Normalise as another run did in the end, and from now on without change."""
    if not kept.fields and reward_gamma is None:
        return venv
    normalized = _SplitVecNormalize(venv, list(kept.fields), None, reward_gamma)
    for key, moments in _moments(normalized).items():
        mean, std = kept.fields[key]
        moments.mean, moments.var = mean, std**2 - normalized.epsilon
    return normalized


class _SplitVecNormalize(VecNormalize):
    """Lets observations have fixed moments, or a floor, while rewards keep their running ones."""

    def __init__(
        self, venv: VecEnv, keys: list[str], min_std: float | None, reward_gamma: float | None
    ) -> None:
        is_dict = isinstance(venv.observation_space, spaces.Dict)
        super().__init__(
            venv,
            training=min_std is not None or reward_gamma is not None,
            norm_obs=bool(keys),
            norm_reward=reward_gamma is not None,
            clip_obs=CLAMP,
            gamma=reward_gamma or 0.0,
            norm_obs_keys=keys if is_dict else None,
        )
        if keys:
            shapes = {key: part.shape for key, part in float_fields(venv.observation_space).items()}
            moments = {key: _Moments(shapes[key], min_std) for key in keys}
            self.obs_rms = moments if is_dict else moments[FLAT_KEY]  # type: ignore[assignment]


class _Moments(RunningMeanStd):
    """Moments that stay as they are set or, given `min_std`, that run with a floored deviation."""

    def __init__(self, shape: tuple[int, ...], min_std: float | None) -> None:
        super().__init__(shape=shape)
        self.min_std = min_std
        self.unfloored_var = self.var

    def update(self, arr: np.ndarray) -> None:
        if self.min_std is not None:
            self.var = self.unfloored_var
            super().update(arr)
            self.unfloored_var = self.var
            self.var = np.maximum(self.var, self.min_std**2)


def _moments(normalized: VecNormalize) -> dict[str, RunningMeanStd]:
    if not normalized.norm_obs:
        return {}
    moments = normalized.obs_rms
    return moments if isinstance(moments, dict) else {FLAT_KEY: moments}


class _RawTerminals(VecEnvWrapper):
    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = self.venv.step_wait()
        for info in (infos[env] for env in dones.nonzero()[0] if _TERMINAL in infos[env]):
            info[RAW_TERMINAL] = info[_TERMINAL]
        return obs, rewards, dones, infos


def keep_raw_terminal_observations(normalized: VecNormalize) -> None:
    """Have `info` keep an episode's last observation, which the normalizer clips for good."""
    if not isinstance(normalized.venv, _RawTerminals):
        normalized.venv = _RawTerminals(normalized.venv)


def raw_next_observations(obs: Any, dones: np.ndarray, infos: list[dict[str, Any]]) -> Any:
    """Return the raw `obs` after a step, with the last one of each episode that has ended."""
    ended = [env for env in dones.nonzero()[0] if _TERMINAL in infos[env]]
    if ended:
        obs = {key: x.copy() for key, x in obs.items()} if isinstance(obs, dict) else obs.copy()
    for env in ended:
        last = infos[env].get(RAW_TERMINAL, infos[env][_TERMINAL])
        for key, rows in obs.items() if isinstance(obs, dict) else [(None, obs)]:
            rows[env] = last if key is None else last[key]
    return obs


def capture_normalizer(normalized: VecNormalize) -> dict[str, Any]:
    """Return all that changes in `normalized` during training."""
    return {
        "observations": {key: dict(vars(item)) for key, item in _moments(normalized).items()},
        "return_moments": dict(vars(normalized.ret_rms)),
        "returns": normalized.returns.copy(),
    }


def restore_normalizer(normalized: VecNormalize, state: Mapping[str, Any]) -> None:
    for key, moments in _moments(normalized).items():
        vars(moments).update(state["observations"][key])
    vars(normalized.ret_rms).update(state["return_moments"])
    normalized.returns = state["returns"]


@dataclass(frozen=True)
class ObservationNormalizer:
    """A `VecNormalize`'s mean and deviation for each key, as they are when this is made."""

    fields: dict[str, tuple[np.ndarray, np.ndarray]]
    clip: float = CLAMP

    @classmethod
    def of(cls, normalized: VecNormalize | None) -> "ObservationNormalizer":
        if normalized is None:
            return cls({})
        fields = {
            key: (moments.mean, np.sqrt(moments.var + normalized.epsilon))
            for key, moments in _moments(normalized).items()
        }
        return cls(fields, normalized.clip_obs)

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "ObservationNormalizer":
        fields = content["fields"].items()
        return cls(
            {k: (np.array(v["mean"]), np.array(v["std"])) for k, v in fields}, content["clip"]
        )

    def to_json(self) -> dict[str, Any]:
        fields = {k: {"mean": m.tolist(), "std": s.tolist()} for k, (m, s) in self.fields.items()}
        return {"clip": self.clip, "fields": fields}

    def maps(self) -> dict[str, LinearMap]:
        """These compute in float64, as `VecNormalize` does."""
        return {
            key: LinearMap(torch.tensor(1 / std), torch.tensor(-mean * (1 / std)), self.clip)
            for key, (mean, std) in self.fields.items()
        }
