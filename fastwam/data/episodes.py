"""Recorded experience, one episode at a time."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Episode:
    """T steps. `action[key][t]` was taken in `state[key][t]`, and each array is (T, D)."""

    action: dict[str, np.ndarray]
    state: dict[str, np.ndarray]
