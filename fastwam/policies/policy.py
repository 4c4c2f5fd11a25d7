"""A trained policy, from raw observations to actions in the robot's units."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from gymnasium import spaces

from fastwam.data.episodes import Arrays
from fastwam.data.footage import resize_frames
from fastwam.data.tasks import find_task
from fastwam.errors import InputError, suggest
from fastwam.policies.actors import Actor, StepActor
from fastwam.policies.spec import TASK_INDEX, Spec
from fastwam.policies.stepping import take_step
from fastwam.policies.watch import Watch


class Predictor(Protocol):
    """Anything that acts as an SB3 model does."""

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = ...,
    ) -> tuple[np.ndarray, Any]: ...


@dataclass(eq=False, repr=False)
class Policy:
    """Maps observations to chunks of actions, and keeps no state. RL's chunks have one action.

    An observation is a dict with the spec's inputs. Where those are vectors, it may also be one
    array with them side by side.

    Attributes:
        watch: Counts the actions that are clipped.
        task: The index of the task that it has been told.
        delay: Makes `predict` act as if each answer took so many steps.
    """

    spec: Spec
    actor: Actor
    watch: Watch
    task: int | None = None
    delay: int = 0

    @classmethod
    def of(cls, spec: Spec, actor: Actor, quiet: bool = True) -> "Policy":
        return cls(spec, actor, Watch(spec, quiet))

    @property
    def observation_space(self) -> spaces.Space[Any]:
        """That of the env that it was trained on, wrappers included."""
        return self.spec.observation_space

    @property
    def action_space(self) -> spaces.Space[Any]:
        """Its bounds are the limits."""
        return self.spec.action_space

    @property
    def is_recurrent(self) -> bool:
        return isinstance(self.actor, StepActor) and self.actor.remembers

    def for_task(self, name: str) -> "Policy":
        """Return the policy for one of its tasks."""
        if not self.spec.tasks:
            raise InputError(f"This policy takes no task, so it cannot be told {name!r}.")
        return replace(self, task=find_task(name, self.spec.tasks))

    def on(self, task: str) -> "Policy":
        """Return the policy for an env of that name, unless it needs no task or has been told."""
        return self.for_task(task) if self.spec.tasks and self.task is None else self

    def chunks(self, observation: Any, deterministic: bool = True) -> np.ndarray:
        """Return whole chunks: (H, A) for one observation, or (B, H, A) for a batch.

        If the policy has a history, each input has an axis for it, before its own.
        """
        inputs, is_batch = self.spec.read_history(observation)
        chunks = self._chunks(self._scaled(inputs), deterministic)
        return chunks if is_batch else chunks[0]

    def chunk(self, observation: Any, deterministic: bool = True) -> np.ndarray:
        """The same for one observation, which refuses a batch before any work is done."""
        inputs, _ = self.spec.read_history(observation)
        if (count := len(next(iter(inputs.values())))) != 1:
            wanted = f"The policy takes one observation, with a history of {self.spec.history}"
            raise InputError(f"{wanted}, but the inputs have a further axis of {count}.")
        chunk: np.ndarray = self._chunks(self._scaled(inputs), deterministic)[0]
        return chunk

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, Any]:
        """Return `(action, state)` for one observation, or for a batch of them.

        Pass `state` back in. It holds the rest of the chunk, and the policy's history.
        """
        spec = self.spec
        inputs, is_batch = spec.read(observation)
        inputs = self._scaled(inputs)
        if isinstance(self.actor, StepActor) and self.actor.remembers:
            actions, state = self.actor.recall(
                self._told(inputs), state, episode_start, deterministic
            )
            actions = self.watch.limit(actions.reshape(len(actions), 1, -1))
        elif spec.execute == spec.history == 1 and not self.delay and not spec.first_action:
            actions, state = self._chunks(inputs, deterministic)[:, 0], None
        else:
            chunks = partial(self._chunks, deterministic=deterministic)
            state = take_step(spec, inputs, state, episode_start, chunks, self.delay)
            actions = state.previous.copy()
        actions = actions.reshape(len(actions), *self.action_space.shape or ())
        return actions if is_batch else actions.squeeze(0), state

    def _scaled(self, inputs: Arrays) -> Arrays:
        for key in self.spec.cameras:
            height, width, _ = self.spec.inputs[key].shape or ()
            inputs[key] = resize_frames(inputs[key], (width, height))
        return inputs

    def _told(self, inputs: Arrays) -> Arrays:
        if not self.spec.tasks:
            return inputs
        if self.task is None:
            raise InputError(f"This policy needs a task. {suggest('', self.spec.tasks)}")
        return {**inputs, TASK_INDEX: np.full(len(next(iter(inputs.values()))), self.task)}

    def _chunks(self, inputs: Arrays, deterministic: bool) -> np.ndarray:
        inputs = self._told(inputs)
        self.watch.look_at(inputs)
        tensors = {key: torch.from_numpy(x).to(self.actor.device) for key, x in inputs.items()}
        with torch.inference_mode():
            chunks = self.actor(tensors, deterministic).cpu().numpy()
        return self.watch.limit(chunks)
