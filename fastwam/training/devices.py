"""Decides what `device=auto` means for an RL agent."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

# Multiplications in one batch's pass through one network. Below this, a CPU makes a whole update in
# a few milliseconds, about the time that a GPU's kernels take to be launched one by one.
_LEAST_GPU_WORK = 10_000_000


def suits_gpu(algo: Mapping[str, Any], observations: spaces.Space[Any]) -> bool:
    parts = observations.values() if isinstance(observations, spaces.Dict) else [observations]
    if any(is_image_space(part) for part in parts):
        return True
    widths = algo.get("net_arch") or (algo.get("policy_kwargs") or {}).get("net_arch") or []
    networks = widths.values() if isinstance(widths, Mapping) else [widths]
    inputs = spaces.flatdim(observations)
    weights = max(sum(a * b for a, b in pairwise([inputs, *hidden])) for hidden in networks)
    return bool(algo.get("batch_size", 1) * weights >= _LEAST_GPU_WORK)
