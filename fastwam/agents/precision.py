"""Picks the fastest arithmetic that the processor has."""

from functools import cache

import torch
from torch import Tensor

from fastwam.errors import InputError, suggest

# Multiplications. Below this, oneDNN's set-up and bfloat16's casts cost more than they save.
_LARGE_PRODUCT = 2**23
_NARROW = 16  # columns, which is one vector register


def has_native_bfloat16(device: torch.device) -> bool:
    cpu = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(cpu.get("avx512_bf16") or cpu.get("amx_bf16"))


def resolve_precision(name: str, device: torch.device, multiplications: int) -> torch.dtype:
    """Return the dtype that `name` asks for, given the size of a network's largest product."""
    pays = multiplications >= _LARGE_PRODUCT and has_native_bfloat16(device)
    dtypes = {"float32": torch.float32, "bfloat16": torch.bfloat16}
    dtypes["auto"] = torch.bfloat16 if pays else torch.float32
    if name not in dtypes:
        raise InputError(f"precision={name} is unknown. {suggest(name, dtypes)}")
    return dtypes[name]


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `left @ right + bias` for shapes (E, N, K), (E, K, M) and (E, 1, M)."""
    _, rows, inner = left.shape
    columns = right.shape[2]
    if left.dtype is torch.float32 and left.is_cpu:
        if columns < _NARROW <= rows:  # MKL is several times as fast at the transposed product
            return _batched(right.mT, left.mT, None if bias is None else bias.mT).mT.contiguous()
        if rows * inner * columns >= _LARGE_PRODUCT and _onednn_is_faster():
            biases = [None] * len(left) if bias is None else bias[:, 0]
            linear = torch.ops.mkldnn._linear_pointwise.default
            members = zip(left, right.mT, biases, strict=True)
            return torch.stack([linear(*member, "none", [], "") for member in members])
    return _batched(left, right, bias)


def _batched(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    return torch.bmm(left, right) if bias is None else torch.baddbmm(bias, left, right)


@cache
def _onednn_is_faster() -> bool:
    """MKL, behind `bmm`, runs at as little as half of oneDNN's speed on AMD's with AVX-512."""
    cpu = torch.cpu.get_capabilities()
    amd = bool(cpu.get("sse4a"))  # an extension that only AMD has
    return amd and bool(cpu.get("avx512_f")) and torch.backends.mkldnn.is_available()
