"""A fitted reward model, and the folder that stores it."""

import hashlib
import os
import zipfile
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn

from fastwam.data.readers.checks import reading
from fastwam.errors import InputError
from fastwam.nn.encoders import ConvEncoder
from fastwam.nn.resnet import ResNet
from fastwam.rewards.methods import METHODS, Method
from fastwam.rewards.regions import RegionVote
from fastwam.rewards.views import SeveralViews
from fastwam.runs.files import read_json, write_json
from fastwam.runs.seeds import own_randomness
from fastwam.runs.tensors import read_tensors, write_tensors

FORMAT_VERSION = 3
MANIFEST, _WEIGHTS, _VIDEOS = "reward.json", "weights.pt", "videos.npz"
_WIDTH = 64


@dataclass(frozen=True)
class RewardSpec:
    """What a reward model is, and what it was shown.

    Attributes:
        method: A key of `METHODS`.
        size: The side of its square frames.
        resnet: The blocks in each stage of a pretrained encoder, or None for the small one.
        resolution: The (width, height) that its frames were resized from.
        camera: The name of the camera that recorded them, if known.
        draft: Whether they were drawn in draft quality, if known.
        task: Likewise.
        regions: Each region of `camera`'s frame gives a verdict. Format 1 has no such models.
        further_cameras: Those whose frames stand to the right of `camera`'s. New in format 3.
    """

    method: str
    size: int
    resnet: list[int] | None
    resolution: list[int]
    camera: str | None = None
    draft: bool | None = None
    task: str | None = None
    regions: bool = False
    further_cameras: list[str] = field(default_factory=list)

    @property
    def views(self) -> int:
        return 1 + len(self.further_cameras)

    def build(self, resnet: ResNet | None = None) -> nn.Module:
        """Return the model, with new weights apart from `resnet`'s."""
        first = RegionVote(self.size) if self.regions else self._whole_frame_model(resnet)
        further = [self._whole_frame_model(deepcopy(resnet)) for _ in self.further_cameras]
        start = METHODS[self.method].start
        return SeveralViews([first, *further], self.size, start) if further else first

    def _whole_frame_model(self, resnet: ResNet | None) -> nn.Module:
        method, shape = METHODS[self.method], (3, self.size, self.size)
        encoder: list[nn.Module] = [ConvEncoder(shape, _WIDTH)]
        if self.resnet is not None:
            resnet = resnet or ResNet(self.resnet)
            places = resnet(torch.zeros(1, *shape)).numel()
            encoder = [resnet, nn.Flatten(), nn.Linear(places, _WIDTH), nn.LayerNorm(_WIDTH)]
        head = nn.Linear(_WIDTH, method.outputs)
        return method.reward_model(nn.Sequential(*encoder, nn.ReLU(), head))


@dataclass(frozen=True)
class FittedReward:
    """A model with the videos that it is refitted on."""

    spec: RewardSpec
    model: nn.Module
    clips: list[np.ndarray]

    @property
    def method(self) -> Method:
        return METHODS[self.spec.method]

    @property
    def can_refit(self) -> bool:
        """Release 0.1.0 stored only the videos' first frames for `tcc` and `classifier`."""
        return any(len(clip) > 1 for clip in self.clips)

    def digest(self) -> str:
        """Return a SHA-256 of the weights as they are now."""
        weights = b"".join(t.cpu().numpy().tobytes() for t in self.model.state_dict().values())
        return hashlib.sha256(weights).hexdigest()

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        write_tensors(folder / _WEIGHTS, self.model.state_dict())
        np.savez_compressed(folder / _VIDEOS, *self.clips)
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **asdict(self.spec)})

    @classmethod
    def load(cls, folder: Path) -> "FittedReward":
        if not (folder / MANIFEST).exists():
            raise InputError(f"{folder} has no {MANIFEST}. `fastwam reward` fits a reward model.")
        content = read_json(folder / MANIFEST)
        with reading(folder / MANIFEST), own_randomness(0):
            if (version := content.pop("format_version")) > FORMAT_VERSION:
                raise InputError(
                    f"The reward model {folder} has format {version}. Upgrade fastwam."
                )
            spec = RewardSpec(**content)
            model = spec.build().eval()
        with reading(folder / _WEIGHTS), zipfile.ZipFile(folder / _WEIGHTS) as archive:
            if archive.testzip() is not None:  # PyTorch writes checksums, and never reads them
                raise InputError(f"{folder / _WEIGHTS} is damaged: it is not as it was saved.")
            model.load_state_dict(read_tensors(folder / _WEIGHTS))
        with reading(folder / _VIDEOS), np.load(folder / _VIDEOS) as videos:
            return cls(spec, model, list(videos.values()))


def load_reward(path: str | os.PathLike[str]) -> nn.Module:
    """Load the model that `fastwam reward` wrote. Its frames' size is in `reward.json`."""
    return FittedReward.load(Path(path).expanduser()).model
