"""The update of soft actor-critic (Haarnoja et al., 2018), in plain PyTorch.

This is the definition, and serves frames, GPUs and bfloat16. `compiled/` is the same update for a
CPU, and a test holds it to this one.
"""

from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from fastwam.nn.adamw import FusedAdamW
from fastwam.policies.sac import FastSACPolicy

COST_HALVED = 500  # actor updates, after which half of `action_cost` is left


class Batch(NamedTuple):
    """Each field is (B, D). A burst of U updates has its batches stacked, as (U, B, D)."""

    observations: Any  # a dict where there are frames
    actions: Tensor
    next_observations: Any
    rewards: Tensor  # summed over `n_steps`, in the value head's units
    discounts: Tensor  # on the next observation's value
    noise: Tensor  # standard normal, for the actor's draw at each observation
    next_noise: Tensor


class Agent(Protocol):
    """What an update changes, and its settings, which `FastSAC` explains."""

    log_ent_coef: Tensor  # of each task
    actor_optimizer: FusedAdamW
    critic_optimizer: FusedAdamW
    temperature_optimizer: FusedAdamW
    learns_temperature: bool
    target_entropy: float
    tau: float
    actor_average_rate: float
    critic_reduction: str
    policy_delay: int
    action_cost: float

    @property
    def policy(self) -> FastSACPolicy: ...


class Update:
    """One step of `agent`'s critics and, every `policy_delay`, of its actor and temperature."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def __call__(self, batch: Batch, learning_rate: Tensor, done: int) -> dict[str, Tensor]:
        """Make one update, after `done` earlier ones, and return its losses."""
        codes = self.agent.policy.task_codes(batch.observations.detach())
        temperature = codes @ self.agent.log_ent_coef.exp()[:, None]
        target = self._critic_target(batch, temperature)
        losses = self._update_critics(batch, target, learning_rate)
        if done % self.agent.policy_delay == 0:
            losses |= self._update_actor(batch, codes, temperature, learning_rate)
        return {name: loss.detach().reshape(()) for name, loss in losses.items()}

    @torch.no_grad()
    def _critic_target(self, batch: Batch, temperature: Tensor) -> Tensor:
        """r + gamma * (Q'(s', a') - temperature * log pi(a' | s')), in the value head's form."""
        policy, next_obs = self.agent.policy, batch.next_observations
        actions, log_prob = policy.sample(next_obs, batch.next_noise)
        outputs = policy.critic_target.forward(torch.cat([next_obs, actions], -1))
        prediction = self._reduce(*policy.head.read(outputs))
        return policy.head.backup(
            prediction, batch.rewards, batch.discounts, -temperature * log_prob
        )

    def _update_critics(
        self, batch: Batch, target: Tensor, learning_rate: Tensor
    ) -> dict[str, Tensor]:
        policy = self.agent.policy
        outputs = policy.critic.forward(torch.cat([batch.observations, batch.actions], -1))
        loss = policy.head.loss(outputs, target)
        self._step_critics(loss, learning_rate)
        policy.critic_target.move_towards(policy.critic, self.agent.tau)
        return {"critic_loss": loss}

    def _step_critics(self, loss: Tensor, learning_rate: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.agent.critic_optimizer.targets)
        self.agent.critic_optimizer.step(gradients, learning_rate)

    def _update_actor(
        self, batch: Batch, codes: Tensor, temperature: Tensor, learning_rate: Tensor
    ) -> dict[str, Tensor]:
        """Minimise temperature * log pi(a | s) + cost * |a|^2 - Q(s, a), and steer the entropy."""
        policy, obs = self.agent.policy, batch.observations.detach()
        actions, log_prob = policy.sample(obs, batch.noise)
        _, values = policy.head.read(policy.critic.forward(torch.cat([obs, actions], -1)))
        weight = self.agent.action_cost / (1 + self.agent.actor_optimizer.steps / COST_HALVED)
        cost = weight * actions.square().sum(-1, keepdim=True)
        loss = (temperature * log_prob + cost - self._reduce(values, values)).mean()
        gradients = torch.autograd.grad(loss, self.agent.actor_optimizer.targets)
        self.agent.actor_optimizer.step(gradients, learning_rate)
        policy.actor_average.move_towards(policy.actor, self.agent.actor_average_rate)

        entropy = -log_prob.detach()
        if self.agent.learns_temperature:
            excess = (codes * (entropy - self.agent.target_entropy)).mean(0)
            self.agent.temperature_optimizer.step([excess], learning_rate)
        return {"actor_loss": loss, "entropy": entropy.mean(), "ent_coef": temperature.mean()}

    def _reduce(self, predictions: Tensor, values: Tensor) -> Tensor:
        """Take (E, B, N) to (B, N): the critics' mean, or that of the one whose value is lowest."""
        if self.agent.critic_reduction == "mean":
            return predictions.mean(0)
        return predictions.take_along_dim(values.argmin(0, keepdim=True), 0)[0]
