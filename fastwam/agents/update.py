"""The update of soft actor-critic (Haarnoja et al., 2018), in plain PyTorch.

This is the definition. `compiled/` stands in for it only while it is unchanged, so an edit here or
an override in a subclass always takes effect.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from fastwam.agents.sac_settings import EncoderSettings
from fastwam.errors import NonFiniteError
from fastwam.nn import AddGaussianNoise, consistency_loss, momentum_update, random_shift
from fastwam.nn.adamw import FusedAdamW
from fastwam.policies.sac import FastSACPolicy

ACTION_COST_HALF_LIFE = 500  # actor updates, after which half of `action_cost` is left


class Batch(NamedTuple):
    """Each field is (B, D). A burst of U updates has its batches stacked, as (U, B, D)."""

    observations: Any  # normalised and flat; frames are a dict until they have been encoded
    actions: Tensor  # in [-1, 1]
    next_observations: Any
    rewards: Tensor  # summed over `n_steps`, in the value head's units
    discounts: Tensor  # on the next observation's value, and 0 after a terminal step
    noise: Tensor  # standard normal, for the actor's draw at each observation
    next_noise: Tensor


class SACUpdate:
    """The part of `FastSAC` that learns from a batch. That class explains the settings."""

    policy: FastSACPolicy
    log_ent_coef: Tensor  # of each task; SB3 says ent_coef for the temperature
    actor_optimizer: FusedAdamW
    critic_optimizer: FusedAdamW
    encoder_optimizer: FusedAdamW
    temperature_optimizer: FusedAdamW
    encoder_settings: EncoderSettings
    learns_temperature: bool
    target_entropy: Any
    tau: float
    actor_average_rate: float
    critic_reduction: str
    policy_delay: int
    action_cost: float

    def critic_loss(self, batch: Batch) -> Tensor:
        """Regress Q(s, a) on r + gamma * (Q'(s', a') - temperature * log pi(a' | s')).

        Under batch norm, both kinds of pair share their statistics, as in CrossQ and XQC.
        """
        policy, next_obs = self.policy, batch.next_observations
        pairs = torch.cat([batch.observations, batch.actions], -1)
        with torch.no_grad():
            next_actions, log_prob = policy.sample(next_obs, batch.next_noise)
            next_pairs = torch.cat([next_obs, next_actions], -1)
            outputs = policy.critic_target.forward(next_pairs, beside=pairs)
            prediction = self._reduce(*policy.head.read(outputs))
            entropy_bonus = -self._temperature(batch) * log_prob
            target = policy.head.td_target(
                prediction, batch.rewards, batch.discounts, entropy_bonus
            )
        return policy.head.loss(policy.critic.forward(pairs, beside=next_pairs), target)

    def actor_loss(self, batch: Batch, actions: Tensor, log_prob: Tensor) -> Tensor:
        """Return the mean of temperature * log pi(a | s) + cost * |a|^2 - Q(s, a).

        `actions`, (B, A), are the actor's own draws, and `log_prob` is (B, 1).
        """
        values = self.policy.q_values(batch.observations, actions)
        weight = self.action_cost / (1 + self.actor_optimizer.steps / ACTION_COST_HALF_LIFE)
        cost = weight * actions.square().sum(-1, keepdim=True)
        return (self._temperature(batch) * log_prob + cost - self._reduce(values, values)).mean()

    def update(self, batch: Batch, learning_rate: Tensor, n_updates: int) -> dict[str, Tensor]:
        """Step the critics and, every `policy_delay`, the actor. Return the values to log."""
        policy, rates = self.policy, {self.critic_optimizer: learning_rate}
        logged: dict[str, Tensor] = {}
        if policy.has_encoder:
            batch, logged = self._encode(batch)
            rates[self.encoder_optimizer] = self.encoder_settings.encoder_rate_share * learning_rate
        auxiliary = self.encoder_settings.dynamics_weight * logged.get("dynamics_loss", 0.0)
        logged["critic_loss"] = self.critic_loss(batch)
        _optimizer_step(logged["critic_loss"] + auxiliary, rates)
        policy.critic_target.polyak_update(policy.critic, self.tau)
        if policy.has_encoder:
            momentum_update(policy.encoder_target, policy.encoder, 1 - self.tau)
        if n_updates % self.policy_delay == 0:
            batch = batch._replace(observations=batch.observations.detach())
            logged |= self._update_actor(batch, learning_rate)
        return {name: value.detach().reshape(()) for name, value in logged.items()}

    def _update_actor(self, batch: Batch, learning_rate: Tensor) -> dict[str, Tensor]:
        policy, temperature = self.policy, self._temperature(batch)
        actions, log_prob = policy.sample(batch.observations, batch.noise)
        policy.critic.requires_grad_(False)  # which saves computing their gradients
        loss = self.actor_loss(batch, actions, log_prob)
        _optimizer_step(loss, {self.actor_optimizer: learning_rate})
        policy.critic.requires_grad_(True)
        policy.actor_average.polyak_update(policy.actor, self.actor_average_rate)

        entropy = -log_prob.detach()
        if self.learns_temperature:
            excess = policy.task_codes(batch.observations) * (entropy - self.target_entropy)
            self.temperature_optimizer.step([excess.mean(0)], learning_rate)
        return {"actor_loss": loss, "entropy": entropy.mean(), "ent_coef": temperature.mean()}

    def _encode(self, batch: Batch) -> tuple[Batch, dict[str, Tensor]]:
        """Replace the frames with the latents of shifted ones, and return any auxiliary loss."""
        policy, settings = self.policy, self.encoder_settings
        obs, next_obs, losses = batch.observations, batch.next_observations, {}
        frames, following = (
            random_shift(policy.frames(x), settings.shift) for x in (obs, next_obs)
        )
        next_latent = policy.encoder_target(following)
        if settings.dynamics_weight:
            images = frames.contiguous(memory_format=torch.channels_last).float().div_(255)
            latent = policy.encoder(AddGaussianNoise(std=settings.dynamics_noise)(images))
            predicted = policy.dynamics(latent, batch.actions)
            losses["dynamics_loss"] = consistency_loss(predicted, next_latent)
        else:
            latent = policy.encoder(frames)
        obs, next_obs = policy.join(latent, obs), policy.join(next_latent, next_obs)
        return batch._replace(observations=obs, next_observations=next_obs), losses

    def _temperature(self, batch: Batch) -> Tensor:
        """Return that of each row's task, (B, 1)."""
        codes = self.policy.task_codes(batch.observations.detach())
        return codes @ self.log_ent_coef.exp()[:, None]

    def _reduce(self, predictions: Tensor, values: Tensor) -> Tensor:
        """Take (E, B, N) to (B, N): the critics' mean, or that of the one whose value is lowest."""
        if self.critic_reduction == "mean":
            return predictions.mean(0)
        return predictions.take_along_dim(values.argmin(0, keepdim=True), 0)[0]


def _optimizer_step(loss: Tensor, rates: Mapping[FusedAdamW, Tensor]) -> None:
    """Take a step of each optimiser at its learning rate. Other networks keep their gradients."""
    for optimizer in rates:
        for parameter in optimizer.params:
            parameter.grad = None
    loss.backward()
    for optimizer, learning_rate in rates.items():
        gradients: list[Any] = [parameter.grad for parameter in optimizer.params]
        optimizer.step(gradients, learning_rate)


class Learner:
    """Makes an agent's updates one by one in PyTorch. Its subclasses make the same ones faster.

    Attributes:
        losses: The latest of each, once the policy's updates have been waited for.
    """

    def __init__(self, agent: SACUpdate) -> None:
        self.agent = agent
        self.losses: dict[str, float] = {}

    def prepare(self) -> None:
        """Begin any slow work that the first burst would wait for."""

    def start(self, batches: Batch, learning_rate: float, n_updates: int, step: int) -> None:
        """Make an update from each of the stacked `batches`, after `n_updates` earlier ones."""
        rate = torch.tensor(learning_rate, device=batches.actions.device)
        with torch.enable_grad():
            losses = self._run(batches, rate, n_updates)
        values = iter(torch.stack([loss for each in losses for loss in each.values()]).tolist())
        self._keep([{name: next(values) for name in each} for each in losses], step)

    def explore(self, obs: Any, noise: np.ndarray) -> np.ndarray:
        """Return the actions in [-1, 1] for a batch of observations, and (B, A) standard noise."""
        policy, device = self.agent.policy, self.agent.log_ent_coef.device
        tensors, normal = tree_map(lambda x: torch.as_tensor(x, device=device), (obs, noise))
        with torch.no_grad():
            return policy.sample(policy.features(tensors), normal, acting=True)[0].cpu().numpy()

    def state_dict(self) -> dict[str, Any]:
        self.agent.policy.wait_for_updates()
        return {"losses": dict(self.losses)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.losses = dict(state["losses"])

    def _run(self, batches: Batch, learning_rate: Tensor, n_updates: int) -> list[dict[str, Any]]:
        return [
            self.agent.update(tree_map(lambda x, n=n: x[n], batches), learning_rate, n_updates + n)
            for n in range(len(batches.actions))
        ]

    def _keep(self, losses: list[dict[str, float]], step: int) -> None:
        for each in losses:
            for name, value in each.items():
                if not math.isfinite(value):
                    raise NonFiniteError(f"train/{name}", step)
            self.losses |= each
