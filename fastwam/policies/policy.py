"""A trained policy, from raw observations to actions in the robot's units."""

from typing import Any, Protocol

import numpy as np
import torch
from gymnasium import spaces

from fastwam.data.episodes import Arrays
from fastwam.errors import InputError
from fastwam.policies.actors import Actor, StepActor
from fastwam.policies.codec import resize_frames
from fastwam.policies.spec import Spec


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
    """Maps observations to chunks of actions, and keeps no state. RL's chunks have one action.

    An observation is a dict with the spec's inputs. Where those are vectors, it may also be one
    array with them side by side.

    Attributes:
        observation_space: Of the env that it was trained on, wrappers included.
        action_space: Likewise.
    """

    def __init__(self, spec: Spec, actor: Actor) -> None:
        self.spec, self.actor = spec, actor
        self.observation_space, self.action_space = spec.observation_space, spec.action_space

    def chunks(self, observation: Any, deterministic: bool = True) -> np.ndarray:
        """Return whole chunks: (H, A) for one observation, or (B, H, A) for a batch."""
        inputs, is_batch = self.spec.read(observation)
        chunks = self._chunks(inputs, deterministic)
        return chunks if is_batch else chunks[0]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, Any]:
        """Return `(action, state)` for one observation, or for a batch of them.

        Pass `state` back in to go on with the same chunk.
        """
        inputs, is_batch = self.spec.read(observation)
        if isinstance(self.actor, StepActor) and self.actor.remembers:
            actions, state = self.actor.recall(inputs, state, episode_start, deterministic)
        elif self.spec.execute == 1:
            actions, state = self._chunks(inputs, deterministic)[:, 0], None
        else:
            actions, state = self._next_in_chunk(inputs, state, episode_start, deterministic)
        actions = actions.reshape(len(actions), *self.action_space.shape or ())
        return actions if is_batch else actions.squeeze(0), state

    def _next_in_chunk(
        self, inputs: Arrays, state: Any, episode_start: np.ndarray | None, deterministic: bool
    ) -> tuple[np.ndarray, Any]:
        """`state` is each env's actions, (N, execute, A), and how many of them it has taken."""
        count, execute = len(next(iter(inputs.values()))), self.spec.execute
        if state is None:
            size = spaces.flatdim(self.action_space)
            state = np.zeros((count, execute, size), np.float32), np.full(count, execute)
        pending, taken = state[0].copy(), state[1].copy()
        if len(taken) != count:
            raise InputError(
                f"The state is for {len(taken)} envs, but the observation for {count}."
            )
        stale = (taken >= execute) | (episode_start is not None and np.asarray(episode_start, bool))
        if stale.any():
            chunks = self._chunks({key: x[stale] for key, x in inputs.items()}, deterministic)
            pending[stale], taken[stale] = chunks[:, :execute], 0
        return pending[np.arange(count), taken], (pending, taken + 1)

    def _chunks(self, inputs: Arrays, deterministic: bool) -> np.ndarray:
        for key in self.spec.cameras:
            inputs[key] = resize_frames(inputs[key], (self.spec.inputs[key].shape or ())[0])
        tensors = {key: torch.from_numpy(x).to(self.actor.device) for key, x in inputs.items()}
        with torch.inference_mode():
            chunks = self.actor.untransform(
                self.actor(tensors, deterministic).cpu().numpy(), inputs
            )
        if isinstance(space := self.action_space, spaces.Box):
            chunks = np.minimum(np.maximum(chunks, space.low.ravel()), space.high.ravel())
        return chunks
