"""Pretrained ResNets (He et al., 2016), from weights named as in timm and torchvision."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from fastwam.errors import InputError, require_extra

_WEIGHTS = "model.safetensors"
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ResNet(nn.Module):
    """The convolutions of ResNet-18 or ResNet-34, with `blocks` in each stage that is kept."""

    def __init__(self, blocks: Sequence[int]) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.stages = []
        for index, count in enumerate(blocks):
            width = 64 * 2**index
            stage = nn.Sequential(*(_Block(width, index > 0 and i == 0) for i in range(count)))
            self.add_module(f"layer{index + 1}", stage)
            self.stages.append(stage)
        self.requires_grad_(False).eval()

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, 3, H, W) in [0, 1] to the last stage's feature maps."""
        mean, std = images.new_tensor([_IMAGENET_MEAN, _IMAGENET_STD])[..., None, None]
        x = nn.functional.max_pool2d(self.bn1(self.conv1((images - mean) / std)).relu(), 3, 2, 1)
        for stage in self.stages:
            x = stage(x)
        return x

    def train(self, mode: bool = True) -> "ResNet":
        """Stay frozen, batch statistics included."""
        return super().train(False)


class _Block(nn.Module):
    def __init__(self, width: int, shrinks: bool) -> None:
        super().__init__()
        before, stride = (width // 2, 2) if shrinks else (width, 1)
        self.conv1 = nn.Conv2d(before, width, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(width), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential()
        if shrinks:
            self.downsample += nn.Sequential(
                nn.Conv2d(before, width, 1, 2, bias=False), nn.BatchNorm2d(width)
            )

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.downsample(x) + self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())))


def read_weights(source: str) -> dict[str, Tensor]:
    """Read `model.safetensors` from a folder, or else from the Hugging Face model of that name."""
    require_extra("pretrained", "huggingface_hub", "safetensors")
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    folder = Path(source).expanduser()
    try:
        return load_file(
            folder / _WEIGHTS if folder.is_dir() else hf_hub_download(source, _WEIGHTS)
        )
    except Exception as error:  # the two libraries' errors share no base class
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The encoder {source} is neither a folder nor a hub model with a readable "
            f"{_WEIGHTS}: {reason}"
        ) from error


def pretrained_resnet(weights: Mapping[str, Tensor], stages: int) -> ResNet:
    """Build the first `stages` of the network that `weights` belong to."""
    blocks = [
        sum(f"layer{stage + 1}.{block}.conv1.weight" in weights for block in range(len(weights)))
        for stage in range(stages)
    ]
    network = ResNet(blocks)
    needed = network.state_dict()
    if not all(blocks) or any(
        name not in weights or weights[name].shape != tensor.shape
        for name, tensor in needed.items()
    ):
        raise InputError("The encoder must be a ResNet-18 or ResNet-34 under timm's names.")
    network.load_state_dict({name: weights[name] for name in needed})
    return network
