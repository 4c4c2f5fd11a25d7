"""A network between its normalizers, in PyTorch alone. `predict` runs one, and ONNX holds it."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from torch import Tensor, nn

from fastwam.data.episodes import PREVIOUS, Arrays
from fastwam.data.transforms import undo_transforms
from fastwam.envs.mixture import TASK_CODE
from fastwam.envs.normalize import FLAT_KEY, ObservationNormalizer
from fastwam.policies.chunk_network import ChunkNetwork
from fastwam.policies.preprocessor import Preprocessor
from fastwam.policies.spec import TASK_INDEX, Spec
from fastwam.policies.speed import places, unread_places


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """Apple's GPUs have no float64."""
    is_unsupported = device.type == "mps" and values.dtype == torch.float64
    return (values.float() if is_unsupported else values).to(device)


class Actor(nn.Module):
    """Its `forward(inputs, deterministic)` maps raw (B, history, ...), by key, to (B, H, A)."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.device = next(network.parameters()).device


class StepActor(Actor):
    """An SB3 policy, whose chunks have one action."""

    network: BasePolicy

    def __init__(self, network: BasePolicy, normalizer: ObservationNormalizer) -> None:
        super().__init__(network)
        self.normalizer, self._maps = normalizer, normalizer.maps()
        self.is_recurrent = (
            type(network).predict is not BasePolicy.predict
        )  # see `predict_recurrent`
        self._wanted = self._seen(network.observation_space)

    def spec(self, observation_space: spaces.Space[Any]) -> Spec:
        return Spec(observation_space, self.network.action_space, self._seen(observation_space))

    def _seen(self, space: spaces.Space[Any]) -> dict[str, spaces.Space[Any]]:
        parts = dict(space) if isinstance(space, spaces.Dict) else {FLAT_KEY: space}
        hidden = getattr(self.network, "critic_only", ())
        return {key: part for key, part in parts.items() if key not in hidden}

    def forward(self, inputs: dict[str, Tensor], deterministic: bool) -> Tensor:
        network = self.network
        network.set_training_mode(False)
        actions = network._predict(self._prepare(inputs), deterministic)
        if isinstance(space := network.action_space, spaces.Box) and network.squash_output:
            low, high = (
                to_device(torch.from_numpy(x.ravel()), self.device) for x in (space.low, space.high)
            )
            actions = low + 0.5 * (actions + 1) * (high - low)
        return actions.reshape(actions.shape[0], 1, -1)

    def predict_recurrent(self, inputs: Arrays, *args: Any) -> tuple[np.ndarray, Any]:
        """Leave the step to the network's own `predict`, as a recurrent one needs."""
        obs = self._prepare({key: torch.from_numpy(x) for key, x in inputs.items()})
        arrays = {k: x.numpy() for k, x in obs.items()} if isinstance(obs, dict) else obs.numpy()
        return self.network.predict(arrays, *args)

    def _prepare(self, inputs: dict[str, Tensor]) -> Tensor | dict[str, Tensor]:
        obs = {}
        for key, wanted in self._wanted.items():
            if key == TASK_CODE and TASK_INDEX in inputs:
                tasks = torch.arange(spaces.flatdim(wanted), device=inputs[TASK_INDEX].device)
                obs[key] = (inputs[TASK_INDEX][:, None] == tasks).float()
                continue
            obs[key] = inputs[key][:, 0]
            if key in self._maps:
                obs[key] = self._maps[key](obs[key]).float()
            elif is_image_space(wanted) and obs[key].shape[1:] != wanted.shape:
                obs[key] = obs[key].permute(0, 3, 1, 2)  # channels first
        return obs if isinstance(self.network.observation_space, spaces.Dict) else obs[FLAT_KEY]


class ChunkActor(Actor):
    """A network from imitation, which reads and writes through its `Preprocessor`."""

    network: ChunkNetwork

    def __init__(self, network: ChunkNetwork, preprocessor: Preprocessor) -> None:
        super().__init__(network)
        self.preprocessor = preprocessor

    def spec(
        self, observations: spaces.Space[Any], actions: spaces.Space[Any], execute: int
    ) -> Spec:
        layout = self.preprocessor.layout
        inputs, first = layout.inputs(), layout.first_action
        angles = {places(layout.state)[index] for index in layout.angles}
        return Spec(
            *(observations, actions, inputs, execute, tuple(layout.cameras)),
            horizon=layout.horizon,
            history=layout.history,
            tasks=tuple(layout.tasks),
            names={key: names for key, names in layout.names.items() if key in inputs},
            action_names=tuple(layout.joints(layout.action)),
            ranges={key: np.array(ends) for key, ends in layout.ranges.items()},
            first_action={PREVIOUS + key: np.array(x, np.float32) for key, x in first.items()},
            unbounded=frozenset(angles | unread_places(layout)),
        )

    def forward(self, inputs: dict[str, Tensor], deterministic: bool) -> Tensor:
        return self.decode(self.encode(inputs), inputs, deterministic)

    def encode(self, inputs: dict[str, Tensor]) -> Tensor:
        """Return the normalised state and the cameras' features, (B, F)."""
        layout = self.preprocessor.layout
        if self.network.training:
            self.network.eval()
        state = self.preprocessor.state(inputs) if layout.state else None
        return self.network.encode(state, [inputs[key] for key in layout.cameras])

    def decode(self, encoded: Tensor, inputs: dict[str, Tensor], deterministic: bool) -> Tensor:
        preprocessor, layout, network = self.preprocessor, self.preprocessor.layout, self.network
        features = network(encoded, inputs.get(TASK_INDEX))
        chunks = preprocessor.denormalize(network.head.generate(features, deterministic))
        action = undo_transforms(
            preprocessor.transforms, chunks, {key: inputs[key][:, -1] for key in layout.state}
        )
        return torch.cat([action[key] for key in layout.action], -1)
