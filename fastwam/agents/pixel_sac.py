"""`FastSAC` from frames, with the shared encoder and the shifts of DrQ-v2 (Yarats et al., 2021)."""

from functools import cached_property
from typing import Any, ClassVar

import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv
from torch import Tensor

from fastwam.agents.learners import Learner
from fastwam.agents.sac import FastSAC
from fastwam.agents.update import Batch, Update
from fastwam.errors import require_count, require_number
from fastwam.nn import AddGaussianNoise, consistency_loss, momentum_update, random_shift
from fastwam.nn.adamw import FusedAdamW
from fastwam.policies.pixel_sac import PixelSACPolicy
from fastwam.runs.seeds import own_randomness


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
    _most_batches = 1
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
        super().__init__(policy, env, *args, **kwargs)

    @cached_property
    def _learner(self) -> Learner:
        return Learner(PixelUpdate(self))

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


class PixelUpdate(Update):
    """`Update` on the frames' latents. The critics' step is the encoder's too."""

    agent: PixelSAC

    def __call__(self, batch: Batch, learning_rate: Tensor, done: int) -> dict[str, Tensor]:
        with own_randomness(int(self.agent._generators.learner.integers(2**32))):  # for the shifts
            return self._update(batch, learning_rate, done)

    def _update(self, batch: Batch, learning_rate: Tensor, done: int) -> dict[str, Tensor]:
        agent, policy = self.agent, self.agent.policy
        obs, next_obs = batch.observations, batch.next_observations
        frames, next_frames = (random_shift(policy.frames(o), agent.shift) for o in (obs, next_obs))
        next_latent = policy.encoder_target(next_frames)
        self._auxiliary: dict[str, Tensor] = {}
        if agent.dynamics_weight:
            images = frames.contiguous(memory_format=torch.channels_last).float().div_(255)
            latent = policy.encoder(AddGaussianNoise(std=agent.dynamics_noise)(images))
            predicted = policy.dynamics(latent, batch.actions)
            self._auxiliary["dynamics_loss"] = consistency_loss(predicted, next_latent)
        else:
            latent = policy.encoder(frames)
        encoded = batch._replace(
            observations=policy.join(latent, obs),
            next_observations=policy.join(next_latent, next_obs),
        )
        losses = super().__call__(encoded, learning_rate, done)
        momentum_update(policy.encoder_target, policy.encoder, 1 - agent.tau)
        return losses | {name: loss.detach() for name, loss in self._auxiliary.items()}

    def _step_critics(self, loss: Tensor, learning_rate: Tensor) -> None:
        agent = self.agent
        critics, encoder = agent.critic_optimizer, agent.encoder_optimizer
        loss = loss + agent.dynamics_weight * sum(self._auxiliary.values())
        gradients = torch.autograd.grad(loss, [*critics.targets, *encoder.targets])
        critics.step(gradients[: len(critics.targets)], learning_rate)
        encoder.step(gradients[len(critics.targets) :], agent.encoder_rate_share * learning_rate)
