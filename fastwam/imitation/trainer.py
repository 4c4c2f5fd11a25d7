"""Behaviour cloning, as an SB3 algorithm whose step is a gradient step."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback, Schedule
from stable_baselines3.common.utils import configure_logger, update_learning_rate

from fastwam.errors import InputError, NonFiniteError, require_count, require_number
from fastwam.nn.batches import batch_indices
from fastwam.policies.actors import ChunkActor
from fastwam.policies.chunk_network import ChunkNetwork
from fastwam.policies.codec import Codec, Samples
from fastwam.policies.policy import Policy
from fastwam.runs.seeds import Stream, derive_seed, own_randomness
from fastwam.tokenizer import WaveletActionProcessor


class BehaviourCloning(BaseAlgorithm):
    """Fits a policy of action chunks to demonstrations. `conf/algo/bc.yaml` has the settings."""

    policy: ChunkNetwork  # type: ignore[assignment]

    def __init__(
        self,
        codec: Codec,
        observation_space: spaces.Space[Any],
        action_space: spaces.Box,
        tokenizer: WaveletActionProcessor | None,
        *,
        learning_rate: float | Schedule,
        final_rate_share: float,
        batch_size: int,
        weight_decay: float,
        state_noise: float,
        net_arch: Sequence[int],
        execute: int,
        transformer: Sequence[int] | None,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        super().__init__(ChunkNetwork, None, learning_rate, seed=seed, device=device)  # type: ignore[arg-type]
        require_count("execute", execute)
        if execute > codec.layout.horizon:
            raise InputError(f"execute={execute} exceeds data.horizon={codec.layout.horizon}.")
        require_number("final_rate_share", final_rate_share, 0.0, 1.0)
        require_number("state_noise", state_noise, least=0.0)
        for size in [*net_arch, *(transformer or ())]:
            require_count("Each number in net_arch and transformer", size)
        self.observation_space, self.action_space, self.n_envs = observation_space, action_space, 1
        self.batch_size, self.state_noise = batch_size, state_noise
        self.final_rate_share = final_rate_share

        self._setup_model()
        self.policy = ChunkNetwork(codec.layout, net_arch, tokenizer, transformer).to(self.device)
        self.optimizer = torch.optim.AdamW(
            self.policy.parameters(), weight_decay=weight_decay, fused=True
        )
        actor = ChunkActor(self.policy, codec)
        self.actor = Policy(actor.spec(observation_space, action_space, execute), actor)

    def set_samples(self, samples: Samples) -> None:
        """Choose what `learn` fits."""
        self._samples = samples
        self._targets = self.policy.head.targets(samples.chunks)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 100,
        tb_log_name: str = "",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Take so many gradient steps. `callback` sees each as a rollout of one step."""
        self.num_timesteps = 0 if reset_num_timesteps else self.num_timesteps
        total = self._total_timesteps = self.num_timesteps + total_timesteps
        if not self._custom_logger:
            self._logger = configure_logger(self.verbose, self.tensorboard_log, tb_log_name)
        callback = self._init_callback(callback, progress_bar)
        callback.on_training_start(locals(), globals())
        while self.num_timesteps < total:
            callback.on_rollout_start()
            self.step(total, log_interval)
            if not callback.on_step():
                break
            callback.on_rollout_end()
        callback.on_training_end()
        return self

    def step(self, total_timesteps: int, log_interval: int = 100) -> None:
        """Take the next of `total_timesteps` gradient steps."""
        with own_randomness(derive_seed(self.seed or 0, Stream.UPDATE, self._n_updates)):
            self._update(remaining=1 - self.num_timesteps / total_timesteps)
        self.num_timesteps += 1
        if self.num_timesteps % log_interval == 0:
            self.logger.dump(self.num_timesteps)

    def _update(self, remaining: float) -> None:
        samples = self._samples
        rows = batch_indices(self.seed or 0, self._n_updates, len(samples.state), self.batch_size)
        state = samples.state[rows]
        features = self.policy(
            state + self.state_noise * torch.randn_like(state), samples.frames[rows]
        )
        loss = self.policy.head.loss(features, *(x[rows].to(self.device) for x in self._targets))
        if not loss.isfinite():
            raise NonFiniteError("train/loss", self.num_timesteps + 1)

        share = self.final_rate_share + (1 - self.final_rate_share) * remaining
        learning_rate = self.lr_schedule(remaining) * share
        update_learning_rate(self.optimizer, learning_rate)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self._n_updates += 1
        self.logger.record("train/learning_rate", learning_rate)
        self.logger.record("train/loss", loss.item())

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, Any]:
        return self.actor.predict(observation, state, episode_start, deterministic)

    def _setup_model(self) -> None:
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "actor", "_samples", "_targets"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "optimizer"], []
