"""The networks of `FastSAC`, as an SB3 policy."""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import Tensor

from fastwam.agents.networks import EnsembleMLP, Tape
from fastwam.agents.value_heads import CategoricalHead, ScalarHead

# As in SB3.
_LOG_STD_RANGE = (-20.0, 2.0)
_EPSILON = 1e-6


class SquashedGaussian(NamedTuple):
    """A draw of `tanh(mean + std * noise)`, with the terms that its gradient needs. All (B, A)."""

    action: Tensor
    log_prob: Tensor  # (B, 1)
    spread: Tensor  # std * noise
    slope: Tensor  # of the tanh
    unclamped: Tensor

    @classmethod
    def draw(cls, outputs: Tensor, noise: Tensor) -> "SquashedGaussian":
        """Sample from the actor's (1, B, 2A) outputs: the mean, then the log of the deviation."""
        mean, raw_log_std = outputs[0].chunk(2, -1)
        log_std = raw_log_std.clamp(*_LOG_STD_RANGE)
        spread = log_std.exp() * noise
        action = (mean + spread).tanh()
        slope = 1 - action.square()
        surprise = torch.addcmul(log_std + (slope + _EPSILON).log(), noise, noise, value=0.5)
        log_prob = -0.5 * math.log(2 * math.pi) * noise.shape[-1] - surprise.sum(-1, keepdim=True)
        return cls(action, log_prob, spread, slope, log_std == raw_log_std)

    def gradient(self, temperature: Tensor, value_gradient: Tensor) -> Tensor:
        """Differentiate `mean(temperature * log_prob - value(action))` by the actor's outputs."""
        by_action = 2 * temperature * self.action / (self.slope + _EPSILON) - value_gradient
        by_mean = by_action * self.slope
        by_log_std = (by_mean * self.spread - temperature) * self.unclamped
        return torch.cat([by_mean, by_log_std], -1).div_(len(self.action)).unsqueeze(0)


class FastSACPolicy(BasePolicy):
    """An actor, a running average of it, and an ensemble of critics with their targets.

    Exploration samples from the actor. Deterministic actions come from the average.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Box,
        lr_schedule: Schedule,
        *,
        gamma: float,
        net_arch: Sequence[int],
        n_critics: int,
        n_atoms: int,
        layer_norm: bool,
        hidden_dtype: torch.dtype,
        feature_size: int | None = None,  # where a subclass encodes the observation
        use_sde: bool = False,  # SB3 passes this to every off-policy policy
    ) -> None:
        super().__init__(observation_space, action_space, squash_output=True)
        self._arguments: dict[str, Any] = {
            "gamma": gamma,
            "net_arch": net_arch,
            "n_critics": n_critics,
            "n_atoms": n_atoms,
            "layer_norm": layer_norm,
            "hidden_dtype": hidden_dtype,
        }
        obs_size = feature_size or spaces.flatdim(observation_space)
        action_size = spaces.flatdim(action_space)
        self.head = CategoricalHead(n_atoms, gamma) if n_atoms > 1 else ScalarHead()
        actor_sizes = [obs_size, *net_arch, 2 * action_size]
        critic_sizes = [obs_size + action_size, *net_arch, self.head.size]
        self.actor = EnsembleMLP(1, actor_sizes, layer_norm, hidden_dtype)
        self.critic = EnsembleMLP(n_critics, critic_sizes, layer_norm, hidden_dtype)
        self.actor_average = deepcopy(self.actor)
        self.critic_target = deepcopy(self.critic)

    def features(self, obs: Any) -> Tensor:
        """Flatten a batch of observations to (B, O), with a dict's keys side by side."""
        if isinstance(space := self.observation_space, spaces.Dict):
            return torch.cat([obs[key].flatten(1).float() for key in space.spaces], 1)
        flat: Tensor = obs.flatten(1)
        return flat

    def sample(self, obs: Tensor, noise: Tensor, tape: Tape | None = None) -> SquashedGaussian:
        """Draw actions for flat observations, (B, O), from standard normal `noise`, (B, A)."""
        return SquashedGaussian.draw(self.actor.forward(obs, tape), noise)

    def explore(self, obs: Tensor, noise: Tensor) -> Tensor:
        """Return only the actions of `sample`."""
        mean, log_std = self.actor.forward(obs, acting=True)[0].chunk(2, -1)
        return torch.addcmul(mean, log_std.clamp(*_LOG_STD_RANGE).exp(), noise).tanh()

    def forward(self, observation: PyTorchObs, deterministic: bool = False) -> Tensor:
        obs = self.features(observation)
        if deterministic:
            return self.actor_average.forward(obs, acting=True)[0].chunk(2, -1)[0].tanh()
        action_size = spaces.flatdim(self.action_space)
        return self.explore(obs, torch.randn(len(obs), action_size, device=obs.device))

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> Tensor:
        return self.forward(observation, deterministic)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        given = {"observation_space": self.observation_space, "action_space": self.action_space}
        return {**given, "lr_schedule": self._dummy_schedule, **self._arguments}

    def set_training_mode(self, mode: bool) -> None:
        """No layer depends on the mode, so skip the walk that SB3 asks for at each step."""
