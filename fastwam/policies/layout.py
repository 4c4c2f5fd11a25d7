"""What an imitation policy takes and gives, as its checkpoint holds it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from fastwam.data.video_source import Resolution


@dataclass(frozen=True)
class Layout:
    """All of it is plain JSON.

    Attributes:
        state: The size of each state key, in order.
        state_dims: How many of those values, from the first, the network sees.
        cameras: The keys of the frames that it sees.
        image_size: What they are resized to: a square's side, or [width, height].
        action: The size of each action key, in the robot's units.
        transformed: The same after `transforms`.
        mode: The normalizer's, or None for no normalisation.
        cover_actions: Whether the normalizer is widened so that it clamps no action.
        history: How many observations it sees, the newest last.
        change_gains: Scale the newest state's difference from each earlier one.
        angles: The state values that it sees as a sine and a cosine.
        tasks: The names that it can be told, if it needs one.
        names: Of each key's dimensions, where the data has them.
        ranges: Each state key's least and greatest values in the data.
        first_action: By key, what stands for the previous action at an episode's start. If it is
            empty, the caller has to give the previous action.
    """

    state: dict[str, int]
    state_dims: int
    cameras: list[str]
    image_size: int | list[int]
    action: dict[str, int]
    transformed: dict[str, int]
    horizon: int
    transforms: list[dict[str, Any]]
    mode: str | None
    exception_mode: dict[str, dict[str, str]]
    min_std: float
    stepwise: bool
    cover_actions: bool = False
    history: int = 1
    change_gains: list[float] = field(default_factory=list)
    angles: list[int] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    names: dict[str, list[str]] = field(default_factory=dict)
    ranges: dict[str, list[list[float]]] = field(default_factory=dict)
    first_action: dict[str, list[float]] = field(default_factory=dict)

    @property
    def resolution(self) -> Resolution:
        size = self.image_size
        return (size, size) if isinstance(size, int) else (size[0], size[1])

    @property
    def seen_dims(self) -> int:
        """How many values the network gets of one state."""
        return self.state_dims + len(self.angles)

    def inputs(self) -> dict[str, spaces.Space[Any]]:
        """Return the space of each state key and of each camera."""
        frame = spaces.Box(0, 255, (*reversed(self.resolution), 3), np.uint8)
        vectors = {key: spaces.Box(-np.inf, np.inf, (size,)) for key, size in self.state.items()}
        return {**vectors, **dict.fromkeys(self.cameras, frame)}

    def joints(self, sizes: dict[str, int]) -> list[str]:
        """Name each dimension of some keys: as the data does, or else as `key[index]`."""
        numbered = {key: [f"{key}[{i}]" for i in range(size)] for key, size in sizes.items()}
        return [name for key in sizes for name in self.names.get(key, numbered[key])]
