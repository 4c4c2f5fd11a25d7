"""Behaviour cloning, as an SB3 algorithm whose step is a gradient step."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback, Schedule
from stable_baselines3.common.utils import configure_logger, update_learning_rate
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from fastwam.errors import InputError, NonFiniteError, require_count, require_number
from fastwam.imitation.workers import SharedEncoding
from fastwam.nn import augment
from fastwam.nn.batches import batch_indices
from fastwam.policies.actors import ChunkActor
from fastwam.policies.chunk_network import ChunkNetwork
from fastwam.policies.heads import Head
from fastwam.policies.policy import Policy
from fastwam.policies.preprocessor import LazySamples, Preprocessor, Samples
from fastwam.runs.seeds import Stream, derive_seed, own_randomness
from fastwam.tokenizer import WaveletActionProcessor


class BehaviourCloning(BaseAlgorithm):
    """Fits a policy of action chunks to demonstrations. `conf/algo/bc.yaml` has the settings.

    Attributes:
        learner: The network that takes the gradient steps.
        policy: The one that acts, whose weights are a moving average of those.
        shared: Has other processes encode their shares of each batch's frames.
    """

    policy: ChunkNetwork  # type: ignore[assignment]

    def __init__(
        self,
        preprocessor: Preprocessor,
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
        head: Callable[..., Head] | None = None,
        encoder: Callable[[], nn.Module] | None = None,
        frame_batch_size: int | None = None,
        shift: int = 0,
        colour_jitter: float = 0.0,
        average_rate: float = 1.0,
        warmup_steps: int = 0,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        super().__init__(ChunkNetwork, None, learning_rate, seed=seed, device=device)  # type: ignore[arg-type]
        require_count("execute", execute)
        if execute > preprocessor.layout.horizon:
            raise InputError(
                f"execute={execute} exceeds data.horizon={preprocessor.layout.horizon}."
            )
        require_number("final_rate_share", final_rate_share, 0.0, 1.0)
        require_number("state_noise", state_noise, least=0.0)
        require_number("average_rate", average_rate, 0.0, 1.0)
        if frame_batch_size is not None:
            require_count("frame_batch_size", frame_batch_size)
        require_count("shift", shift, least=0)
        require_number("colour_jitter", colour_jitter, 0.0, 1.0)
        require_count("warmup_steps", warmup_steps, least=0)
        self.observation_space, self.action_space, self.n_envs = observation_space, action_space, 1
        self.batch_size, self.state_noise = batch_size, state_noise
        self.final_rate_share, self.warmup_steps = final_rate_share, warmup_steps
        self.shift, self.average_rate = shift, average_rate
        self.preprocessor, self.colour_jitter = preprocessor, colour_jitter
        self.frame_batch_size = frame_batch_size if preprocessor.layout.cameras else None
        self.shared: SharedEncoding | None = None
        self.is_updating = False

        self._setup_model()
        network = ChunkNetwork(preprocessor.layout, net_arch, tokenizer, head, encoder)
        self.learner = network.to(self.device).train()
        self.policy = self.learner if average_rate == 1 else deepcopy(self.learner)
        self.optimizer = torch.optim.AdamW(
            self.learner.parameters(), weight_decay=weight_decay, fused=True
        )
        actor = ChunkActor(self.policy, preprocessor)
        self.actor = Policy.of(actor.spec(observation_space, action_space, execute), actor)

    @property
    def observations_per_batch(self) -> int:
        return min(self.frame_batch_size or self.batch_size, self.batch_size)

    def load_pretrained(self) -> None:
        """Give the encoders their pretrained weights, if they have any, before a new training."""
        self.learner.load_pretrained()
        self.policy.load_state_dict(self.learner.state_dict())

    def set_samples(self, samples: Samples | LazySamples, rows: np.ndarray | None = None) -> None:
        """Choose what `learn` fits: all the samples alike, or as often as `rows` lists each."""
        self._samples, self._rows = samples, np.arange(len(samples)) if rows is None else rows

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 100,
        tb_log_name: str = "",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Take so many gradient steps. `callback` sees each as a step, and no rollouts."""
        self.num_timesteps = 0 if reset_num_timesteps else self.num_timesteps
        total = self._total_timesteps = self.num_timesteps + total_timesteps
        if not self._custom_logger:
            self._logger = configure_logger(self.verbose, self.tensorboard_log, tb_log_name)
        callback = self._init_callback(callback, progress_bar)
        callback.on_training_start(locals(), globals())
        while self.num_timesteps < total:
            with self._randomness(self._n_updates):
                self._update(remaining=1 - self.num_timesteps / total)
            self.num_timesteps += 1
            if self.num_timesteps % log_interval == 0:
                self.logger.dump(self.num_timesteps)
            if not callback.on_step():
                break
        callback.on_training_end()
        return self

    def encode_share(self, update: int) -> None:
        """In a worker, draw an update's batch as the run does, and encode a share of its frames."""
        with self._randomness(update):
            self._features(self._draw(update, self.observations_per_batch))

    def _randomness(self, update: int) -> AbstractContextManager[None]:
        return own_randomness(derive_seed(self.seed or 0, Stream.UPDATE, update))

    def _update(self, remaining: float) -> None:
        if not self.learner.training:
            self.learner.train()
        self.is_updating = True
        if self.shared is not None:
            self.shared.begin(self._n_updates)
        loss = self._batch_loss(self.observations_per_batch, remaining)
        if not loss.isfinite():
            raise NonFiniteError("train/loss", self.num_timesteps + 1)

        share = self.final_rate_share + (1 - self.final_rate_share) * remaining
        share *= min((self._n_updates + 1) / (self.warmup_steps + 1), 1)
        learning_rate = self.lr_schedule(remaining) * share
        update_learning_rate(self.optimizer, learning_rate)
        self.optimizer.zero_grad()
        loss.backward()
        if self.shared is not None:
            self.shared.backward()
        self.is_updating = False
        self.optimizer.step()
        self._n_updates += 1
        if self.policy is not self.learner:
            self._average()
        self.logger.record("train/learning_rate", learning_rate)
        self.logger.record("train/loss", loss.item())

    def _draw(self, update: int, size: int) -> Samples:
        rows = self._rows[batch_indices(self.seed or 0, update, len(self._rows), size)]
        if self.shared is None or not isinstance(self._samples, LazySamples):
            return self._samples[rows]
        return self._samples.sharing_frames(rows, self.shared.share(size))

    def _batch_loss(self, size: int, remaining: float) -> Tensor:
        """Encoding frames is most of the work, so the head may draw several noises for each."""
        batch, repeats = self._draw(self._n_updates, size), self.batch_size // size
        features, chunks = self._features(batch), batch.chunks.to(self.device)
        return self.learner.head.loss(features.repeat(repeats, 1), chunks.repeat(repeats, 1, 1))

    def _features(self, batch: Samples) -> Tensor:
        layout, device, size = self.learner.layout, self.device, len(batch)
        encoded = (batch.state + self.state_noise * torch.randn_like(batch.state)).to(device)
        if layout.cameras:
            views = batch.frames.unflatten(1, (len(layout.cameras), layout.history)).unbind(1)
            seen = self.learner.encode(None, [self._augmented(x, size).to(device) for x in views])
            seen = seen if self.shared is None else self.shared.join(seen, size)
            encoded = torch.cat([encoded, seen], -1)
        features: Tensor = self.learner(
            encoded, None if batch.tasks is None else batch.tasks.to(device)
        )
        return features

    def _augmented(self, view: Tensor, size: int) -> Tensor:
        """Change each (history, H, W, 3) as one, so that no motion is made up.

        Every process draws for the whole batch of `size`, and then takes its share.
        """
        share = slice(None) if self.shared is None else self.shared.share(size)
        if self.shift:
            corners = torch.randint(2 * self.shift + 1, (size, 2))[share]
            shifted = augment.shift(view.movedim(-1, 2).flatten(1, 2), self.shift, corners)
            view = shifted.unflatten(1, (-1, 3)).movedim(2, -1).contiguous()
        if self.colour_jitter:
            draws = self.colour_jitter * (2 * torch.rand(size, 5) - 1)
            view = augment.colour_jitter(view, draws[share])
        return view

    @torch.no_grad()
    def _average(self) -> None:
        """The rate starts high, or else a short run's policy would be mostly its first weights."""
        rate = max(self.average_rate, 9 / (8 + self._n_updates))
        move = get_ema_multi_avg_fn(1 - rate)
        move(list(self.policy.parameters()), list(self.learner.parameters()), None)
        for averaged, learned in zip(self.policy.buffers(), self.learner.buffers(), strict=True):
            averaged.copy_(learned)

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
        return [
            *super()._excluded_save_params(),
            "actor",
            "learner",
            "_samples",
            "_rows",
            "preprocessor",
            "shared",
        ]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "optimizer", *["learner"] * (self.learner is not self.policy)], []
