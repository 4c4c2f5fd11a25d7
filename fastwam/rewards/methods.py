"""The ways to learn a reward from videos. Each is a loss, and a way to read the network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from fastwam.nn.augment import random_shift
from fastwam.rewards.models import (
    DistanceToGoal,
    GoalClassifier,
    as_floats,
    as_images,
)

Clips = Sequence[np.ndarray]  # each (T, S, S, 3) bytes

_SHIFT, _NOISE = 3, 0.03


class Method(ABC):
    """A way to train a network on clips.

    Attributes:
        outputs: The network's width.
        refits: Whether the model goes on learning from the agent's frames.
    """

    outputs = 1
    refits = False

    @abstractmethod
    def loss(self, network: nn.Module, clips: Clips, batch_size: int) -> Tensor:
        """Draw a batch with NumPy's global generator, and return its loss."""

    def reward_model(self, network: nn.Module) -> nn.Module:
        return GoalClassifier(network)

    def calibrate(self, model: nn.Module, clips: Clips) -> None:  # noqa: B027
        """Set whatever the reward needs beside the trained network."""


class Progress(Method):
    """Regress how much of its video lies before a frame."""

    refits = True

    def loss(self, network: nn.Module, clips: Clips, batch_size: int) -> Tensor:
        frames, progress = self._draw(clips, batch_size)
        logits = network(augment(frames, network))[:, 0]
        return binary_cross_entropy_with_logits(logits, logits.new_tensor(progress))

    def refit_loss(
        self, network: nn.Module, clips: Clips, own_frames: np.ndarray, own_weight: float
    ) -> Tensor:
        """Also count the agent's own frames as no progress.

        Frames and their labels are blended in pairs (Zhang et al., 2018). Without that, the network
        tells the agent's successes from the videos' by any detail, and they lose their reward.
        """
        frames, progress = self._draw(clips, len(own_frames))
        images = augment(np.concatenate([frames, own_frames]), network)
        labels = images.new_tensor(np.r_[progress, 0 * progress])
        weights = images.new_tensor([1.0, own_weight]).repeat_interleave(len(frames))
        partner = torch.randperm(len(images))
        share = images.new_tensor(np.random.uniform(size=len(images)))
        images = images.lerp(images[partner], share[:, None, None, None])
        labels, weights = (x.lerp(x[partner], share) for x in (labels, weights))
        return binary_cross_entropy_with_logits(network(images)[:, 0], labels, weights)

    def _draw(self, clips: Clips, count: int) -> tuple[np.ndarray, np.ndarray]:
        # An agent is to stay at the goal, so each video is drawn as if it lingered there.
        progress = np.random.uniform(0, 1.25, count).clip(max=1)
        return frames_at(clips, progress), progress


class Classifier(Method):
    """Tell a video's last frame from its others, with half of each batch from either."""

    def loss(self, network: nn.Module, clips: Clips, batch_size: int) -> Tensor:
        is_last = np.arange(batch_size) % 2
        chosen = [clips[index] for index in np.random.randint(len(clips), size=batch_size)]
        frames = [
            clip[-1 if last else np.random.randint(len(clip) - 1)]
            for clip, last in zip(chosen, is_last, strict=True)
        ]
        logits = network(augment(np.stack(frames), network))[:, 0]
        return binary_cross_entropy_with_logits(logits, logits.new_tensor(is_last))


class CycleConsistency(Method):
    """Distance to the goal in an embedding that aligns videos, as in XIRL (Zakka et al., 2021)."""

    outputs = 32
    _VIDEOS = 4

    def loss(self, network: nn.Module, clips: Clips, batch_size: int) -> Tensor:
        chosen = np.random.permutation(len(clips))[: self._VIDEOS]
        times = np.random.uniform(size=(len(chosen), batch_size // len(chosen)))
        frames = [frames_at([clips[i]], row) for i, row in zip(chosen, times, strict=True)]
        embeddings = network(augment(np.concatenate(frames), network)).view(*times.shape, -1)
        return cycle_loss(embeddings, embeddings.new_tensor(times))

    def reward_model(self, network: nn.Module) -> nn.Module:
        return DistanceToGoal(network, torch.zeros(self.outputs))

    @torch.no_grad()
    def calibrate(self, model: nn.Module, clips: Clips) -> None:
        assert isinstance(model, DistanceToGoal)
        first, last = (
            model.network(as_floats(as_images(np.stack([clip[end] for clip in clips]), model)))
            for end in (0, -1)
        )
        model.goal_emb = last.mean(0)
        model.distance_scale = 1 / (first - model.goal_emb).norm(dim=-1).mean()


METHODS: dict[str, Method] = {
    "progress": Progress(),
    "tcc": CycleConsistency(),
    "classifier": Classifier(),
}


def cycle_loss(embeddings: Tensor, times: Tensor, temperature: float = 0.1) -> Tensor:
    """Go from each frame to its soft nearest neighbour in the next video and back.

    The loss is the squared error of the time at which that arrives. `embeddings` are (V, T, D) and
    `times` (V, T).
    """

    def nearness(queries: Tensor, keys: Tensor) -> Tensor:
        distances = (queries[:, :, None] - keys[:, None]).square().mean(-1)
        return (-distances / temperature).softmax(-1)

    others = embeddings.roll(1, 0)
    neighbours = nearness(embeddings, others) @ others
    arrival = nearness(neighbours, embeddings) @ times[..., None]
    return mse_loss(arrival[..., 0], times)


def frames_at(clips: Clips, progress: np.ndarray) -> np.ndarray:
    """Return, for each share of the way, that frame of a random clip."""
    chosen = [clips[index] for index in np.random.randint(len(clips), size=len(progress))]
    return np.stack([c[round(p * (len(c) - 1))] for c, p in zip(chosen, progress, strict=True)])


def augment(frames: np.ndarray, network: nn.Module) -> Tensor:
    """Map (B, S, S, 3) bytes to shifted, noisy (B, 3, S, S) floats."""
    images = as_floats(random_shift(as_images(frames, network), _SHIFT))
    # One draw serves the whole batch, as drawing for each frame takes as long as the network.
    return images.add_(torch.randn_like(images[0]), alpha=_NOISE)
