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


@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("columns", [1, 8])
def test_a_narrow_product_equals_float64s_and_is_laid_out_as_a_parameter(biased, columns):
    torch.manual_seed(0)
    left, right = torch.randn(2, 32, 20), torch.randn(2, 20, columns)
    bias = torch.randn(2, 1, columns) if biased else None

    result = kernels.product(left, right, bias)

    assert_close(result, (left.double() @ right.double() + (bias if biased else 0)).float())
    assert result.is_contiguous()  # the fused optimiser takes no account of strides


@pytest.mark.parametrize(
    ("native", "width", "expected"),
    [(True, 256, torch.bfloat16), (True, 128, torch.float32), (False, 256, torch.float32)],
)
def test_auto_is_bfloat16_only_for_large_layers_on_a_processor_that_has_it(
    native, width, expected, monkeypatch
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})

    assert kernels.resolve_precision("auto", torch.device("cpu"), width**3) is expected
