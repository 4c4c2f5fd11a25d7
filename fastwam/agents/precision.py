"""Picks the arithmetic of the update."""

import torch

from fastwam.errors import InputError, suggest

# Multiplications in a network's largest product, from which a native bfloat16 in PyTorch is the
# faster: than PyTorch's own float32, and than the compiled update. The second is an estimate.
_BEATS_FLOAT32 = 2**23
_BEATS_COMPILED = 2**26


def has_native_bfloat16(device: torch.device) -> bool:
    cpu = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(cpu.get("avx512_bf16") or cpu.get("amx_bf16"))


def resolve_precision(
    name: str, device: torch.device, multiplications: int, can_compile: bool
) -> torch.dtype:
    """Return the dtype that `name` asks for, given the size of a network's largest product."""
    least = _BEATS_COMPILED if can_compile else _BEATS_FLOAT32
    pays = multiplications >= least and has_native_bfloat16(device)
    dtypes = {"float32": torch.float32, "bfloat16": torch.bfloat16}
    dtypes["auto"] = torch.bfloat16 if pays else torch.float32
    if name not in dtypes:
        raise InputError(f"precision={name} is unknown. {suggest(name, dtypes)}")
    return dtypes[name]
