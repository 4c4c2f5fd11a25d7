"""What a policy takes and gives, and the check of an observation against that."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from fastwam.data.episodes import Arrays
from fastwam.envs.normalize import FLAT_KEY
from fastwam.errors import InputError, require_number, suggest
from fastwam.policies.cameras import Camera, fit_frames
from fastwam.policies.speed import Place, SpeedLimit

TASK_INDEX = "task_index"  # the input that says which task each observation is for


@dataclass(frozen=True)
class Spec:
    """A policy's interface.

    Attributes:
        observation_space: Of the env that it was trained on, wrappers included, or of its data.
        action_space: Likewise. Its bounds are the limits that actions are clipped to.
        inputs: The parts of one observation that it reads. A plain array is under `state`.
        execute: How many of a chunk's actions are taken before the next chunk.
        cameras: The inputs that take frames, which are then resized.
        horizon: The actions in a chunk.
        history: How many observations it sees, the newest last.
        tasks: The names that it can be told, if it needs one.
        rate: Actions a second, if known.
        names: Of each input's dimensions, where they are known.
        action_names: Likewise.
        ranges: (2, D) for each input whose least and greatest values in training are known.
        first_action: The inputs that `predict` can fill in with its own previous action, and
            their values at an episode's start.
        has_own_limits: Whether the limits come from the data or the user, and not from an env.
        speed_limits: One for each dimension of an action, or none at all.
        camera_frames: What each camera's frames were like in training, where that is known.
        unbounded: The state values that may be right far outside their training range: angles
            that wrap around, and placeholders for values that the policy does not read.
    """

    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    inputs: dict[str, spaces.Space[Any]]
    execute: int = 1
    cameras: tuple[str, ...] = ()
    horizon: int = 1
    history: int = 1
    tasks: tuple[str, ...] = ()
    rate: float | None = None
    names: dict[str, list[str]] = field(default_factory=dict)
    action_names: tuple[str, ...] = ()
    ranges: Arrays = field(default_factory=dict)
    first_action: Arrays = field(default_factory=dict)
    has_own_limits: bool = False
    speed_limits: tuple[SpeedLimit, ...] = ()
    camera_frames: dict[str, Camera] = field(default_factory=dict)
    unbounded: frozenset[Place] = frozenset()

    @property
    def joints(self) -> tuple[str, ...]:
        """The name of each dimension of an action."""
        size = int(np.prod(self.action_space.shape or ()))
        return self.action_names or tuple(f"action[{index}]" for index in range(size))

    def executing(self, execute: int | None) -> "Spec":
        """Return the spec with another `execute`, on which training does not depend."""
        if execute is None:
            return self
        require_number("execute", execute, 1, self.horizon)
        return replace(self, execute=execute)

    def scale_frames(self, inputs: Arrays, strict: bool = False) -> Arrays:
        """Bring each camera's frames to the network's size, in place."""
        for key in self.cameras:
            height, width, _ = self.inputs[key].shape or ()
            camera = self.camera_frames.get(key)
            inputs[key] = fit_frames(key, inputs[key], (width, height), camera, strict)
        return inputs

    def read(self, observation: Any) -> tuple[Arrays, bool]:
        """Return one step of each input as (B, 1, ...), and whether they came as a batch."""
        return self._read(observation, (), self.first_action)

    def read_history(self, observation: Any) -> tuple[Arrays, bool]:
        """Return each input as (B, history, ...), and whether they came as a batch."""
        return self._read(observation, (self.history,) if self.history > 1 else (), ())

    def _read(
        self, observation: Any, steps: tuple[int, ...], optional: Collection[str]
    ) -> tuple[Arrays, bool]:
        given = dict(observation) if isinstance(observation, Mapping) else {FLAT_KEY: observation}
        given |= self._named_joints(given)
        short = {key: key.rpartition(".")[2] for key in self.cameras}  # as LeRobot's robots say
        given = {key: given[name] for key, name in short.items() if name in given} | given
        wanted = {key: x for key, x in self.inputs.items() if key in given or key not in optional}
        vectors = {key: part for key, part in wanted.items() if key not in self.cameras}
        if self.first_action:  # an env's array does not hold the previous action
            vectors = {key: x for key, x in vectors.items() if key not in self.first_action}
        is_joined = FLAT_KEY in given and not vectors.keys() <= given.keys()
        if is_joined and all(len(part.shape or ()) == 1 for part in vectors.values()):
            ends = np.cumsum([spaces.flatdim(part) for part in vectors.values()])
            joined = spaces.Box(0, 1, (int(ends[-1]),))
            flat = self._checked(FLAT_KEY, given[FLAT_KEY], joined, steps)
            given |= dict(zip(vectors, np.split(flat, ends[:-1], axis=-1), strict=True))
        if missing := [key for key in wanted if key not in given]:
            unused = [str(key)[:80] for key in given if key not in wanted][:10]
            near = suggest(missing[0], unused)
            hint = f" It has {', '.join(unused)}." if near.endswith("?") else ""
            raise InputError(f"The observation lacks {', '.join(missing)}.{hint}")

        arrays = {key: self._checked(key, given[key], part, steps) for key, part in wanted.items()}
        axes = {key: len(steps) + len(part.shape or ()) for key, part in wanted.items()}
        leading = {x.shape[: x.ndim - axes[key]] for key, x in arrays.items()}
        if len(leading) > 1:
            raise InputError(f"The observation's keys differ in their batch size: {leading}.")
        is_batch = bool(leading.pop())
        place = (slice(None) if is_batch else None, slice(None) if steps else None)
        return {key: x[place] for key, x in arrays.items()}, is_batch

    def _named_joints(self, given: Mapping[Any, Any]) -> dict[str, Any]:
        """Return the inputs whose joints are keys of the observation, as in LeRobot's robots."""
        counts = Counter(name for names in self.names.values() for name in names)
        return {
            key: given
            for key, names in self.names.items()
            if key not in given and any(name in given and counts[name] == 1 for name in names)
        }

    def _checked(
        self, key: str, value: Any, space: spaces.Space[Any], steps: tuple[int, ...]
    ) -> np.ndarray:
        """A wrong shape could broadcast against the statistics, and a cast could hide a fault."""
        own = space.shape or ()
        if isinstance(value, Mapping) and key in self.names:
            value = _by_name(key, value, self.names[key])
        try:
            array = np.atleast_1d(value) if own else np.asarray(value)
        except ValueError as error:
            raise InputError(f"The observation's {key} is not an array: {error}") from error
        is_frame = key in self.cameras and array.ndim >= 3
        wanted = (*steps, *((*array.shape[-3:-1], 3) if is_frame else own))
        is_shaped = wanted in (array.shape, array.shape[1:]) and array.size > 0
        if array.dtype.kind not in "biuf" or not is_shaped:
            why = f" The first axis is its history of {steps[0]}, the newest last." if steps else ""
            got = f"{array.shape} {array.dtype}.{why}"
            raise InputError(f"The policy takes {key} of shape {(*steps, *own)}, but got {got}")
        if len(own) == 3 and space.dtype == np.uint8 != array.dtype:
            low, high = array.min(), array.max()
            if not 0 <= low <= high <= 255 or 0 < high <= 1:
                span = f"{low:g} to {high:g}"
                raise InputError(f"The policy takes {key} from 0 to 255, but it runs from {span}.")
        with np.errstate(over="ignore", invalid="ignore"):  # both are reported below
            cast = np.array(array, space.dtype)
        floats = cast if cast.dtype.kind == "f" else array
        if floats.dtype.kind == "f" and not np.isfinite(floats).all():
            raise InputError(f"The observation's {key} holds a NaN or an infinity.")
        if isinstance(space, spaces.Discrete) and not (
            np.array_equal(cast, array) and all(map(space.contains, cast.ravel()))
        ):
            raise InputError(f"The policy takes {key} in {space}, but got {array}.")
        return cast


def _by_name(key: str, values: Mapping[Any, Any], names: list[str]) -> np.ndarray:
    """Put the joints in the policy's order, on the last axis."""
    if len(set(names)) < len(names):
        raise InputError(f"Some joints of {key} have the same name, so it must be an array.")
    if missing := [name for name in names if name not in values]:
        raise InputError(f"The observation's {key} lacks {', '.join(missing)}.")
    try:
        return np.stack([values[name] for name in names], -1)
    except ValueError as error:
        raise InputError(f"The joints of the observation's {key} differ in shape.") from error
