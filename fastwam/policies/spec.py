"""What a policy takes and gives, and the check of an observation against that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from fastwam.data.episodes import Arrays
from fastwam.envs.normalize import FLAT_KEY
from fastwam.errors import InputError


@dataclass(frozen=True)
class Spec:
    """A policy's interface.

    Attributes:
        observation_space: Of the env that it was trained on, wrappers included, or of its data.
        action_space: Likewise. Actions are clipped to it.
        inputs: The parts of an observation that it reads. A plain array is under `state`.
        execute: How many of a chunk's actions are taken before the next chunk.
        cameras: The inputs that take frames of any size, which are then resized.
    """

    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    inputs: dict[str, spaces.Space[Any]]
    execute: int = 1
    cameras: tuple[str, ...] = ()

    def read(self, observation: Any) -> tuple[Arrays, bool]:
        """Return each input as a batch, and whether they came as one."""
        given = dict(observation) if isinstance(observation, Mapping) else {FLAT_KEY: observation}
        vectors = {key: part for key, part in self.inputs.items() if key not in self.cameras}
        is_joined = FLAT_KEY in given and not vectors.keys() <= given.keys()
        if is_joined and all(len(part.shape or ()) == 1 for part in vectors.values()):
            ends = np.cumsum([spaces.flatdim(part) for part in vectors.values()])
            flat = self._checked(FLAT_KEY, given[FLAT_KEY], spaces.Box(0, 1, (int(ends[-1]),)))
            given |= dict(zip(vectors, np.split(flat, ends[:-1], axis=-1), strict=True))
        if missing := [key for key in self.inputs if key not in given]:
            raise InputError(f"The observation lacks {', '.join(missing)}.")

        arrays = {key: self._checked(key, given[key], part) for key, part in self.inputs.items()}
        leading = {x.shape[: x.ndim - len(self.inputs[k].shape or ())] for k, x in arrays.items()}
        if len(leading) > 1:
            raise InputError(f"The observation's keys differ in their batch size: {leading}.")
        is_batch = bool(leading.pop())
        return arrays if is_batch else {key: x[None] for key, x in arrays.items()}, is_batch

    def _checked(self, key: str, value: Any, space: spaces.Space[Any]) -> np.ndarray:
        """A wrong shape could broadcast against the statistics, and a cast could hide a fault."""
        shape = space.shape or ()
        array = np.atleast_1d(value) if shape else np.asarray(value)
        wanted = (*array.shape[-3:-1], 3) if key in self.cameras and array.ndim >= 3 else shape
        if array.dtype.kind not in "biuf" or wanted not in (array.shape, array.shape[1:]):
            got = f"{array.shape} {array.dtype}"
            raise InputError(f"The policy takes {key} of shape {shape}, but got {got}.")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise InputError(f"The observation's {key} holds a NaN or an infinity.")
        if len(shape) == 3 and space.dtype == np.uint8 != array.dtype:
            low, high = array.min(), array.max()
            if low < 0 or high > 255 or 0 < high <= 1:
                span = f"{low:g} to {high:g}"
                raise InputError(f"The policy takes {key} from 0 to 255, but it runs from {span}.")
        return np.array(array, space.dtype)
