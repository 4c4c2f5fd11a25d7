"""The networks of `PixelSAC`: `FastSAC`'s, behind one encoder."""

from copy import deepcopy
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from fastwam.nn.encoders import ConvEncoder
from fastwam.nn.latents import renormalize
from fastwam.policies.sac import FastSACPolicy

Observation = dict[str, Tensor]


class PixelSACPolicy(FastSACPolicy):
    """The actor and the critics see the frames' latent, followed by the other keys' values."""

    def __init__(
        self,
        observation_space: spaces.Dict,
        action_space: spaces.Box,
        lr_schedule: Schedule | None,
        *,
        latent_size: int,
        **kwargs: Any,
    ) -> None:
        shapes: dict[str, Any] = {
            key: part.shape for key, part in observation_space.items() if is_image_space(part)
        }
        others = {key: part for key, part in observation_space.items() if key not in shapes}
        size = latent_size + sum(map(spaces.flatdim, others.values()))
        super().__init__(observation_space, action_space, lr_schedule, feature_size=size, **kwargs)
        self.arguments["latent_size"] = latent_size
        self.image_keys, self.state_keys = list(shapes), list(others)
        channels = sum(shape[0] for shape in shapes.values())
        sides = shapes[self.image_keys[0]][1:]
        self.encoder = nn.Sequential(ConvEncoder((channels, *sides), latent_size), nn.Tanh())
        self.encoder_target = deepcopy(self.encoder).requires_grad_(False)
        self.dynamics = LatentDynamics(latent_size, spaces.flatdim(action_space))

    def features(self, obs: Any) -> Tensor:
        return self.join(self.encoder(self.frames(obs)), obs)

    def frames(self, obs: Observation) -> Tensor:
        """Return all the cameras' stacks as one, (B, C, H, W) bytes."""
        return torch.cat([obs[key] for key in self.image_keys], 1)

    def join(self, latent: Tensor, obs: Observation) -> Tensor:
        return torch.cat([latent, *(obs[key].flatten(1).float() for key in self.state_keys)], 1)


class LatentDynamics(nn.Module):
    """Predicts a later latent from a latent and an action."""

    def __init__(self, latent_size: int, action_size: int, width: int = 128) -> None:
        super().__init__()
        self.transition = nn.Sequential(
            nn.Linear(latent_size + action_size, width), nn.ReLU(), nn.Linear(width, width)
        )
        self.prediction = nn.Linear(width, latent_size)

    def forward(self, latent: Tensor, action: Tensor) -> Tensor:
        hidden = self.transition(torch.cat([renormalize(latent), action], 1))
        predicted: Tensor = self.prediction(renormalize(hidden))
        return predicted
