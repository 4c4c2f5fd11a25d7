"""Picks the fastest arithmetic that the processor has."""

from functools import cache

import torch
from torch import Tensor

from fastwam.errors import InputError, suggest

_LARGE_PRODUCT = 2**23  # multiplications; below this, oneDNN's set-up costs more than it saves


def resolve_precision(name: str, device: torch.device) -> torch.dtype:
    """Return the dtype that `name` asks for. Emulated bfloat16 is slower than float32."""
    cpu = torch.cpu.get_capabilities()
    native = device.type == "cpu" and (cpu.get("avx512_bf16") or cpu.get("amx_bf16"))
    dtypes = {"float32": torch.float32, "bfloat16": torch.bfloat16}
    dtypes["auto"] = torch.bfloat16 if native else torch.float32
    if name not in dtypes:
        raise InputError(f"precision={name} is unknown. {suggest(name, dtypes)}")
    return dtypes[name]


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `left @ right + bias` for shapes (E, N, K), (E, K, M) and (E, 1, M)."""
    large = left.shape[1] * left.shape[2] * right.shape[2] >= _LARGE_PRODUCT
    if large and left.dtype is torch.float32 and left.is_cpu and _onednn_is_faster():
        biases = [None] * len(left) if bias is None else bias[:, 0]
        linear = torch.ops.mkldnn._linear_pointwise.default
        members = zip(left, right.mT, biases, strict=True)
        return torch.stack([linear(*member, "none", [], "") for member in members])
    return torch.bmm(left, right) if bias is None else torch.baddbmm(bias, left, right)


@cache
def _onednn_is_faster() -> bool:
    """MKL, behind `bmm`, runs at half of oneDNN's speed on AMD's processors with AVX-512."""
    cpu = torch.cpu.get_capabilities()
    amd = bool(cpu.get("sse4a"))  # an extension that only AMD has
    return amd and bool(cpu.get("avx512_f")) and torch.backends.mkldnn.is_available()
