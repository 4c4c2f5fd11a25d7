"""A policy that predicts a chunk of actions, and executes the first part of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from fastwam.data.episodes import Arrays
from fastwam.envs.normalize import FLAT_KEY
from fastwam.errors import InputError
from fastwam.imitation.codec import Codec
from fastwam.imitation.network import ChunkNetwork

# Each env's actions, (N, execute, A), and how many of them it has taken.
Pending = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class ChunkPolicy:
    """From raw observations to actions in the robot's units, with the action keys side by side.

    An observation is a dict with the data's state and camera keys. Where there is no camera, it may
    also be one array, with the state keys side by side.
    """

    network: ChunkNetwork
    codec: Codec
    execute: int
    observation_space: spaces.Space[Any]
    action_space: spaces.Box

    def predict(
        self,
        observation: Any,
        state: Pending | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, Pending]:
        """Return `(action, state)`. Pass `state` back in to go on with the same chunk."""
        values, frames, count, batched = self._read(observation)
        if state is None:
            size = sum(self.codec.layout.action.values())
            state = np.zeros((count, self.execute, size), np.float32), np.full(count, self.execute)
        pending, done = state[0].copy(), state[1].copy()
        if len(done) != count:
            raise InputError(f"The state is for {len(done)} envs, but the observation for {count}.")

        stale = (done >= self.execute) | np.asarray(
            False if episode_start is None else episode_start, dtype=bool
        )
        if stale.any():
            values, frames = ({k: x[stale] for k, x in part.items()} for part in (values, frames))
            chunks = self.chunks(values, frames, int(stale.sum()), deterministic)
            pending[stale], done[stale] = chunks[:, : self.execute], 0
        action = pending[np.arange(count), done].reshape(count, *self.action_space.shape)
        action = action.clip(self.action_space.low, self.action_space.high)
        return action if batched else action[0], (pending, done + 1)

    def chunks(
        self, state: Arrays, frames: Mapping[str, np.ndarray], count: int, deterministic: bool
    ) -> np.ndarray:
        """Return whole chunks, (B, H, A), for a batch of `count` moments."""
        with torch.inference_mode():
            features = self.network(*self.codec.inputs(state, frames, count))
            return self.codec.actions(self.network.head.generate(features, deterministic), state)

    def _read(self, observation: Any) -> tuple[Arrays, Arrays, int, bool]:
        """Return the state and the frames as batches, their size, and whether they came as one."""
        layout = self.codec.layout
        given = dict(observation) if isinstance(observation, Mapping) else {FLAT_KEY: observation}
        if FLAT_KEY in given and not layout.state.keys() <= given.keys():
            flat = _require_size(FLAT_KEY, given[FLAT_KEY], sum(layout.state.values()))
            parts = np.split(flat, np.cumsum(list(layout.state.values()))[:-1], axis=-1)
            given |= dict(zip(layout.state, parts, strict=True))
        if missing := [key for key in (*layout.state, *layout.cameras) if key not in given]:
            raise InputError(f"The observation lacks {', '.join(missing)}.")

        values = {key: _require_size(key, given[key], size) for key, size in layout.state.items()}
        frames = {key: np.asarray(given[key]) for key in layout.cameras}
        for key, frame in frames.items():
            if frame.dtype != np.uint8 or frame.ndim not in (3, 4) or frame.shape[-1] != 3:
                raise InputError(f"{key} must be (H, W, 3) uint8, not {frame.shape} {frame.dtype}.")
        leading = {x.shape[:-1] for x in values.values()} | {x.shape[:-3] for x in frames.values()}
        if len(leading) > 1:
            raise InputError(f"The observation's keys differ in their batch size: {leading}.")
        if batch := leading.pop():
            return values, frames, batch[0], True
        values, frames = ({k: x[None] for k, x in part.items()} for part in (values, frames))
        return values, frames, 1, False


def _require_size(key: str, value: Any, size: int) -> np.ndarray:
    array = np.atleast_1d(np.asarray(value, dtype=np.float32))
    if array.ndim > 2 or array.shape[-1] != size:
        raise InputError(f"The policy takes {size} values as {key}, but got shape {array.shape}.")
    return array
