"""A frozen imitation policy, and a network from RL that shifts each of its chunks."""

from copy import deepcopy

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from fastwam.data.episodes import Arrays
from fastwam.data.normalizer import CLAMP
from fastwam.envs.normalize import FLAT_KEY
from fastwam.policies.actors import Actor, ChunkActor, StepActor
from fastwam.policies.guard import Guard
from fastwam.policies.spec import Spec


class FrozenPolicy(nn.Module):
    """The frozen policy, as RL sees it: it proposes `spec.execute` actions at a time.

    Args:
        scale: The largest shift, as a share of half of an action's range.

    Attributes:
        observation_space: RL's: the state as the frozen network sees it, its encoders' features,
            and then the proposal.
        action_space: RL's: one shift for the whole chunk.
    """

    low: Tensor
    high: Tensor

    def __init__(self, actor: ChunkActor, spec: Spec, scale: float) -> None:
        super().__init__()
        self.actor, self.spec, self.scale = actor.requires_grad_(False), spec, scale
        self._guard, bounds = Guard(spec), spec.action_space
        assert isinstance(bounds, spaces.Box)
        for name, bound in (("low", bounds.low), ("high", bounds.high)):
            self.register_buffer(name, torch.tensor(bound.ravel()).float().to(actor.device))
        self.state_size = actor.preprocessor.layout.seen_dims * spec.history
        size = self.state_size + actor.network.frame_features + spec.execute * len(self.low)
        self.observation_space = spaces.Box(-CLAMP, CLAMP, (size,), np.float32)
        self.action_space = spaces.Box(-1.0, 1.0, (len(self.low),), np.float32)

    @property
    def max_shift(self) -> Tensor:
        """The largest shift of each action value, in the robot's units."""
        return self.scale * (self.high - self.low) / 2

    def limit(self, chunk: np.ndarray, inputs: Arrays) -> np.ndarray:
        """Return a shifted (execute, A) chunk within the limits, for one env's `inputs`."""
        tensors = {key: torch.from_numpy(values) for key, values in inputs.items()}
        return self._guard.limit(torch.from_numpy(chunk)[None], tensors)[0].numpy()

    def on(self, device: torch.device) -> "FrozenPolicy":
        """Return it on that device. The envs keep their own on the CPU."""
        if device == self.actor.device:
            return self
        actor = ChunkActor(deepcopy(self.actor.network).to(device), self.actor.preprocessor)
        return FrozenPolicy(actor, self.spec, self.scale)

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return RL's (B, F) observations, and the proposed (B, execute, A) chunks."""
        seen = self.actor.encode(inputs)
        chunks = self.actor.decode(seen, inputs, True)[:, : self.spec.execute]
        chunks = chunks.clamp(self.low, self.high)
        scaled = 2 * (chunks - self.low) / (self.high - self.low).clamp(min=1e-12) - 1
        return torch.cat(
            [seen.clamp(-CLAMP, CLAMP) if self.spec.cameras else seen, scaled.flatten(1)], -1
        ), chunks


class ResidualActor(Actor):
    """Its `network` is RL's alone."""

    def __init__(self, base: FrozenPolicy, shifter: StepActor) -> None:
        super().__init__(shifter.network)
        self.base, self.shifter = base, shifter

    def forward(self, inputs: dict[str, Tensor], deterministic: bool) -> Tensor:
        seen, chunks = self.base(inputs)
        shift = self.shifter({**inputs, FLAT_KEY: seen[:, None]}, deterministic)
        shifted: Tensor = chunks + self.base.max_shift * shift
        return shifted
