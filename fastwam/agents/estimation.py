"""RL from frames through a state estimator, which is trained beside the policy (Ji et al., 2022).

Replay holds the estimator's output for each step, so the update sees no frames and runs compiled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional as F

from fastwam.agents.batches import storage_of
from fastwam.agents.buffers import AFTER, BEFORE, NStepBuffer
from fastwam.envs.normalize import ObservationNormalizer
from fastwam.nn import momentum_update, random_shift
from fastwam.nn.adamw import FusedAdamW
from fastwam.nn.lossless import compress_frame, decompress_frames
from fastwam.policies.sac import ESTIMATE, FastSACPolicy

if TYPE_CHECKING:
    from fastwam.agents.sac import FastSAC

_AVERAGE_MOMENTUM = 0.95
_QUADRATIC_BELOW = 0.05  # in deviations. Larger errors, as of a hidden object, count linearly.
_BATCH_SIZE = 64
_MOST_AT_ONCE = 256


class EstimateBuffer(NStepBuffer):
    """Its samples have the estimates of their frames in place of those, which it keeps losslessly.

    Attributes:
        estimates: (row, env, `BEFORE` or `AFTER`, D).
        pending: How many of the newest rows have none yet.
    """

    def __init__(self, estimate_size: int, *args: Any) -> None:
        super().__init__(*args)
        self.estimates = np.zeros((self.buffer_size, self.n_envs, 2, estimate_size), np.float32)
        self.pending = 0

    def add(self, *args: Any, **kwargs: Any) -> None:
        super().add(*args, **kwargs)
        self.pending = min(self.pending + 1, self.buffer_size)

    def with_frames(
        self, indices: np.ndarray, side: int, normalizer: ObservationNormalizer
    ) -> dict[str, Tensor]:
        """Return the observations `BEFORE` or `AFTER` some steps, with their frames."""
        return dict(super()._observe(indices, side, normalizer, {}))

    def by_age(self, ages: np.ndarray) -> np.ndarray:
        """Return the indices of the steps that have so many later ones."""
        return np.asarray((self.pos * self.n_envs - 1 - ages) % self.dones.size)

    def _observe(
        self,
        indices: np.ndarray,
        side: int,
        normalizer: ObservationNormalizer,
        replaced: Mapping[str, np.ndarray],
    ) -> dict[str, Tensor]:
        keys = (key for key, part in self.parts.items() if part.dtype != object)
        observed = {key: self._read_key(key, indices, side, normalizer, replaced) for key in keys}
        estimates = self.estimates[(*np.divmod(indices, self.n_envs), side)]
        return observed | {ESTIMATE: self.to_torch(estimates, copy=False)}

    @staticmethod
    def _compress(frame: np.ndarray) -> bytes:
        return compress_frame(frame)

    @staticmethod
    def _decompress(encoded: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        return decompress_frames(encoded.flat, shape)


class KnownStateBuffer(NStepBuffer):
    """For demonstrations, which then need no frames: the true state stands in for its estimate."""

    def __init__(self, policy: FastSACPolicy, size: int, space: spaces.Dict, *args: Any) -> None:
        values = {key: part for key, part in space.items() if key not in policy.frame_keys}
        super().__init__(size, spaces.Dict(values), *args)
        self._state_keys = policy.critic_only

    def _observe(self, *args: Any) -> dict[str, Tensor]:
        obs: dict[str, Tensor] = super()._observe(*args)
        return obs | {ESTIMATE: _state(obs, self._state_keys)}


def _state(obs: Mapping[str, Tensor], keys: Sequence[str]) -> Tensor:
    return torch.cat([obs[key].flatten(1) for key in keys], 1)


@dataclass(frozen=True)
class Estimation:
    """What `FastSAC` does for its estimator before a burst of updates."""

    policy: FastSACPolicy
    normalizer: ObservationNormalizer
    generator: np.random.Generator

    @torch.no_grad()
    def refresh(self, buffer: EstimateBuffer, old_steps: int) -> None:
        """Estimate the steps that are pending, and again so many others, which grow stale."""
        new = buffer.by_age(np.arange(buffer.pending * buffer.n_envs))
        indices = np.append(new, buffer.draw_indices(old_steps, self.generator))
        for start, side in product(range(0, len(indices), _MOST_AT_ONCE), (BEFORE, AFTER)):
            some = indices[start : start + _MOST_AT_ONCE]
            estimates = self.policy.latent(buffer.with_frames(some, side, self.normalizer))
            buffer.estimates[(*np.divmod(some, buffer.n_envs), side)] = estimates.cpu().numpy()
        buffer.pending = 0

    @torch.enable_grad()
    def train(
        self, buffer: EstimateBuffer, optimizer: FusedAdamW, learning_rate: float, shift: int
    ) -> float:
        """Regress the estimator on the keys that only the critics see, and return the loss.

        The batch leans to recent steps, which have what the policy has only just learned to do.
        """
        policy = self.policy
        ages = buffer.size() * buffer.n_envs * self.generator.random(_BATCH_SIZE) ** 2
        obs = buffer.with_frames(buffer.by_age(ages.astype(int)), BEFORE, self.normalizer)
        obs |= {key: random_shift(obs[key], shift) for key in policy.frame_keys if shift}
        state = _state(obs, policy.critic_only)
        loss = F.smooth_l1_loss(policy.estimator(obs), state, beta=_QUADRATIC_BELOW)
        optimizer.step(torch.autograd.grad(loss, optimizer.params), learning_rate)
        momentum_update(policy.estimator_average, policy.estimator, _AVERAGE_MOMENTUM)
        return loss.item()


def estimate_for_updates(agent: "FastSAC", count: int, learning_rate: float) -> None:
    """Give the buffer estimates for the next `count` updates, and then train the estimator."""
    settings, buffer = agent.encoder_settings, storage_of(agent.replay_buffer)
    normalizer = ObservationNormalizer.of(agent.get_vec_normalize_env())
    estimation = Estimation(agent.policy, normalizer, agent._batch_rng)
    estimation.refresh(buffer, old_steps=count // 2)
    rate = settings.encoder_rate_share * learning_rate
    for update in range(agent._n_updates, agent._n_updates + count):
        if update % settings.estimator_delay == 0:
            loss = estimation.train(buffer, agent.encoder_optimizer, rate, settings.shift)
            agent.logger.record("train/estimator_loss", loss)
