"""A policy's deterministic actions as a module that ONNX can hold."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from fastwam.errors import InputError
from fastwam.policies.actors import ChunkActor
from fastwam.policies.description import describe_policy, outer_inputs
from fastwam.policies.policy import Policy
from fastwam.policies.spec import TASK_INDEX

_EXAMPLE_BATCH = 2  # the exporter would take 1 for a constant


class Graph(nn.Module):
    """Takes a batch for each of `examples`, in that order, and returns one for each of `outputs`.

    `chunk` is the (B, execute, A) actions to take, and `action` their first.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.actor, self._spec = policy.actor, (spec := policy.spec)
        if policy.is_recurrent:
            raise InputError("A recurrent policy has a state, which the ONNX file cannot keep.")
        chunking = [part for part in self.actor.modules() if isinstance(part, ChunkActor)]
        if any(part.network.tokenizer is not None for part in chunking):
            raise InputError("bc_tokens generates its actions in a loop, which ONNX cannot hold.")
        self.outputs = ["action", "chunk"] if chunking else ["action"]
        self.description = describe_policy(spec)
        self.examples = {
            name: np.zeros((_EXAMPLE_BATCH, *facts["shape"]), facts["dtype"])
            for name, facts in self.description["inputs"].items()
        }
        self.examples |= {TASK_INDEX: np.zeros(_EXAMPLE_BATCH, np.int64)} if spec.tasks else {}
        self._parts = [
            {key: int(np.prod(spec.inputs[key].shape or ())) for key in keys}
            for keys in outer_inputs(spec).values()
        ]

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        spec = self._spec
        inputs = {TASK_INDEX: values[-1]} if spec.tasks else {}
        for sizes, value in zip(self._parts, values, strict=False):
            steps = value if spec.history > 1 else value[:, None]
            pieces = steps.split(list(sizes.values()), -1) if len(sizes) > 1 else [steps]
            inputs.update(zip(sizes, pieces, strict=True))
        chunk = self.actor(inputs, True)[:, : spec.execute]
        if isinstance(space := spec.action_space, spaces.Box):
            low, high = (torch.from_numpy(bound.ravel()) for bound in (space.low, space.high))
            chunk = chunk.maximum(low).minimum(high)
        if "chunk" in self.outputs:
            return chunk[:, 0], chunk
        return (chunk.reshape(-1, *spec.action_space.shape or ()),)
