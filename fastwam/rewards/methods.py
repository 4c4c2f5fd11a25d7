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
    score_frames,
)

Clips = Sequence[np.ndarray]  # each (T, S, S, 3) bytes
Labelled = tuple[np.ndarray, np.ndarray]  # (B, S, S, 3) bytes, and (B,) labels

_SHIFT, _NOISE = 3, 0.03


class Method(ABC):
    """A way to train a network on clips.

    Attributes:
        outputs: The network's width.
    """

    outputs = 1

    @abstractmethod
    def labelled(self, fitted: nn.Module, clips: Clips, count: int) -> Labelled:
        """Draw frames with NumPy's global generator, and label them from 0 to 1 for the goal.

        `fitted` is the model as it was before any refit.
        """

    def loss(self, model: nn.Module, clips: Clips, batch_size: int) -> Tensor:
        frames, labels = self.labelled(model, clips, batch_size)
        images = augment(frames, model)
        return self.errors(model, images, images.new_tensor(labels)).mean()

    def refit_loss(
        self, model: nn.Module, shown: Labelled, own_frames: np.ndarray, own_weight: float
    ) -> Tensor:
        """Also label as many of the agent's own frames with 0.

        Frames and their labels are blended in pairs (Zhang et al., 2018). Without that, the network
        tells the agent's successes from the videos' by any detail, and they lose their reward.
        """
        frames, known = shown
        images = augment(np.concatenate([frames, own_frames]), model)
        labels = images.new_tensor(np.r_[known, 0 * known])
        weights = images.new_tensor([1.0, own_weight]).repeat_interleave(len(frames))
        partner = torch.randperm(len(images))
        share = images.new_tensor(np.random.uniform(size=len(images)))
        images = images.lerp(images[partner], share[:, None, None, None])
        labels, weights = (x.lerp(x[partner], share) for x in (labels, weights))
        return (weights * self.errors(model, images, labels)).mean()

    def errors(self, model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        logits = model.get_submodule("network")(images)[:, 0]
        return binary_cross_entropy_with_logits(logits, labels, reduction="none")

    def reward_model(self, network: nn.Module) -> nn.Module:
        return GoalClassifier(network)

    def calibrate(self, model: nn.Module, clips: Clips) -> None:  # noqa: B027
        """Set whatever the reward needs beside the trained network."""


class Progress(Method):
    """Regress how much of its video lies before a frame."""

    def labelled(self, fitted: nn.Module, clips: Clips, count: int) -> Labelled:
        progress = _lingering(count)
        return frames_at(clips, progress), progress


class Classifier(Method):
    """Tell a video's last frame from its others, with half of each batch from either."""

    def labelled(self, fitted: nn.Module, clips: Clips, count: int) -> Labelled:
        is_last = np.arange(count) % 2
        chosen = [clips[index] for index in np.random.randint(len(clips), size=count)]
        frames = [
            clip[-1 if last else np.random.randint(len(clip) - 1)]
            for clip, last in zip(chosen, is_last, strict=True)
        ]
        return np.stack(frames), is_last


class CycleConsistency(Method):
    """Distance to the goal in an embedding that aligns videos, as in XIRL (Zakka et al., 2021)."""

    outputs = 32
    _VIDEOS = 4

    def labelled(self, fitted: nn.Module, clips: Clips, count: int) -> Labelled:
        """A refit keeps the videos' distances, and takes the agent's frames to be at the start."""
        frames = frames_at(clips, _lingering(count))
        return frames, (1 + score_frames(fitted, frames)).clip(min=0)

    def errors(self, model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        return mse_loss(1 + model(images), labels, reduction="none")

    def loss(self, model: nn.Module, clips: Clips, batch_size: int) -> Tensor:
        network = model.get_submodule("network")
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


def _lingering(count: int) -> np.ndarray:
    """Draw shares of the way as if each video lingered at the goal, where an agent is to stay."""
    return np.random.uniform(0, 1.25, count).clip(max=1)


def frames_at(clips: Clips, progress: np.ndarray) -> np.ndarray:
    """Return, for each share of the way, that frame of a random clip."""
    chosen = [clips[index] for index in np.random.randint(len(clips), size=len(progress))]
    return np.stack([c[round(p * (len(c) - 1))] for c, p in zip(chosen, progress, strict=True)])


def augment(frames: np.ndarray, network: nn.Module) -> Tensor:
    """Map (B, S, S, 3) bytes to shifted, noisy (B, 3, S, S) floats."""
    images = as_floats(random_shift(as_images(frames, network), _SHIFT))
    # One draw serves the whole batch, as drawing for each frame takes as long as the network.
    return images.add_(torch.randn_like(images[0]), alpha=_NOISE)
