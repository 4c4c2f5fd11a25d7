"""Replay of dict observations, with n-step returns and with frames as JPEG."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import DictReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from fastwam.nn.jpeg import decode_jpeg, encode_jpeg

Parts = dict[str, np.ndarray]
Encoded = dict[tuple[tuple[int, ...], bytes], bytes]  # by a frame's shape and pixels


class KeyedReplayBuffer(NStepReplayBuffer):
    """SB3's n-step buffer, for a dict of arrays and of channels-first stacks of frames.

    The parent stores each step's place as its observation, and so says where a return starts and
    ends. A stack is stored as references to encoded frames. Neighbouring steps share those, and the
    last step to be overwritten frees them, so a stack is always the one that the env gave.
    """

    def __init__(
        self, buffer_size: int, observation_space: spaces.Dict, *args: Any, **kwargs: Any
    ) -> None:
        places = spaces.Box(0, np.iinfo(np.int64).max, (2,), np.int64)  # row, env
        super().__init__(buffer_size, places, *args, **kwargs)
        self.spaces: dict[str, Any] = dict(observation_space)
        # Each is indexed by row, by env, and by whether the observation is the one after the step.
        self.parts = {key: self._allocate(space) for key, space in self.spaces.items()}
        self._recent: Encoded = {}  # the last step's frames

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recent": {}}

    def add(self, obs: Parts, next_obs: Parts, *args: Any, **kwargs: Any) -> None:  # type: ignore[override]
        known, self._recent = self._recent, {}
        for key, rows in self.parts.items():
            for after, given in enumerate((obs[key], next_obs[key])):
                is_frames = rows.dtype == object
                rows[self.pos, :, after] = (
                    [self._encode(x, known) for x in given] if is_frames else given
                )
        places = np.array([(self.pos, env) for env in range(self.n_envs)])
        super().add(places, places, *args, **kwargs)

    def _get_samples(  # type: ignore[override]
        self, batch_inds: np.ndarray, env: VecNormalize | None = None
    ) -> DictReplayBufferSamples:
        first, actions, last, dones, rewards, discounts = super()._get_samples(batch_inds, env)
        obs, next_obs = (
            self.gather(rows, envs, after, env, {})
            for after, (rows, envs) in enumerate(x.cpu().numpy().T for x in (first, last))
        )
        return DictReplayBufferSamples(obs, actions, next_obs, dones, rewards, discounts)

    @staticmethod
    def _normalize_obs(obs: Any, env: VecNormalize | None = None) -> Any:
        return obs  # places

    def gather(
        self,
        rows: np.ndarray,
        envs: np.ndarray,
        after: int,
        env: VecNormalize | None,
        replaced: Parts,
    ) -> dict[str, torch.Tensor]:
        """Return the observations before or `after` those steps, with some raw keys `replaced`."""
        parts = {key: array[rows, envs, after] for key, array in self.parts.items()} | replaced
        arrays: Any = {key: part for key, part in parts.items() if part.dtype != object}
        if env is not None:
            arrays = env.normalize_obs(arrays)
        return {
            key: self.to_torch(
                arrays[key] if key in arrays else self._decode(key, part), copy=False
            )
            for key, part in parts.items()
        }

    def _allocate(self, space: Any) -> np.ndarray:
        rows = (self.buffer_size, self.n_envs, 2)
        if is_image_space(space):
            return np.empty((*rows, space.shape[0] // _colours(space.shape[0])), object)
        return np.zeros((*rows, *space.shape), space.dtype)

    def _encode(self, stack: np.ndarray, known: Encoded) -> list[bytes]:
        encoded = []
        for frame in stack.reshape(-1, _colours(len(stack)), *stack.shape[1:]):
            frame = np.ascontiguousarray(frame.transpose(1, 2, 0))
            pixels = (frame.shape, frame.tobytes())
            if pixels not in known:
                known[pixels] = encode_jpeg(frame)
            encoded.append(self._recent.setdefault(pixels, known[pixels]))
        return encoded

    def _decode(self, key: str, encoded: np.ndarray) -> np.ndarray:
        """Map (B, K) encoded frames to (B, C, H, W)."""
        channels, height, width = self.spaces[key].shape
        frames = np.empty((encoded.size, _colours(channels), height, width), np.uint8)
        for frame, data in zip(frames, encoded.flat, strict=True):
            frame[:] = decode_jpeg(data).transpose(2, 0, 1)
        return frames.reshape(len(encoded), channels, height, width)


def make_buffer(model: OffPolicyAlgorithm, size: int, n_envs: int) -> ReplayBuffer:
    """Return the plainest buffer that has `model`'s observations and its n-step returns."""
    shape: Any = (size, model.observation_space, model.action_space, model.device, n_envs)
    if isinstance(model.observation_space, spaces.Dict):
        return KeyedReplayBuffer(*shape, n_steps=model.n_steps, gamma=model.gamma)
    if model.n_steps > 1:
        return NStepReplayBuffer(*shape, n_steps=model.n_steps, gamma=model.gamma)
    return ReplayBuffer(*shape)


def set_up_with_buffer(model: OffPolicyAlgorithm) -> None:
    """Have SB3 set `model` up around `make_buffer`'s, unless the user has chosen a class."""
    chosen, n_steps = model.replay_buffer_class, model.n_steps
    if chosen is None:
        model.replay_buffer = make_buffer(model, model.buffer_size, model.n_envs)
        model.n_steps = 1  # or SB3 refuses a dict, for want of such a buffer
    OffPolicyAlgorithm._setup_model(model)
    model.replay_buffer_class, model.n_steps = chosen, n_steps


def _colours(channels: int) -> int:
    """Return the channels of one frame in a stack: RGB where they divide so, and otherwise grey."""
    return 1 if channels % 3 else 3
