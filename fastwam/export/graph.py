"""A policy's deterministic actions as a module that ONNX can hold."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from fastwam.errors import InputError
from fastwam.policies.actors import ChunkActor
from fastwam.policies.description import describe_policy, outer_inputs
from fastwam.policies.guard import Fault
from fastwam.policies.policy import Policy
from fastwam.policies.spec import TASK_INDEX

_EXAMPLE_BATCH = 2  # the exporter would take 1 for a constant


class Graph(nn.Module):
    """Takes a batch for each of `examples`, in that order, and returns one for each of `outputs`.

    `chunk` is the (B, execute, A) actions to take, and `action` their first. After the outputs
    comes a flag for each of `refusals`, which is 1 if any row of the batch fails that check.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.actor, self._spec = policy.actor, (spec := policy.spec)
        if policy.is_recurrent:
            raise InputError("A recurrent policy has a state, which the ONNX file cannot keep.")
        self._guard, self._check_inputs = policy.watch.guard, policy.check_inputs
        limited = [limit for limit in spec.speed_limits if math.isfinite(limit.speed)]
        if limited and spec.execute == 1 and not any(x.position and x.is_read for x in limited):
            raise InputError(
                "limits.speed would do nothing in this ONNX file, which gives one action at a time "
                "and knows neither the last one nor the joints' positions. Serve the policy, or "
                "export it with limits.speed=inf."
            )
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
        with torch.no_grad():
            examples = [torch.from_numpy(example) for example in self.examples.values()]
            faults = self._run(examples)[1]
        self.refusals = [f"The {fault.key} {fault.cause}." for fault in faults]

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        chunk, faults = self._run(list(values))
        flags = [fault.found.any().long() for fault in faults]
        if "chunk" in self.outputs:
            return chunk[:, 0], chunk, *flags
        return chunk.reshape(-1, *self._spec.action_space.shape or ()), *flags

    def _run(self, values: list[Tensor]) -> tuple[Tensor, list[Fault]]:
        spec = self._spec
        inputs = {TASK_INDEX: values[-1]} if spec.tasks else {}
        for sizes, value in zip(self._parts, values, strict=False):
            steps = value if spec.history > 1 else value[:, None]
            pieces = steps.split(list(sizes.values()), -1) if len(sizes) > 1 else [steps]
            inputs.update(zip(sizes, pieces, strict=True))
        chunk = self.actor(inputs, True)[:, : spec.execute]
        faults = [
            *self._invalid(inputs),
            *(self._guard.faults(inputs) if self._check_inputs else ()),
        ]
        faults = [fault._replace(key=f"observation's {fault.key}") for fault in faults]
        if chunk.is_floating_point():
            faults.append(
                Fault("policy", "gave an action that is NaN or infinite", ~chunk.isfinite())
            )
        return self._guard.limit(chunk, inputs), faults

    def _invalid(self, inputs: dict[str, Tensor]) -> Iterator[Fault]:
        """Yield `Spec.read`'s checks of values. The runtime checks shapes and types."""
        parts = dict(self._spec.inputs)
        if self._spec.tasks:
            parts[TASK_INDEX] = spaces.Discrete(len(self._spec.tasks))
        for key, part in parts.items():
            if (values := inputs[key]).is_floating_point():
                yield Fault(key, "holds a NaN or an infinity", ~values.isfinite())
            elif isinstance(part, spaces.Discrete):
                first, last = int(part.start), int(part.start + part.n - 1)
                yield Fault(
                    key, f"is not from {first} to {last}", (values < first) | (values > last)
                )
