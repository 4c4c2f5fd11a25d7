"""A trained policy, from raw observations to actions in the env's units."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from fastwam.envs.normalize import ObservationNormalizer
from fastwam.errors import InputError


class Predictor(Protocol):
    """Anything that acts as an SB3 model does."""

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = ...,
    ) -> tuple[np.ndarray, Any]: ...


class Policy:
    """A network behind its normalizer.

    Attributes:
        observation_space: Of the env that it was trained on, wrappers included.
        action_space: Likewise.
    """

    def __init__(
        self,
        network: BasePolicy,
        normalizer: ObservationNormalizer,
        observation_space: spaces.Space[Any],
    ) -> None:
        self.network = network
        self.normalizer = normalizer
        self.observation_space = observation_space
        self.action_space = network.action_space

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, Any]:
        """Return `(action, state)` for one observation, or for a batch of them."""
        observation = self.normalizer(_checked(self.observation_space, observation))
        return self.network.predict(observation, state, episode_start, deterministic)


def _checked(space: spaces.Space[Any], obs: Any) -> Any:
    """Return `obs` in the space's dtype. A wrong shape could broadcast against the statistics."""
    if isinstance(space, spaces.Dict):
        if not isinstance(obs, Mapping) or not set(space.keys()) <= set(obs):
            raise InputError(f"The policy takes a dict with the keys {', '.join(space.keys())}.")
        return {key: _checked(part, obs[key]) for key, part in space.items()}
    if isinstance(space, spaces.Box):
        obs = np.asarray(obs, dtype=space.dtype)
        if space.shape not in (obs.shape, obs.shape[1:]):
            raise InputError(
                f"The policy takes observations of shape {space.shape}, but got {obs.shape}."
            )
    return obs
