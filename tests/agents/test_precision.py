import pytest
import torch

from fastwam.agents.precision import resolve_precision


@pytest.mark.parametrize(
    ("native", "width", "can_compile", "expected"),
    [
        (True, 256, False, torch.bfloat16),
        (True, 128, False, torch.float32),
        (True, 256, True, torch.float32),
        (True, 512, True, torch.bfloat16),
        (False, 512, False, torch.float32),
    ],
)
def test_auto_is_bfloat16_only_for_large_layers_on_a_processor_that_has_it(
    native, width, can_compile, expected, monkeypatch
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})

    assert resolve_precision("auto", torch.device("cpu"), width**3, can_compile) is expected
