import pytest
import torch
from torch.testing import assert_close

from fastwam.agents import kernels


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="PyTorch has no oneDNN.")
@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_large_product_through_onednn_equals_float64s(biased, transposed, monkeypatch):
    monkeypatch.setattr(kernels, "_onednn_is_faster", lambda: True)
    monkeypatch.delattr(torch, "baddbmm")
    monkeypatch.delattr(torch, "bmm")
    torch.manual_seed(0)
    left, right = torch.randn(2, 256, 256), torch.randn(2, 256, 130)
    left = left.mT if transposed else left
    bias = torch.randn(2, 1, 130) if biased else None

    expected = left.double() @ right.double() + (bias if biased else 0)
    assert_close(kernels.product(left, right, bias), expected.float(), rtol=0, atol=1e-4)
