"""A trained policy, from raw observations to actions in the robot's units."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from gymnasium import spaces

from fastwam.data.episodes import Arrays
from fastwam.data.tasks import find_task
from fastwam.errors import InputError, suggest
from fastwam.policies.actors import Actor, StepActor, to_device
from fastwam.policies.monitor import RangeMonitor
from fastwam.policies.spec import TASK_INDEX, Spec
from fastwam.policies.stepping import take_step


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
    array with them side by side. An input whose joints have names may be a dict by those names.

    Attributes:
        watch: Applies the limits, and counts the actions that are clipped.
        task: The index of the task that it has been told.
        delay: Makes `predict` act as if each answer took so many steps.
        check_inputs: Refuse observations that seem to be in other units, in another order or from
            another camera. A simulator's are right whatever their values.
    """

    spec: Spec
    actor: Actor
    watch: RangeMonitor
    task: int | None = None
    delay: int = 0
    check_inputs: bool = False

    @classmethod
    def of(cls, spec: Spec, actor: Actor, quiet: bool = True) -> "Policy":
        return cls(spec, actor, RangeMonitor(spec, quiet))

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
        return isinstance(self.actor, StepActor) and self.actor.is_recurrent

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

    def chunk(
        self, observation: Any, deterministic: bool = True, previous: np.ndarray | None = None
    ) -> np.ndarray:
        """The same for one observation, which refuses a batch before any work is done.

        The speed of a joint whose position is not observed counts from the `previous` action.
        """
        inputs, _ = self.spec.read_history(observation)
        if (count := len(next(iter(inputs.values())))) != 1:
            wanted = f"The policy takes one observation, with a history of {self.spec.history}"
            raise InputError(f"{wanted}, but the inputs have a further axis of {count}.")
        chunk: np.ndarray = self._chunks(self._scaled(inputs), deterministic, previous)[0]
        return chunk

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, Any]:
        """Return `(action, state)` for one observation, or for a batch of them.

        Pass `state` back in. It holds the rest of the chunk, the policy's history, and the last
        action, from which the speed limit counts.
        """
        spec, limits_speed = self.spec, self.watch.guard.limits_speed
        inputs, is_batch = spec.read(observation)
        inputs = self._scaled(inputs)
        has_memory = spec.execute > 1 or spec.history > 1 or self.delay or spec.first_action
        if isinstance(self.actor, StepActor) and self.actor.is_recurrent:
            actions, state = self.actor.predict_recurrent(
                self._add_task_index(inputs), state, episode_start, deterministic
            )
            actions = self.watch.limit(torch.from_numpy(actions).reshape(len(actions), 1, -1), {})
        elif not has_memory and not limits_speed:
            actions, state = self._chunks(inputs, deterministic)[:, 0], None
        else:
            chunks = partial(self._chunks, deterministic=deterministic)
            before, state = state, take_step(spec, inputs, state, episode_start, chunks, self.delay)
            if limits_speed and (goes_on := state.age > 1).any():
                state.previous[goes_on] = self.watch.follow(state.previous, before.previous)[
                    goes_on
                ]
            actions = state.previous.copy()
        actions = actions.reshape(len(actions), *self.action_space.shape or ())
        return actions if is_batch else actions.squeeze(0), state

    def _scaled(self, inputs: Arrays) -> Arrays:
        return self.spec.scale_frames(inputs, self.check_inputs)

    def _add_task_index(self, inputs: Arrays) -> Arrays:
        if not self.spec.tasks:
            return inputs
        if self.task is None:
            raise InputError(f"This policy needs a task. {suggest('', self.spec.tasks)}")
        return {**inputs, TASK_INDEX: np.full(len(next(iter(inputs.values()))), self.task)}

    def _chunks(
        self, inputs: Arrays, deterministic: bool, previous: np.ndarray | None = None
    ) -> np.ndarray:
        tensors = {key: torch.from_numpy(x) for key, x in self._add_task_index(inputs).items()}
        with torch.inference_mode():
            if self.check_inputs:
                self.watch.check(tensors)
            self.watch.note_unusual(tensors)
            moved = {key: to_device(x, self.actor.device) for key, x in tensors.items()}
            chunks = self.actor(moved, deterministic).cpu()
            last = None if previous is None else torch.from_numpy(previous)
            return self.watch.limit(chunks, tensors, last)
