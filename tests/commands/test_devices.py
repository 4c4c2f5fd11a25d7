import torch

from fastwam.config.settings import ComputeSettings


def test_an_apple_gpu_is_accepted_where_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert ComputeSettings(None, 0, 1, "mps").device == "mps"
