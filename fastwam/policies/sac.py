"""The networks of `FastSAC`, as an SB3 policy."""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import Tensor, nn

from fastwam.envs.mixture import count_tasks
from fastwam.nn.encoders import ConvEncoder
from fastwam.nn.ensemble import EnsembleMLP
from fastwam.nn.estimator import StateEstimator
from fastwam.nn.latents import LatentDynamics
from fastwam.policies.value_heads import CategoricalHead, ScalarHead

# As in SB3.
_LOG_STD_RANGE = (-20.0, 2.0)
_EPSILON = 1e-6

ESTIMATE = "_estimate"  # in a batch, the key of the estimate that takes the frames' place

_NETWORKS = ("actor", "actor_average", "critic", "critic_target")


def frame_keys(space: spaces.Space[Any]) -> list[str]:
    parts = space.items() if isinstance(space, spaces.Dict) else ()
    return [key for key, part in parts if is_image_space(part)]


class FastSACPolicy(BasePolicy):
    """An actor, a running average of it, and an ensemble of critics with their targets.

    Exploration samples from the actor. Deterministic actions come from the average. Where the
    observations have frames, both networks see a latent of those, and then the other keys. The keys
    in `critic_only` come before all of that, and the actor skips them. The latent is one encoder's
    output or, with a `state_estimator`, its estimate of those keys.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Box,
        lr_schedule: Schedule | None,
        *,
        gamma: float,
        net_arch: Sequence[int],
        n_critics: int,
        n_atoms: int,
        layer_norm: bool,
        hidden_dtype: torch.dtype,
        critic_arch: Sequence[int] | None = None,
        critic_batch_norm: bool = False,
        latent_size: int | None = None,
        state_estimator: bool = False,
        critic_only: Sequence[str] | None = None,
        use_sde: bool = False,  # SB3 passes this to every off-policy policy
    ) -> None:
        super().__init__(observation_space, action_space, squash_output=True)
        self.arguments: dict[str, Any] = {
            "gamma": gamma,
            "net_arch": net_arch,
            "critic_arch": critic_arch,
            "critic_batch_norm": critic_batch_norm,
            "n_critics": n_critics,
            "n_atoms": n_atoms,
            "layer_norm": layer_norm,
        }
        parts = dict(observation_space) if isinstance(observation_space, spaces.Dict) else {}
        self.frame_keys = frame_keys(observation_space)
        self.critic_only = [key for key in parts if key in (critic_only or ())]
        self.actor_keys = [key for key in parts if key not in (*self.critic_only, *self.frame_keys)]
        self.arguments |= {"critic_only": self.critic_only} if self.critic_only else {}
        self.has_frames = bool(self.frame_keys)
        self.has_estimator = state_estimator
        self.has_encoder = self.has_frames and not state_estimator
        shapes: dict[str, Any] = {key: parts[key].shape for key in self.frame_keys}
        self.critic_only_size = sum(spaces.flatdim(parts[key]) for key in self.critic_only)
        obs_size = spaces.flatdim(observation_space) - sum(map(math.prod, shapes.values()))
        obs_size += self.critic_only_size if state_estimator else latent_size or 0
        self.actor_size = obs_size - self.critic_only_size
        action_size = spaces.flatdim(action_space)
        self.tasks = count_tasks(observation_space)
        self.head = CategoricalHead(n_atoms, gamma, self.tasks) if n_atoms > 1 else ScalarHead()
        actor_sizes = [self.actor_size, *net_arch, 2 * action_size]
        critic_sizes = [obs_size + action_size, *(critic_arch or net_arch), self.head.size]
        self.actor = EnsembleMLP(1, actor_sizes, layer_norm, hidden_dtype)
        self.critic = EnsembleMLP(
            n_critics, critic_sizes, layer_norm, hidden_dtype, critic_batch_norm
        )
        self.actor_average = deepcopy(self.actor)
        self.critic_target = deepcopy(self.critic)
        if latent_size is None:
            return
        self.arguments |= {"latent_size": latent_size, "state_estimator": state_estimator}
        if state_estimator:
            values = {key: spaces.flatdim(parts[key]) for key in self.actor_keys}
            self.estimator = StateEstimator(shapes, values, latent_size, self.critic_only_size)
            self.estimator_average = deepcopy(self.estimator).requires_grad_(False)
        else:
            stack = (sum(shape[0] for shape in shapes.values()), *shapes[self.frame_keys[0]][1:])
            self.encoder = nn.Sequential(ConvEncoder(stack, latent_size), nn.Tanh())
            self.encoder_target = deepcopy(self.encoder).requires_grad_(False)
            self.dynamics = LatentDynamics(latent_size, action_size)

    def wait_for_updates(self) -> None:
        """A learner that updates on another thread puts its own `wait` here.

        Every way to the networks calls it, so a callback sees whole weights however the threads
        are timed.
        """

    def __getattr__(self, name: str) -> Any:
        if name in _NETWORKS:
            self.wait_for_updates()
        return super().__getattr__(name)

    def __getstate__(self) -> Any:
        self.wait_for_updates()
        return {k: x for k, x in super().__getstate__().items() if k != "wait_for_updates"}

    def named_modules(self, *args: Any, **kwargs: Any) -> Any:  # behind `parameters()` too
        self.wait_for_updates()
        return super().named_modules(*args, **kwargs)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        self.wait_for_updates()
        return super().state_dict(*args, **kwargs)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        self.wait_for_updates()
        return super().load_state_dict(*args, **kwargs)

    def features(self, obs: Any) -> Tensor:
        """Flatten a batch of observations to (B, O), with a dict's keys side by side.

        Acting needs no key of `critic_only`, so those may be missing.
        """
        if self.has_frames:
            return self.join(obs[ESTIMATE] if ESTIMATE in obs else self.latent(obs), obs)
        if isinstance(self.observation_space, spaces.Dict):
            return self.join(None, obs)
        flat: Tensor = obs.flatten(1).float()
        return flat

    def latent(self, obs: dict[str, Tensor]) -> Tensor:
        """Return what the actor learns of the frames."""
        latent: Tensor = (
            self.estimator_average(obs) if self.has_estimator else self.encoder(self.frames(obs))
        )
        return latent

    def frames(self, obs: dict[str, Tensor]) -> Tensor:
        """Return all the cameras' stacks as one, (B, C, H, W) bytes."""
        return torch.cat([obs[key] for key in self.frame_keys], 1)

    def join(self, latent: Tensor | None, obs: dict[str, Tensor]) -> Tensor:
        """Return the critics' own values, the frames' `latent`, and the other keys' values."""
        hidden = [obs[key] for key in self.critic_only if key in obs]
        parts = [*hidden, latent, *(obs[key] for key in self.actor_keys)]
        return torch.cat([part.flatten(1).float() for part in parts if part is not None], 1)

    def task_codes(self, features: Tensor) -> Tensor:
        """Return the one-hot code of each row's task, (B, tasks)."""
        return features[:, -self.tasks :] if self.tasks > 1 else torch.ones_like(features[:, :1])

    @torch.no_grad()
    def emphasise_task(self, factor: float) -> None:
        """Multiply the actor's embedding of the tasks: its first weights for their code."""
        for actor in (self.actor, self.actor_average) if self.tasks > 1 else ():
            actor.layers[0][0][:, -self.tasks :] *= factor

    def q_values(self, obs: Tensor, actions: Tensor) -> Tensor:
        """Return each critic's value of (B, O) observations and (B, A) actions, as (E, B, 1)."""
        return self.head.read(self.critic.forward(torch.cat([obs, actions], -1)))[1]

    def get_action_dist_params(self, obs: Tensor, acting: bool = False) -> tuple[Tensor, Tensor]:
        """Return the mean and the log deviation of the actor's Gaussian, before its tanh."""
        mean, log_std = self.actor.forward(obs[:, -self.actor_size :], acting)[0].chunk(2, -1)
        return mean, log_std.clamp(*_LOG_STD_RANGE)

    def sample(self, obs: Tensor, noise: Tensor, acting: bool = False) -> tuple[Tensor, Tensor]:
        """Draw from the squashed Gaussian, for (B, O) observations and (B, A) standard noise.

        Returns:
            The actions, (B, A), and their log-probabilities, (B, 1).
        """
        mean, log_std = self.get_action_dist_params(obs, acting)
        actions = (mean + log_std.exp() * noise).tanh()
        gaussian = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi)
        log_prob = gaussian - (1 - actions.square() + _EPSILON).log()
        return actions, log_prob.sum(-1, keepdim=True)

    def forward(self, observation: PyTorchObs, deterministic: bool = False) -> Tensor:
        obs = self.features(observation)
        if deterministic:
            seen = obs[:, -self.actor_size :]
            return self.actor_average.forward(seen, acting=True)[0].chunk(2, -1)[0].tanh()
        action_size = spaces.flatdim(self.action_space)
        noise = torch.randn(len(obs), action_size, device=obs.device)
        return self.sample(obs, noise, acting=True)[0]

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> Tensor:
        return self.forward(observation, deterministic)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        given = {"observation_space": self.observation_space, "action_space": self.action_space}
        return {
            **given,
            "lr_schedule": None,
            "hidden_dtype": self.actor.hidden_dtype,
            **self.arguments,
        }

    def set_training_mode(self, mode: bool) -> None:
        """No layer depends on the mode, so skip the walk that SB3 asks for at each step."""
