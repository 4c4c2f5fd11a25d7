import numpy as np
import pytest
import torch
from matplotlib import cbook
from PIL import Image, ImageOps

from fastwam.errors import InputError
from fastwam.nn.resnet import pretrained_resnet, read_weights

IMAGENET_UNIFORMS = {652: "military uniform", 834: "suit", 457: "bow tie"}


def test_the_pretrained_resnet_knows_an_admiral(resnet18):
    weights = read_weights(resnet18)
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        portrait = np.array(ImageOps.fit(Image.open(file), (224, 224)))
    maps = pretrained_resnet(weights, stages=4)(torch.tensor(portrait).permute(2, 0, 1)[None] / 255)
    logits = maps.mean((2, 3)) @ weights["fc.weight"].T + weights["fc.bias"]
    assert logits.argmax().item() in IMAGENET_UNIFORMS


def test_other_weights_and_an_empty_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="ResNet-18 or ResNet-34"):
        pretrained_resnet({"conv1.weight": torch.zeros(1)}, stages=3)
    with pytest.raises(InputError, match=r"model\.safetensors"):
        read_weights(str(tmp_path))
