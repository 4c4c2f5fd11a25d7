"""Spaces in float32, in words, and as JSON, so that a policy loads without its simulator."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from fastwam.errors import InputError


class SpacesOnlyEnv(gym.Env[Any, Any]):
    """Stands in for an env where SB3 wants one only to read its spaces."""

    def __init__(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> None:
        self.observation_space = observation_space
        self.action_space = action_space


def as_float32(space: spaces.Space[Any]) -> spaces.Space[Any]:
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: as_float32(part) for key, part in space.items()})
    if isinstance(space, spaces.Box) and space.dtype != np.uint8:  # bytes are images
        with np.errstate(over="ignore"):  # bounds past float32's range become infinite
            return spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32))
    return space


def cast(space: spaces.Space[Any], obs: Any) -> Any:
    """Return a copy of an observation, or of a batch of them, in the dtypes of `space`."""
    if isinstance(space, spaces.Dict):
        return {key: cast(part, obs[key]) for key, part in space.items()}
    return (
        np.array(obs, dtype=space.dtype) if np.ndim(obs) or isinstance(space, spaces.Box) else obs
    )


def space_to_json(space: spaces.Space[Any]) -> dict[str, Any]:
    match space:
        case spaces.Box():
            low, high = _bound_to_json(space.low), _bound_to_json(space.high)
            dtype, shape = str(space.dtype), list(space.shape)
            return {"type": "Box", "dtype": dtype, "shape": shape, "low": low, "high": high}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"type": "MultiDiscrete", "nvec": space.nvec.tolist()}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Dict():
            return {"type": "Dict", "parts": {k: space_to_json(v) for k, v in space.items()}}
    raise InputError(f"Stable-Baselines3 cannot learn on the space {space}.")


def space_from_json(content: Mapping[str, Any]) -> spaces.Space[Any]:
    match content["type"]:
        case "Box":
            dtype = np.dtype(content["dtype"])
            low, high = (
                np.resize(np.array(content[bound], np.float64), content["shape"]).astype(dtype)
                for bound in ("low", "high")
            )
            return spaces.Box(low, high, dtype=dtype.type)
        case "Discrete":
            return spaces.Discrete(content["n"], start=content["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(content["nvec"])
        case "MultiBinary":
            return spaces.MultiBinary(content["n"])
    return spaces.Dict([(key, space_from_json(part)) for key, part in content["parts"].items()])


def describe(space: spaces.Space[Any]) -> str:
    """Describe what a network depends on: kinds and sizes, without bounds."""
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {describe(part)}" for key, part in space.items()) + "}"
    return f"Box{space.shape}" if isinstance(space, spaces.Box) else str(space)


def _bound_to_json(bound: np.ndarray) -> list[float | str]:
    """List a bound's values, or one if all are equal. JSON has no infinity, so that is text."""
    values = bound.ravel()[:1] if np.unique(bound).size == 1 else bound.ravel()
    return [value if np.isfinite(value) else str(value) for value in values.tolist()]


def describe_spaces(holder: Any) -> str:
    """Describe the spaces of an env or of a policy."""
    return f"{describe(holder.observation_space)} to {describe(holder.action_space)}"
