"""A policy's deterministic actions as a module that ONNX can trace."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from fastwam.data.transforms import RelativeJoints, WrapAngles
from fastwam.errors import InputError
from fastwam.policies.actors import ChunkActor
from fastwam.policies.policy import Policy

OBSERVATION = "observation"  # names the input where that is not a dict


class Graph(nn.Module):
    """Takes a batch for each of `inputs`, in that order, and returns one for each of `outputs`.

    `chunk` is the (B, execute, A) actions to take, and `action` their first.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.actor, self._spec = policy.actor, policy.spec
        self.inputs, self.outputs = policy.spec.inputs, ["action"]
        self._vectors = {k: x for k, x in self.inputs.items() if k not in policy.spec.cameras}
        self._sizes = [spaces.flatdim(part) for part in self._vectors.values()]
        self._offsets = None
        if not isinstance(policy.observation_space, spaces.Dict):
            joined = spaces.Box(-np.inf, np.inf, (sum(self._sizes),))
            first, *others = self.inputs.values()
            self.inputs = {OBSERVATION: joined if others else first}
        if isinstance(self.actor, ChunkActor):
            self.outputs.append("chunk")
            self._offsets = self._offsets_by_state(self.actor)

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        spec = self._spec
        if len(values) < len(spec.inputs):
            values = values[0].split(self._sizes, 1)
        inputs = dict(zip(spec.inputs, values, strict=True))
        chunk = self.actor(inputs, True)[:, : spec.execute]
        if self._offsets is not None:
            state = torch.cat([inputs[key] for key in self._vectors], 1)
            chunk = chunk + (state @ self._offsets)[:, None]
        if isinstance(space := spec.action_space, spaces.Box):
            low, high = (torch.from_numpy(bound.ravel()) for bound in (space.low, space.high))
            chunk = chunk.maximum(low).minimum(high)
        if "chunk" in self.outputs:
            return chunk[:, 0], chunk
        return (chunk.reshape(-1, *spec.action_space.shape or ()),)

    def _offsets_by_state(self, actor: ChunkActor) -> Tensor | None:
        """Undoing these transforms adds `state @ M`. Return M, (S, A), by trying unit states."""
        if actor.network.tokenizer is not None:
            raise InputError("bc_tokens generates its actions in a loop, which ONNX cannot hold.")
        for transform in actor.codec.transforms:
            if not isinstance(transform, RelativeJoints | WrapAngles):
                name = type(transform).__name__
                raise InputError(f"The transform {name} runs in SciPy, which ONNX cannot hold.")
        if not (actor.codec.transforms and self._sizes):
            return None
        units = np.split(np.eye(sum(self._sizes)), np.cumsum(self._sizes)[:-1], axis=1)
        zeros = np.zeros((sum(self._sizes), 1, spaces.flatdim(self._spec.action_space)))
        moved = actor.untransform(zeros, dict(zip(self._vectors, units, strict=True)))
        return torch.from_numpy(moved[:, 0])
