import numpy as np
import pytest
import torch
from gymnasium import spaces

from fastwam.config.settings import ComputeSettings
from fastwam.training.devices import suits_gpu

STATE = spaces.Box(-1, 1, (39,))
FRAMES = spaces.Dict(state=STATE, image=spaces.Box(0, 255, (84, 84, 3), np.uint8))


@pytest.mark.parametrize(
    ("algo", "observations", "expected"),
    [
        ({"batch_size": 128, "net_arch": [128, 128]}, STATE, False),
        ({"batch_size": 256, "net_arch": [256, 256]}, STATE, True),
        ({"batch_size": 64, "policy_kwargs": {"net_arch": [64, 64]}}, STATE, False),
        ({"batch_size": 64, "policy_kwargs": {"net_arch": [64, 64]}}, FRAMES, True),
        (
            {"batch_size": 64, "policy_kwargs": {"net_arch": {"pi": [8], "qf": [512] * 2}}},
            STATE,
            True,
        ),
    ],
)
def test_only_large_networks_and_frames_go_to_a_gpu(algo, observations, expected):
    assert suits_gpu(algo, observations) is expected


def test_an_apple_gpu_is_accepted_where_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert ComputeSettings(None, 0, 1, "mps").device == "mps"
