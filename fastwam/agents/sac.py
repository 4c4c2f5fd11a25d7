"""Soft actor-critic (Haarnoja et al., 2018) with a lean update."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from stable_baselines3 import SAC
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, ReplayBufferSamples, Schedule
from stable_baselines3.common.utils import obs_as_tensor
from torch import Tensor

from fastwam.agents.buffers import set_up_with_buffer
from fastwam.agents.guard import DeferredLosses
from fastwam.agents.kernels import resolve_precision
from fastwam.agents.networks import FusedAdamW, Tape
from fastwam.agents.policy import FastSACPolicy
from fastwam.agents.sac_settings import check_settings, checked_policy_kwargs, split_auto
from fastwam.errors import require_number

_MOST_BATCHES = 16  # drawn at once
_LOG_EVERY = 100  # updates between two reads of the losses, each of which waits for the device


class FastSAC(SAC):
    """SB3's `SAC` with batched critics, a fused optimiser and a hand-derived backward pass.

    The defaults are the tuned recipe. Arguments not listed here are SB3's own. The networks' shape
    is among those listed, and not in `policy_kwargs`.

    Args:
        target_entropy: As in SB3, or "auto_0.5" for that multiple of "auto", -1 per action value.
        net_arch: The hidden layers' widths, for the actor and for each critic.
        layer_norm: Normalise each hidden layer.
        n_critics: The size of the critics' ensemble.
        n_atoms: The size of each critic's value distribution. 1 gives a scalar critic.
        critic_reduction: Whether the "min" or the "mean" of the critics counts as the value.
        weight_decay: AdamW's, for the actor and the critics.
        policy_delay: Critic updates per update of the actor and the temperature.
        update_burst: Updates are put off until this many are due. Alternating them with the
            simulator's steps empties the processor's caches, which slows both.
        actor_average_rate: How far each actor update moves the average that acts deterministically.
        noise_correlation: Between successive draws of the noise that explores. Independent ones
            cancel out, and leave a robot near where it would have been without them.
        correlated_steps: Of each episode, after which the draws are independent. Kept up through a
            long one, correlated noise topples a walker, which then learns to move on its back.
        demonstration_share: Of each batch, once `use_demonstrations` has been called.
        precision: The hidden layers' "float32" or "bfloat16", or "auto" for the faster.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = dict.fromkeys(
        ("MlpPolicy", "MultiInputPolicy"), FastSACPolicy
    )
    takes_frames: ClassVar[bool] = False
    policy: FastSACPolicy  # type: ignore[assignment]
    _episode_steps: np.ndarray  # so far, in each env

    def __init__(
        self,
        policy: str | type[FastSACPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 2e-3,
        *,
        learning_starts: int = 1000,
        batch_size: int = 128,
        tau: float = 0.05,
        gamma: float = 0.95,
        n_steps: int = 5,
        ent_coef: str | float = "auto_0.005",
        target_entropy: str | float = "auto_0.5",
        net_arch: Sequence[int] = (128, 128),
        layer_norm: bool = True,
        n_critics: int = 2,
        n_atoms: int = 51,
        critic_reduction: str = "min",
        weight_decay: float = 0.01,
        policy_delay: int = 2,
        update_burst: int = 16,
        actor_average_rate: float = 0.01,
        noise_correlation: float = 0.8,
        correlated_steps: int = 100,
        demonstration_share: float = 0.25,
        precision: str = "auto",
        **kwargs: Any,
    ) -> None:
        kwargs["policy_kwargs"] = checked_policy_kwargs(kwargs.get("policy_kwargs"))
        self.net_arch = list(net_arch)
        self.layer_norm = layer_norm
        self.n_critics = n_critics
        self.n_atoms = n_atoms
        self.critic_reduction = critic_reduction
        self.weight_decay = weight_decay
        self.policy_delay = policy_delay
        self.update_burst = update_burst
        self.actor_average_rate = actor_average_rate
        self.noise_correlation = noise_correlation
        self.correlated_steps = correlated_steps
        self.demonstration_share = demonstration_share
        self.precision = precision
        self.demonstrations: ReplayBuffer | None = None
        self._updates_due = 0
        super().__init__(
            policy,  # type: ignore[arg-type]
            env,
            learning_rate,
            learning_starts=learning_starts,
            batch_size=batch_size,
            tau=tau,
            gamma=gamma,
            n_steps=n_steps,
            ent_coef=ent_coef,
            target_entropy=target_entropy,
            **kwargs,
        )

    def use_demonstrations(self, buffer: ReplayBuffer) -> None:
        """Draw `demonstration_share` of each batch from `buffer`."""
        self.demonstrations = buffer
        terminal = buffer.dones * (1 - buffer.timeouts)
        self.observe_rewards(buffer.rewards[: buffer.size()], terminal[: buffer.size()])

    def observe_rewards(self, rewards: np.ndarray, terminal: ArrayLike) -> None:
        """Widen the critics' range for rewards that reach a buffer by another way than the env."""
        for reward, ends in zip(rewards.ravel().tolist(), np.ravel(terminal), strict=True):
            self.policy.head.observe(reward, bool(ends))

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        self._updates_due += gradient_steps
        if self._updates_due < self.update_burst:
            return
        updates, self._updates_due = self._updates_due, 0
        learning_rate = self.lr_schedule(self._current_progress_remaining)
        with torch.inference_mode():
            for batch in self._batches(updates, batch_size):
                self._update(batch, learning_rate)
                self._n_updates += 1
                if self._n_updates % _LOG_EVERY == 0:
                    for name, value in self.losses.read().items():
                        self.logger.record(f"train/{name}", value)
                    self.logger.record("train/learning_rate", learning_rate)

    def _batches(self, total: int, batch_size: int) -> Iterator[ReplayBufferSamples]:
        """Yield `total` batches. Drawing several costs little more than drawing one."""
        shown = 0 if self.demonstrations is None else round(self.demonstration_share * batch_size)
        sources = [(self.replay_buffer, batch_size - shown), (self.demonstrations, shown)]
        for done in range(0, total, _MOST_BATCHES):
            count = min(total - done, _MOST_BATCHES)
            parts = [self._draw(buffer, count, size) for buffer, size in sources if buffer and size]
            columns = [torch.cat(column, 1) for column in zip(*parts, strict=True)]
            yield from map(ReplayBufferSamples, *columns)

    def _draw(self, buffer: ReplayBuffer, count: int, size: int) -> list[Tensor]:
        """Return the columns of `count` batches, each (count, size, D) in float32."""
        sample = buffer.sample(count * size, self._vec_normalize_env)
        obs, actions, next_obs, dones, rewards, discounts = sample
        obs, next_obs = self.policy.features(obs), self.policy.features(next_obs)
        if discounts is None:
            discounts = torch.full_like(rewards, self.gamma)
        columns = (obs, actions, next_obs, dones, rewards, discounts)
        return [column.reshape(count, size, -1).float() for column in columns]

    def _update(self, batch: ReplayBufferSamples, learning_rate: float) -> None:
        obs = batch.observations
        noise, next_noise = torch.randn_like(batch.actions), torch.randn_like(batch.actions)
        temperature = self.log_ent_coef.exp()

        target = self._critic_target(batch, next_noise, temperature)
        self._update_critics(obs, batch.actions, target, learning_rate)
        if self._n_updates % self.policy_delay == 0:
            self._update_actor(obs, noise, temperature, learning_rate)
        self.policy.critic_target.move_towards(self.policy.critic, self.tau)

    def _critic_target(
        self, batch: ReplayBufferSamples, noise: Tensor, temperature: Tensor
    ) -> Tensor:
        """r + gamma * (Q'(s', a') - temperature * log pi(a' | s')), in the value head's form."""
        policy = self.policy
        next_obs = batch.next_observations
        sample = policy.sample(next_obs, noise)
        outputs = policy.critic_target.forward(torch.cat([next_obs, sample.action], -1))
        predictions, values = policy.head.read(outputs)
        prediction = (predictions * self._critic_weights(values)).sum(0)
        assert batch.discounts is not None
        discount = (1 - batch.dones) * batch.discounts
        entropy_bonus = -temperature * sample.log_prob
        return policy.head.backup(prediction, batch.rewards, discount, entropy_bonus)

    def _update_critics(
        self, obs: Tensor, actions: Tensor, target: Tensor, learning_rate: float
    ) -> None:
        tape = Tape()
        outputs = self.policy.critic.forward(torch.cat([obs, actions], -1), tape)
        loss, gradient = self.policy.head.loss(outputs, target)
        self.losses.add(self.num_timesteps, critic_loss=loss)
        self._step_critics(tape, gradient, learning_rate)

    def _step_critics(self, tape: Tape, gradient: Tensor, learning_rate: float) -> None:
        gradients = self.policy.critic.parameter_gradients(tape, gradient)
        self.critic_optimizer.step(gradients, learning_rate)

    def _update_actor(
        self, obs: Tensor, noise: Tensor, temperature: Tensor, learning_rate: float
    ) -> None:
        """Minimise temperature * log pi(a | s) - Q(s, a), and steer the entropy to its target."""
        policy, actor_tape, critic_tape = self.policy, Tape(), Tape()
        sample = policy.sample(obs, noise, actor_tape)
        outputs = policy.critic.forward(torch.cat([obs, sample.action], -1), critic_tape)
        predictions, values = policy.head.read(outputs)
        weights = self._critic_weights(values)
        entropy = -sample.log_prob.mean(0)
        loss = -temperature * entropy - (values * weights).sum() / len(obs)
        self.losses.add(self.num_timesteps, actor_loss=loss, entropy=entropy, ent_coef=temperature)

        by_outputs = policy.head.value_gradient(predictions, values) * weights
        by_action = policy.critic.input_gradient(critic_tape, by_outputs, start=obs.shape[1])
        gradient = sample.gradient(temperature, by_action)
        gradients = policy.actor.parameter_gradients(actor_tape, gradient)
        self.actor_optimizer.step(gradients, learning_rate)
        policy.actor_average.move_towards(policy.actor, self.actor_average_rate)
        if self._learns_temperature:
            self.temperature_optimizer.step([entropy - self.target_entropy], learning_rate)

    def _critic_weights(self, values: Tensor) -> Tensor | float:
        """Return each critic's share in the ensemble's value, for values of shape (E, B, 1)."""
        if self.critic_reduction == "mean":
            return 1 / self.n_critics
        lowest = values == values.amin(0)
        return lowest / lowest.sum(0)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the action for the env and, scaled to [-1, 1], the one for the buffer."""
        with torch.inference_mode():
            noise = self._next_noise()
            if self.num_timesteps < learning_starts:
                action = torch.erf(noise / math.sqrt(2))  # uniform on [-1, 1]
            else:
                obs = obs_as_tensor(self._last_obs, self.device)  # type: ignore[arg-type]
                action = self.policy.explore(self.policy.features(obs), noise)
        scaled = action.cpu().numpy().reshape(n_envs, *self.action_space.shape or ())
        if np.isnan(scaled).any():
            self.losses.read()  # raises, if a loss is the cause
        if action_noise is not None:
            scaled = np.clip(scaled + action_noise(), -1, 1)
        return self.policy.unscale_action(scaled), scaled

    def _next_noise(self) -> Tensor:
        """Return a standard normal draw for each env, (N, A), that follows on from its last."""
        noise, kept = self.exploration_noise, self.noise_correlation
        fresh = torch.randn_like(noise)
        noise.mul_(kept).add_(fresh, alpha=math.sqrt(1 - kept**2))
        for env in np.flatnonzero(self._episode_steps >= self.correlated_steps).tolist():
            noise[env] = fresh[env]
        return noise

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: np.ndarray | dict[str, np.ndarray],
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        self._episode_steps = np.where(dones, 0, self._episode_steps + 1)
        for value, done, info in zip(reward.tolist(), dones, infos, strict=True):
            self.policy.head.observe(value, done and not info.get("TimeLimit.truncated", False))

    def _setup_model(self) -> None:
        check_settings(self)
        largest_product = self.batch_size * max(self.net_arch) ** 2
        self.policy_kwargs.update(
            gamma=self.gamma,
            net_arch=self.net_arch,
            n_critics=self.n_critics,
            n_atoms=self.n_atoms,
            layer_norm=self.layer_norm,
            hidden_dtype=resolve_precision(self.precision, self.device, largest_product),
        )
        set_up_with_buffer(self)  # and with the policy, but without SAC's optimisers

        action_size = spaces.flatdim(self.action_space)
        automatic, entropy = split_auto("target_entropy", self.target_entropy)
        self.target_entropy: float = -action_size * entropy if automatic else entropy
        self._learns_temperature, temperature = split_auto("ent_coef", self.ent_coef)
        require_number("ent_coef", temperature, least=1e-12 if self._learns_temperature else 0.0)
        self.log_ent_coef: Tensor = torch.tensor([temperature], device=self.device).log()
        self.actor_optimizer = FusedAdamW(self.policy.actor.parameters(), self.weight_decay)
        self.critic_optimizer = FusedAdamW(self.policy.critic.parameters(), self.weight_decay)
        self.temperature_optimizer = FusedAdamW([self.log_ent_coef])
        self.exploration_noise = torch.randn(self.n_envs, action_size, device=self.device)
        self._episode_steps = np.zeros(self.n_envs, int)
        self.losses = DeferredLosses()

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        if len(self.exploration_noise) != self.n_envs:  # `load` was given another number of envs
            self.exploration_noise = self.exploration_noise[:1].repeat(self.n_envs, 1)
        return super()._setup_learn(*args, **kwargs)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "losses", "demonstrations"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        modules = ["policy", "actor_optimizer", "critic_optimizer", "temperature_optimizer"]
        return modules, ["log_ent_coef", "exploration_noise"]
