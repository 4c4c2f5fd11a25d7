"""`FastSAC` from frames, with the shared encoder and the shifts of DrQ-v2 (Yarats et al., 2021)."""

from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, ReplayBufferSamples
from torch import Tensor

from fastwam.agents.networks import FusedAdamW, Tape
from fastwam.agents.pixel_policy import PixelSACPolicy
from fastwam.agents.sac import FastSAC
from fastwam.errors import require_count, require_number
from fastwam.nn import AddGaussianNoise, consistency_loss, momentum_update, random_shift


class PixelSAC(FastSAC):
    """Learns from a dict of stacked frames and, if there are any, other values.

    The critics' loss trains the encoder, and the actor's does not. Arguments not listed here are
    `FastSAC`'s, and `conf/algo/pixel_sac.yaml` has the tuned ones.

    Args:
        latent_size: The encoder's output.
        encoder_rate_share: The encoder's learning rate, as a share of `learning_rate`.
        shift: The most pixels by which a sampled stack is moved each way.
        dynamics_weight: Of an auxiliary loss: predict the target encoder's latent `n_steps` later,
            from noisy frames and the action. 0 turns it off.
        dynamics_noise: That noise's deviation, where the frames run from 0 to 1.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MultiInputPolicy": PixelSACPolicy}
    takes_frames = True
    policy: PixelSACPolicy

    def __init__(
        self,
        policy: str | type[PixelSACPolicy],
        env: GymEnv | str,
        *args: Any,
        latent_size: int = 50,
        encoder_rate_share: float = 0.5,
        shift: int = 2,
        dynamics_weight: float = 0.0,
        dynamics_noise: float = 0.02,
        **kwargs: Any,
    ) -> None:
        self.latent_size = latent_size
        self.encoder_rate_share = encoder_rate_share
        self.shift = shift
        self.dynamics_weight = dynamics_weight
        self.dynamics_noise = dynamics_noise
        self._graph: list[Tensor] = []  # of the update under way
        super().__init__(policy, env, *args, **kwargs)

    def _batches(self, total: int, batch_size: int) -> Iterator[Any]:
        assert self.replay_buffer is not None
        for _ in range(total):
            yield self.replay_buffer.sample(batch_size, self._vec_normalize_env)

    def _update(self, batch: Any, learning_rate: float) -> None:
        policy, obs, next_obs = self.policy, batch.observations, batch.next_observations
        frames, next_frames = (random_shift(policy.frames(o), self.shift) for o in (obs, next_obs))
        next_latent = policy.encoder_target(next_frames)
        with torch.inference_mode(False):
            latent = self._encode(frames, batch.actions, next_latent.clone())
        encoded = ReplayBufferSamples(*batch)._replace(
            observations=policy.join(latent, obs),
            next_observations=policy.join(next_latent, next_obs),
        )
        super()._update(encoded, learning_rate)
        momentum_update(policy.encoder_target, policy.encoder, 1 - self.tau)

    def _encode(self, frames: Tensor, actions: Tensor, next_latent: Tensor) -> Tensor:
        """Return the latent, and keep autograd's graph of it for `_step_critics`."""
        if not self.dynamics_weight:
            self._graph = [self.policy.encoder(frames)]
        else:
            images = frames.contiguous(memory_format=torch.channels_last).float().div_(255)
            latent = self.policy.encoder(AddGaussianNoise(std=self.dynamics_noise)(images))
            loss = consistency_loss(self.policy.dynamics(latent, actions), next_latent)
            self.losses.add(self.num_timesteps, dynamics_loss=loss.detach())
            self._graph = [latent, self.dynamics_weight * loss]
        return self._graph[0].detach()

    def _step_critics(self, tape: Tape, gradient: Tensor, learning_rate: float) -> None:
        by_latent = self.policy.critic.input_gradient(tape, gradient)[:, : self.latent_size]
        super()._step_critics(tape, gradient, learning_rate)
        outputs, self._graph = self._graph, []
        with torch.inference_mode(False):
            upstream = [by_latent.clone(), *map(torch.ones_like, outputs[1:])]
            gradients = torch.autograd.grad(outputs, self._encoder_parameters(), upstream)
        rate = self.encoder_rate_share * learning_rate
        self.encoder_optimizer.step([gradient.contiguous() for gradient in gradients], rate)

    def _encoder_parameters(self) -> list[Tensor]:
        dynamics = self.policy.dynamics.parameters() if self.dynamics_weight else ()
        return [*self.policy.encoder.parameters(), *dynamics]

    def _setup_model(self) -> None:
        require_count("latent_size", self.latent_size)
        require_count("shift", self.shift, least=0)
        for name in ("encoder_rate_share", "dynamics_weight", "dynamics_noise"):
            require_number(name, getattr(self, name), least=0.0)
        self.policy_kwargs["latent_size"] = self.latent_size
        super()._setup_model()
        self.encoder_optimizer = FusedAdamW(self._encoder_parameters(), self.weight_decay)

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        modules, tensors = super()._get_torch_save_params()
        return [*modules, "encoder_optimizer"], tensors
