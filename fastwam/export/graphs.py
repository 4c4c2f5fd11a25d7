"""What each kind of policy's deterministic `predict` does, in PyTorch alone, so that it traces."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import Tensor, nn

from fastwam.data.transforms import RelativeJoints, WrapAngles, undo_transforms
from fastwam.envs.normalize import FLAT_KEY
from fastwam.errors import InputError
from fastwam.evaluation.policy import Policy
from fastwam.imitation.heads import TokenHead
from fastwam.imitation.policy import ChunkPolicy

OBSERVATION = "observation"  # names the input where that is not a dict


class Graph(nn.Module):
    """Takes a batch for each of `inputs`, in that order, and returns one for each of `outputs`."""

    inputs: Mapping[str, spaces.Space[Any]]
    outputs: tuple[str, ...]


class AgentGraph(Graph):
    """An RL agent's normalizer, network and action bounds."""

    outputs = ("action",)

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        space = policy.observation_space
        self._is_dict = isinstance(space, spaces.Dict)
        self.inputs = dict(space) if isinstance(space, spaces.Dict) else {OBSERVATION: space}
        self.network, self._normalizer = policy.network, policy.normalizer

    def forward(self, *values: Tensor) -> Tensor:
        if self._is_dict:
            wanted: Any = self.network.observation_space
            given = zip(self.inputs, values, strict=True)
            obs: Any = {key: self._prepare(key, x, wanted[key]) for key, x in given}
        else:
            obs = self._prepare(FLAT_KEY, values[0], self.network.observation_space)
        space = self.network.action_space
        action = self.network._predict(obs, deterministic=True).reshape(-1, *space.shape or ())
        if not isinstance(space, spaces.Box):
            return action
        low, high = torch.from_numpy(space.low), torch.from_numpy(space.high)
        if self.network.squash_output:
            return low + 0.5 * (action + 1) * (high - low)
        return action.maximum(low).minimum(high)

    def _prepare(self, key: str, x: Tensor, wanted: spaces.Space[Any]) -> Tensor:
        if is_image_space(wanted):
            return x if x.shape[1:] == wanted.shape else x.permute(0, 3, 1, 2)
        if key not in self._normalizer.fields:
            return x
        mean, std = map(torch.from_numpy, self._normalizer.fields[key])
        clip = self._normalizer.clip
        return ((x.double() - mean) / std).float().clamp(-clip, clip)


class ChunkGraph(Graph):
    """A `bc` policy. `chunk` is the (B, execute, A) actions to take, and `action` their first."""

    outputs = ("action", "chunk")

    def __init__(self, policy: ChunkPolicy) -> None:
        super().__init__()
        if isinstance(policy.network.head, TokenHead):
            raise InputError("bc_tokens generates its actions in a loop, which ONNX cannot hold.")
        for transform in policy.codec.transforms:
            if not isinstance(transform, RelativeJoints | WrapAngles):
                name = type(transform).__name__
                raise InputError(f"The transform {name} runs in SciPy, which ONNX cannot hold.")
        self.network, self._policy, layout = policy.network, policy, policy.codec.layout
        self._is_flat = not isinstance(policy.observation_space, spaces.Dict)
        sizes = {OBSERVATION: sum(layout.state.values())} if self._is_flat else layout.state
        frame = spaces.Box(0, 255, (layout.image_size, layout.image_size, 3), np.uint8)
        vectors = {key: spaces.Box(-np.inf, np.inf, (size,)) for key, size in sizes.items()}
        self.inputs = {**vectors, **dict.fromkeys(layout.cameras, frame)}
        self._offsets = self._offsets_by_state()

    def forward(self, *values: Tensor) -> tuple[Tensor, Tensor]:
        policy, codec = self._policy, self._policy.codec
        layout, first_frame = codec.layout, len(values) - len(codec.layout.cameras)
        raw = state = None
        if layout.state:
            raw = torch.cat(values[:first_frame], 1)
            parts = dict(zip(layout.state, raw.split(list(layout.state.values()), 1), strict=True))
            state = codec.normalize("state", parts)[:, : layout.state_dims]
        chunk = self.network.head.generate(self.network.fuse(state, values[first_frame:]), True)
        chunk = torch.cat(list(codec.denormalize(chunk).values()), -1)[:, : policy.execute]
        if raw is not None and codec.transforms:
            chunk = chunk + (raw @ self._offsets)[:, None]
        space = policy.action_space
        low, high = (torch.from_numpy(bound.ravel()) for bound in (space.low, space.high))
        chunk = chunk.maximum(low).minimum(high)
        return chunk[:, 0], chunk

    def _offsets_by_state(self) -> Tensor:
        """Undoing these transforms adds `state @ M`. Return M, (S, A), by trying unit states."""
        codec, layout = self._policy.codec, self._policy.codec.layout
        count = sum(layout.state.values())
        units = np.split(np.eye(count), np.cumsum(list(layout.state.values()))[:-1], axis=1)
        zeros = {key: np.zeros((count, 1, size)) for key, size in layout.action.items()}
        moved = undo_transforms(codec.transforms, zeros, dict(zip(layout.state, units)))  # noqa: B905
        return torch.from_numpy(np.concatenate([moved[k] for k in zeros], -1)[:, 0]).float()
