"""The ways to learn a reward from videos. Each is a loss, and a way to read the network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from fastwam.rewards.augment import AdversarialNoise, augment, swap_patches
from fastwam.rewards.models import (
    DistanceToGoal,
    GoalClassifier,
    as_floats,
    as_images,
    score_frames,
)
from fastwam.rewards.regions import RegionVote

Clips = Sequence[np.ndarray]  # each (T, S, S, 3) bytes
Labelled = tuple[np.ndarray, np.ndarray]  # (B, S, S, 3) bytes, and (B,) labels

AT_GOAL = 0.4  # of the frames drawn; with fewer, an agent that succeeds outweighs them


class Method(ABC):
    """A way to train a network on clips.

    Attributes:
        outputs: The network's width.
        start: The reward where a task starts, which is 1 less than at its goal.
    """

    outputs, start = 1, 0.0

    @abstractmethod
    def labelled(
        self, fitted: nn.Module, clips: Clips, count: int, at_goal: float, rng: Generator
    ) -> Labelled:
        """Draw frames, and label them from 0 to 1 for the goal.

        `fitted` is the model as it was before any refit. `at_goal` is the share of last frames,
        where the method leaves that open.
        """

    def loss(self, model: nn.Module, clips: Clips, batch_size: int, rng: Generator) -> Tensor:
        frames, labels = self.labelled(model, clips, batch_size, AT_GOAL, rng)
        images = augment(frames, model, rng)
        return self.errors(model, images, images.new_tensor(labels)).mean()

    def refit_loss(
        self,
        model: nn.Module,
        videos: Labelled,
        own: Labelled,
        own_weight: float,
        noise: AdversarialNoise,
        rng: Generator,
    ) -> Tensor:
        """Learn from as many of the agent's own frames as of the videos'.

        Frames and their labels are blended in pairs (Zhang et al., 2018). Without that, the network
        tells the agent's successes from the videos' by any detail, and they lose their reward.
        """
        frames, known = (np.concatenate(pair) for pair in zip(videos, own, strict=True))
        if not isinstance(model, RegionVote):
            frames = swap_patches(frames, rng)
        alone, share = np.eye(len(frames)), rng.uniform(size=(len(frames), 1))
        blend = share * alone + (1 - share) * rng.permutation(alone)
        is_own = blend @ (np.arange(len(frames)) >= len(frames) // 2)
        images = noise.apply(augment(frames, model, rng, blend), 2 * is_own - 1)
        labels = images.new_tensor(blend @ known)
        weights = images.new_tensor(1 + (own_weight - 1) * is_own)
        return (weights * self.errors(model, images, labels)).mean()

    def errors(self, model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        logits = model.get_submodule("network")(images)
        each = labels[:, None].expand_as(logits)  # a network may have a logit for each region
        return binary_cross_entropy_with_logits(logits, each, reduction="none").mean(1)

    def reward_model(self, network: nn.Module) -> nn.Module:
        return GoalClassifier(network)

    def calibrate(self, model: nn.Module, clips: Clips) -> None:  # noqa: B027
        """Set whatever the reward needs beside the trained network."""


class Progress(Method):
    """Regress how much of its video lies before a frame."""

    def labelled(
        self, fitted: nn.Module, clips: Clips, count: int, at_goal: float, rng: Generator
    ) -> Labelled:
        progress = _lingering(count, at_goal, rng)
        return frames_at(clips, progress, rng), progress


class Classifier(Method):
    """Tell a video's last frame from its others, with half of each batch from either."""

    def labelled(
        self, fitted: nn.Module, clips: Clips, count: int, at_goal: float, rng: Generator
    ) -> Labelled:
        is_last = np.arange(count) % 2
        chosen = [clips[index] for index in rng.integers(len(clips), size=count)]
        frames = [
            clip[-1 if last else rng.integers(len(clip) - 1)]
            for clip, last in zip(chosen, is_last, strict=True)
        ]
        return np.stack(frames), is_last


class CycleConsistency(Method):
    """Distance to the goal in an embedding that aligns videos, as in XIRL (Zakka et al., 2021)."""

    outputs, start = 32, -1.0
    _VIDEOS = 4

    def labelled(
        self, fitted: nn.Module, clips: Clips, count: int, at_goal: float, rng: Generator
    ) -> Labelled:
        """A refit keeps the videos' distances, and takes the agent's frames to be at the start."""
        frames = frames_at(clips, _lingering(count, at_goal, rng), rng)
        return frames, (1 + score_frames(fitted, frames)).clip(min=0)

    def errors(self, model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        return mse_loss(1 + model(images), labels, reduction="none")

    def loss(self, model: nn.Module, clips: Clips, batch_size: int, rng: Generator) -> Tensor:
        network = model.get_submodule("network")
        chosen = rng.permutation(len(clips))[: self._VIDEOS]
        times = rng.uniform(size=(len(chosen), batch_size // len(chosen)))
        frames = [frames_at([clips[i]], row, rng) for i, row in zip(chosen, times, strict=True)]
        embeddings = network(augment(np.concatenate(frames), network, rng)).view(*times.shape, -1)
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


def _lingering(count: int, at_goal: float, rng: Generator) -> np.ndarray:
    """Draw shares of the way as if each video lingered at the goal, where an agent is to stay."""
    return (rng.uniform(size=count) / (1 - at_goal)).clip(max=1)


def frames_at(clips: Clips, progress: np.ndarray, rng: Generator) -> np.ndarray:
    """Return, for each share of the way, that frame of a random clip."""
    chosen = [clips[index] for index in rng.integers(len(clips), size=len(progress))]
    return np.stack([c[round(p * (len(c) - 1))] for c, p in zip(chosen, progress, strict=True)])
