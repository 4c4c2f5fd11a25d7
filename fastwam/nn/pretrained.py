"""A pretrained ResNet-18 as the encoder of a policy's frames."""

from torch import Tensor, nn

from fastwam.errors import InputError, require_count, require_number
from fastwam.nn.encoders import spatial_softmax
from fastwam.nn.resnet import ResNet, pretrained_resnet, read_weights

_BLOCKS, _STAGES = 2, 4  # of a ResNet-18


class ResNetEncoder(nn.Module):
    """The first stages of a ResNet-18, and keypoints that are learned on their features.

    Args:
        weights: A Hugging Face model or a folder. A checkpoint holds them, and needs neither.
        stages: How many to keep. Each after the first halves the feature maps.
        keypoints: Each gives a row and a column.
        frozen: False trains its convolutions too. Its batch statistics never change.
    """

    def __init__(
        self,
        weights: str = "timm/resnet18.a1_in1k",
        stages: int = 2,
        keypoints: int = 32,
        frozen: bool = True,
    ) -> None:
        super().__init__()
        require_count("encoder.keypoints", keypoints)
        require_count("encoder.stages", stages)
        require_number("encoder.stages", stages, 1, _STAGES)
        self._weights = str(weights)
        self.resnet = ResNet([_BLOCKS] * stages).requires_grad_(not frozen)
        self.keypoints = nn.Sequential(
            nn.Conv2d(32 * 2**stages, keypoints, 1), nn.GroupNorm(keypoints, keypoints)
        )

    def load_pretrained(self) -> None:
        found = pretrained_resnet(read_weights(self._weights), len(self.resnet.stages))
        if any(len(stage) != _BLOCKS for stage in found.stages):
            raise InputError(f"encoder.weights={self._weights} is not a ResNet-18.")
        self.resnet.load_state_dict(found.state_dict())

    def forward(self, frames: Tensor) -> Tensor:
        """Map (B, H, W, 3) bytes to (B, 2K) positions, each from -1 to 1."""
        return spatial_softmax(self.keypoints(self.resnet(frames.permute(0, 3, 1, 2) / 255)))
